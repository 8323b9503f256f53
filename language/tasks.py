"""Tells a finished task from an open one."""

import re
from functools import lru_cache

from memshelf.language.markdown import BULLET, is_heading

# Only the ends of an entry are read, so a huge one costs no more than a short one.
_END = 200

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
