"""Spans of time named in English: "yesterday", "last week", "in May 2023", "3 days ago"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from memshelf.base.errors import InputError
from memshelf.base.quantities import NUMBER_WORDS, parse_duration
from memshelf.language.dates.names import WEEKDAY_NUMBERS, WEEKDAYS
from memshelf.language.dates.written import DATE, MONTH, YEAR, YEAR_AFTER_MONTH, read_date

Span = tuple[float, float]  # seconds since the epoch, both ends included

_NUMBERS = {"a": 1, "an": 1, "couple of": 2, "few": 3} | NUMBER_WORDS
_UNITS = {
    "minute": relativedelta(minutes=1),
    "hour": relativedelta(hours=1),
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}

_COUNT = "|".join([r"\d{1,4}", *map(re.escape, _NUMBERS)])
_UNIT = "|".join(_UNITS)
_PHRASE = re.compile(
    rf"""(?<![\w/-])(?:
      (?:(?P<lead>in|during|since|of|last|this|early|late|mid)\s)?
      (?P<date> {DATE} | {MONTH}(?:{YEAR_AFTER_MONTH})? | {YEAR}-\d\d )
    | (?P<year>{YEAR})
    | (?P<near>today|tonight|this\s(?:morning|afternoon|evening)|yesterday|last\snight)
    | (?:last|on)\s(?P<weekday>{"|".join(WEEKDAYS)}|weekend)
    | this\s(?P<this>{_UNIT})
    | (?:last|past|previous)\s(?:(?P<count>{_COUNT})\s)?(?P<last>{_UNIT})s?
    | (?:a\s)?(?P<count_ago>{_COUNT})\s(?P<ago>{_UNIT})s?\sago
    )(?![\w/-])""",
    re.VERBOSE,
)


def named_spans(text: str, now: datetime) -> list[Span]:
    """Every span that a query names. `now` is in the user's time zone."""
    return list(_spans(_PHRASE.finditer(" ".join(text.lower().split())), now, alone=False))


def parse_timeframe(timeframe: object, now: datetime) -> Span:
    """The span meant by words that name nothing else. A length of time, such as "3 days", ends now."""
    with suppress(InputError):
        return now.timestamp() - parse_duration(timeframe), now.timestamp()
    words = " ".join(str(timeframe)[:100].lower().split())
    words = re.sub(r"^(?:(?:in|on|during|over|within|from|the) )+", "", words)
    since = words.startswith("since ")
    words = words.removeprefix("since ")
    if found := _PHRASE.fullmatch(words) or _PHRASE.fullmatch(f"last {words}"):
        for start, end in _spans(iter([found]), now, alone=True):
            return start, max(end, now.timestamp()) if since else end
    with suppress(InputError):
        return now.timestamp() - parse_duration(re.sub("^(last|past) ", "", words)), now.timestamp()
    raise InputError(
        f'{timeframe!r:.80} is not a timeframe. Write it as "today", "yesterday", "last week", "3 days", '
        '"May 2023" or "since 2024-05-31".'
    )


def _spans(phrases: Iterator[re.Match[str]], now: datetime, *, alone: bool) -> Iterator[Span]:
    """`alone` says that the phrase is all of its text, so that it can only be meant as a time."""
    for phrase in phrases:
        parts = {name: text for name, text in phrase.groupdict().items() if text}
        words = phrase[0].rstrip(".")
        if not alone and words.isalpha() and (len(words) <= 3 or words == "march"):
            continue  # a lone "may", "Jan" or "march" is more likely a verb or a name
        with suppress(ValueError, OverflowError):  # such as 31 June
            start, end = _span(parts, now)
            yield start.timestamp(), (end - timedelta(microseconds=1)).timestamp()


def _span(parts: dict[str, str], now: datetime) -> tuple[datetime, datetime]:
    today = _start_of("day", now)
    count_text = parts.get("count") or parts.get("count_ago") or "1"
    count = _NUMBERS[count_text] if count_text in _NUMBERS else int(count_text)
    if unit := parts.get("last"):
        # "Last week" may be the calendar's or the past seven days, so it covers both.
        start = now - _UNITS[unit] * count
        return _start_of(unit, start) if "count" not in parts else start, now + timedelta(seconds=1)
    if unit := parts.get("this") or parts.get("ago"):
        start = _start_of(unit, now - _UNITS[unit] * count if "ago" in parts else now)
    elif "near" in parts:
        unit, start = "day", today - timedelta(days=parts["near"] in ("yesterday", "last night"))
    elif weekday := parts.get("weekday"):
        number = WEEKDAY_NUMBERS["saturday" if weekday == "weekend" else weekday]
        start = today - timedelta(days=(today.weekday() - number - 1) % 7 + 1)
        return start, start + timedelta(days=2 if weekday == "weekend" else 1)
    elif "year" in parts:
        unit, start = "year", today.replace(year=int(parts["year"]), month=1, day=1)
    else:
        date = read_date(parts["date"])
        if date.is_ambiguous:
            raise ValueError("Either number may be the day.")
        unit = "month" if date.day is None else "day"
        start = today.replace(date.year or now.year, date.month, 1 if date.day is None else date.day)
        if not date.year and start > now:  # a search is about the past
            start -= _UNITS["year"]
    return start, start + _UNITS[unit]


def _start_of(unit: str, moment: datetime) -> datetime:
    if unit in ("minute", "hour"):
        return moment.replace(minute=moment.minute if unit == "minute" else 0, second=0, microsecond=0)
    day = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    if unit == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(month=1 if unit == "year" else day.month, day=day.day if unit == "day" else 1)
