"""The date that an entry starts with."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo

from memshelf.base.clock import to_seconds
from memshelf.language.dates.written import DATE, TIME, WEEKDAY, read_date, read_timestamp

_OPENING = 200  # characters of an entry that are read

_LEADING_DATE = re.compile(
    rf"""(?:\d{{1,3}}[.)]\s)? [-+*•>\#_\[(\s]{{0,12}}  # a list's number, a bullet or other markup
    (?:on\ |date:\ )? (?:{WEEKDAY},?\ )?
    (?P<date>{DATE})
    (?: (?:T|,?\ (?:at\ )?) (?P<time>{TIME}) | (?![-/.]\d) )  # more numbers would make it a version or a code
    (?![^\W_])""",
    re.IGNORECASE | re.VERBOSE,
)


def leading_date(text: str, zone: tzinfo, written: float) -> float | None:
    """The date that the entry starts with, in seconds since the epoch.

    One with no year is in the year that puts it nearest `written`. One that is ambiguous counts as none.
    """
    found = _LEADING_DATE.match(text[:_OPENING])
    if not found:
        return None
    if found[0].endswith(" may") and text.startswith(" ", found.end()):
        return None  # "3 may fail"
    date = read_date(found["date"])
    if date.is_ambiguous or date.day is None:
        return None
    year_written = datetime.fromtimestamp(written, zone).year
    candidates = []
    for year in [date.year] if date.year else [year_written - 1, year_written, year_written + 1]:
        with suppress(ValueError):  # such as 29 February, in most years
            day = datetime(year, date.month, date.day)
            candidates.append(to_seconds(read_timestamp(found["time"], day) if found["time"] else day, zone))
    return min(candidates, key=lambda seconds: abs(seconds - written), default=None)
