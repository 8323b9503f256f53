"""What one entry's text says about itself: a heading, a finished task, a dated note or small talk."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import lru_cache

# Only the ends of an entry are read, so a huge one costs no more than a short one.
_END = 200

BULLET = re.compile(r"\s{0,8}(?:[-*+•]|\d{1,3}[.)])\s+")
_MARKDOWN_HEADING = re.compile(r"(#{1,6})[ \t]+\S")
_BOLD_HEADING = re.compile(r"(\*\*|__)[^*_\n]{0,78}[^*_\n.!]\1:?")
_COLON_HEADING = re.compile(r"(?=\w)[^:：.!?\n]{1,48}[:：]")
_BOLD_LEVEL, _COLON_LEVEL = 7, 8

_DONE = r"(?:done|completed?|finished|resolved|fixed|closed|已完成|已解决)"
_WHEN = r"(?:,? (?:on |in |by |at )?(?:\d[\d/.:-]*|today|yesterday|\w{3,9} \d{1,2}(?:, \d{4})?))?"
_FINISHED_START = re.compile(
    r"(?:[\[(]?\d[\d/.: T-]{5,20}[\])]?:? (?:- )?)?(?:\*\*)?"
    r"(?:\[[x✓✔]\](?!\()|[✅✔✓☑]|~~[^~]+~~$|(?-i:DONE|COMPLETED|RESOLVED|FIXED) (?!is\b|means\b)"
    rf"|[\[(]{_DONE}{_WHEN}[\])]|(?!closed|complete\b){_DONE}{_WHEN}(?:\*\*)?(?:[:：]| [-–—] ))",
    re.IGNORECASE,
)
_FINISHED_END = re.compile(
    rf"(?:[\[(（]{_DONE}{_WHEN}[\])）]|✅|(?: [-–—]|->|→) {_DONE}{_WHEN}|: done|(?-i:[a-z.:] DONE))[.!]?$",
    re.IGNORECASE,
)
_FINISHED_STATUS = re.compile(
    rf"(?:^|[,;.|(\[–—-])[ \t]{{0,8}}\**status\** ?[:=]\** ?{_DONE}{_WHEN}(?:[.)\]|]|$)", re.IGNORECASE | re.MULTILINE
)
_STILL_OPEN = re.compile(r"\[ \]|❌|\b(?:reopened|not yet|(?-i:NOT))\b", re.IGNORECASE)

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
DAY_OF_MONTH = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"""(?:\d{{1,3}}[.)]\s)? [-+*•>#_\[(\s]{{0,12}} (?:on\ |date:\ )?
    (?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,?\ )?
    (?P<day> \d{{4}}(?P<mark>[-/.])\d{{1,2}}(?P=mark)\d{{1,2}}
      | (?P<first>\d{{1,2}})(?P<sign>[-/.])(?P<second>\d{{1,2}})(?P=sign)\d{{4}}
      | (?:{DAY_OF_MONTH}[ -](?:of\ )?{MONTH} | {MONTH}\ {DAY_OF_MONTH}) (?:,?[ -](?:19|20)\d\d\b)? )
    (?: (?:T|,?\ (?:at\ )?)
      (?P<time> \d{{1,2}}(?::\d\d){{0,2}}\ ?[ap]m\b
        | (?:[01]?\d|2[0-3]):[0-5]\d (?::[0-5]\d(?:\.\d{{1,9}})?(?:[-+]\d\d:?\d\d)?|\+\d\d:?\d\d)? (?-i:Z|\ UTC)? )
      | (?![-/.]\d) )
    (?![^\W_])""",
    re.IGNORECASE | re.VERBOSE,
)

# "Yes" and "no" are missing on purpose: they answer a question.
_PLEASANTRY = re.compile(
    r"(?:(?:ok(?:ay)?|kk?|al+ ?right|sure(?: thing)?|cool|great|nice|perfect|awesome|excellent|wonderful|lovely"
    r"|(?:many )?thanks?(?: you)?(?: (?:so|very) much| a lot| again)?(?: for (?:your|the) (?:help|time))?|thx|ty|cheers"
    r"|(?:that )?(?:sounds|looks) (?:good|great|fine)(?: to me)?|(?:that )?makes sense|got it|gotcha|i see|will do"
    r"|understood|noted|no (?:problem|worries)|np|you(?:re| are) welcome|my pleasure|of course|(?:happy|glad) to help"
    r"|(?:i )?appreciate it|much appreciated|(?:hi|hello|hey)(?: there| again| all| everyone)?|how are you(?: today)?"
    r"|good (?:morning|afternoon|evening|night)|(?:good)?bye|see you(?: later| soon)?|take care|you too"
    r"|have a (?:good|great|nice) (?:day|one|weekend)|(?:ha){2,5}|lol|hm+|oh|ah|wow"
    r"|好的|谢谢你?|你好|您好|收到|明白了?|再见|gracias|merci|danke|hola) )*+"
)


def _heading_level(text: str) -> int | None:
    line = text.strip()
    if len(line) > _END or "\n" in line:
        return None
    if found := _MARKDOWN_HEADING.match(line):
        return len(found[1])
    if _BOLD_HEADING.fullmatch(line):
        return _BOLD_LEVEL
    return _COLON_LEVEL if _COLON_HEADING.fullmatch(line) and not BULLET.match(line) else None


def is_heading(text: str) -> bool:
    """Whether the entry is a heading and nothing else. One with indented lines under it is content."""
    return _heading_level(text) is not None


def headings_of(texts: Sequence[str]) -> list[int | None]:
    """For each entry, the index of the heading that governs it. A heading's own is the one that it is nested in."""
    if not any(text.lstrip()[:1] in "#*_" or text.rstrip()[-1:] in ":：" for text in texts):  # most blocks have none
        return [None] * len(texts)
    governing: list[int | None] = []
    sections: list[tuple[int, int]] = []  # the level and index of each open heading, outermost first
    for index, text in enumerate(texts):
        level = _heading_level(text)
        if level is not None:
            closes = level
        elif found := _MARKDOWN_HEADING.match(text):
            closes = len(found[1])
        elif sections and sections[-1][1] < index - 1 and _ends_list(texts[index - 1], text):
            closes = _COLON_LEVEL
        else:
            closes = _COLON_LEVEL + 1
        while sections and sections[-1][0] >= closes:
            sections.pop()
        governing.append(sections[-1][1] if sections else None)
        if level is not None:
            sections.append((level, index))
    return governing


def _ends_list(previous: str, text: str) -> bool:
    """A line such as "Tasks:" only introduces a list, which ends with its bullets or at a blank line."""
    return not BULLET.match(text) and bool(BULLET.match(previous) or previous.rstrip(" \t").endswith("\n"))


def is_finished(text: str) -> bool:
    """Whether the entry is a task marked as finished. A sentence that merely has such a word is not."""
    return _is_finished(text if len(text) <= 4 * _END else f"{text[: 2 * _END]} … {text[-2 * _END :]}")


@lru_cache(maxsize=8_192)
def _is_finished(text: str) -> bool:
    line = text.strip().partition("\n")[0].rstrip()
    if bullet := BULLET.match(line):
        line = line[bullet.end() :]
    marked = _FINISHED_START.match(line) or _FINISHED_END.search(line[-60:]) or _FINISHED_STATUS.search(text)
    return bool(marked) and not _STILL_OPEN.search(text) and not is_heading(text)


def leading_date(text: str, zone: tzinfo, written: float) -> float | None:
    """The date that the entry starts with, in seconds since the epoch. With no year, the one nearest `written`."""
    found = _DATE.match(text[:_END])
    if not found:
        return None
    if found[0].endswith(" may") and text[found.end() :].startswith(" "):
        return None  # "3 may fail"
    if found["first"]:
        first, second = int(found["first"]), int(found["second"])
        if first != second and max(first, second) <= 12:
            return None
    year = datetime.fromtimestamp(written, zone).year
    readings = _readings(f"{found['day']} {found['time'] or ''}", year)
    seconds = [(when if when.tzinfo else when.replace(tzinfo=zone)).timestamp() for when in readings]
    return min(seconds, key=lambda second: abs(second - written), default=None)


@lru_cache(maxsize=8_192)
def _readings(date: str, year: int) -> tuple[datetime, ...]:
    """The date in each year that it may mean."""
    from dateutil.parser import parse

    readings = []
    for guess in [year] if re.search(r"\d{4}", date) else [year - 1, year, year + 1]:
        with suppress(ValueError, OverflowError):
            when = parse(date, default=datetime(guess, 1, 1))
            when.utcoffset()  # raises for an offset of a day or more
            # dateutil reads "May 45" as a year, and part numbers can look like dates of other ages.
            if abs(when.year - guess) < 150 and (when.year == guess or str(when.year) in date):
                readings.append(when)
    return tuple(readings)


def is_chatter(text: str) -> bool:
    """Whether a message is only a pleasantry or an acknowledgement."""
    if len(text) > _END:
        return False
    words = re.findall(r"\w+|[👎❌]", re.sub("['’]", "", text.casefold()))
    return bool(_PLEASANTRY.fullmatch("".join(f"{word} " for word in words)))
