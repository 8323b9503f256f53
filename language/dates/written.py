"""The one grammar of a written date, and its reader.

The patterns are parts for larger ones. They have no groups, are in lower case, and also work under `re.VERBOSE`.
Where a date may stand, and what to do with one that is ambiguous or has no year, is left to each user of them.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

from memshelf.base.errors import InputError
from memshelf.language.dates.names import MONTH_NUMBERS, MONTHS, WEEKDAY_NUMBERS

YEAR = r"(?:19|20)\d\d"  # other numbers of four digits are more often amounts or part numbers
MONTH = rf"(?:{'|'.join(MONTH_NUMBERS)})\b\.?"
WEEKDAY = rf"(?:{'|'.join(WEEKDAY_NUMBERS)})\b\.?"
DAY = r"\d\d?(?:st|nd|rd|th)?"
DAY_BEFORE_MONTH = rf"{DAY}[ -](?:of\ )?"
YEAR_AFTER_MONTH = rf"(?:,\ ?|[ -])(?:of\ )?{YEAR}\b"
# The start of 31/05/2024 or 5-31-24, with the same sign twice. Either number may be the day.
DAY_AND_MONTH = r"\d\d?(?:/\ ?\d\d?/|-\ ?\d\d?-|\.\ ?\d\d?\.)\ ?"

_DATE_FORMS = [
    rf"{YEAR}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?(?!\d)",  # 2024-05-31
    rf"{DAY_AND_MONTH}{YEAR}(?!\d)",  # 31.05.2024
    rf"(?:{DAY_BEFORE_MONTH}{MONTH}|{MONTH}\ {DAY}\b)(?:{YEAR_AFTER_MONTH})?",  # 31st of May, or May 31, 2024
    rf"{YEAR}年\d\d?月\d\d?(?!\d)日?|\d\d?月\d\d?日",
]
DATE = f"(?:{'|'.join(_DATE_FORMS)})"

_TWELVE_HOUR_TIME = r"(?:0?\d|1[0-2])(?::\d\d){0,2}\ ?[ap]m\b"
# With no seconds, only a plus starts an offset: 14:30-15:00 is from one time to another.
_SECONDS_AND_OFFSET = r"(?::[0-5]\d(?:\.\d{1,9})?(?:[-+]\d\d:?\d\d)?|\+\d\d:?\d\d)"
TIME = rf"(?:{_TWELVE_HOUR_TIME}|(?:[01]?\d|2[0-3]):[0-5]\d{_SECONDS_AND_OFFSET}?(?-i:Z|\ UTC)?)"


class WrittenDate(NamedTuple):
    """What a date says. It need not be in the calendar: 31 June is read as it stands."""

    year: int | None
    month: int
    day: int | None
    day_first: bool | None = None  # for a date in numbers with its year last, if it shows the order, as 25/03/2024 does
    is_ambiguous: bool = False  # its day and month could be swapped, as in 03/04/2024


@lru_cache(maxsize=8_192)
def read_date(text: str) -> WrittenDate:
    """Read text that matches `DATE`, or a month with or without its year. Only four digits count as a year."""
    numbers = re.findall(r"\d+", text)
    year = next((int(number) for number in numbers if len(number) == 4), None)
    others = [int(number) for number in numbers if len(number) < 4]
    # A pattern that ignores case takes the Turkish İ and ı for an i, so this must too.
    words = re.findall("[a-z]+", text.upper().replace("İ", "I").lower())
    if month := next((MONTH_NUMBERS[word] for word in words if word in MONTH_NUMBERS), None):
        return WrittenDate(year, month, others[0] if others else None)
    if not re.match(DAY_AND_MONTH, text):
        return WrittenDate(year, others[0], others[1] if len(others) > 1 else None)
    first, second = others[:2]
    if first > len(MONTHS):
        return WrittenDate(year, second, first, day_first=True)
    if second > len(MONTHS):
        return WrittenDate(year, first, second, day_first=False)
    return WrittenDate(year, first, second, is_ambiguous=first != second)


@lru_cache(maxsize=8_192)
def read_timestamp(text: str, default: datetime, *, day_first: bool = False) -> datetime:
    """Read a time of day, or text that is all one timestamp. What it does not say is taken from `default`.

    Programs write timestamps in too many ways for a grammar, so dateutil reads them. Raises ValueError if it cannot.
    """
    from dateutil.parser import parse  # slow to import, and most text has no time in it

    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)  # dateutil would read GMT+1 as POSIX does: an hour behind
    try:
        return parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
    except ArithmeticError as error:
        raise ValueError(error) from None


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset)) if offset else UTC
    if name:
        raise InputError(f"The time zone {name} may mean several offsets. Write the offset, such as -08:00.")
    return None
