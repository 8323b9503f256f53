"""The times in one column, as people and their programs write them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from dateutil import parser

from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError

_DAY_AND_MONTH = re.compile(r"(?<![\d:/.+-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(?:\d{4}|\d{2})(?!\d)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")  # dateutil would read GMT+1 as POSIX does: an hour behind
_NO_YEAR = datetime(1, 1, 1)
_LONGEST = 100


class DateColumn:
    """One date such as 25/03/2024 settles whether the day comes first in all the others."""

    def __init__(self, values: Iterable[object], day_first: bool | None = None) -> None:
        pairs = {pair for value in values if (pair := _day_and_month(str(value)[:_LONGEST]))}
        days_lead, months_lead = any(one > 12 for one, _ in pairs), any(two > 12 for _, two in pairs)
        self._day_first = days_lead if day_first is None and days_lead != months_lead else day_first

    def read(self, value: object) -> datetime:
        """With no offset of its own, the result has none."""
        text = str(value).strip()
        if _NUMBER.fullmatch(text) and len(text) not in (len("2024"), len("20240531")):
            return _from_epoch(text)
        pair = _day_and_month(text[:_LONGEST])
        if pair and self._day_first is None and pair[0] != pair[1] and max(pair) <= 12:
            raise InputError(
                f"In the date {text!r:.60}, either the day or the month may come first, and the other dates do not "
                "settle it. Give --dates day-first or --dates month-first."
            )
        try:
            when = _NO_YEAR if len(text) > _LONGEST else _parse(text, bool(pair and self._day_first))
        except InputError:
            raise
        except (ValueError, ArithmeticError):
            when = _NO_YEAR
        if when.year == _NO_YEAR.year:
            raise InputError(f"{text!r:.60} is not a date with a year. Write it as 2024-05-31 or 2024-05-31 14:30.")
        return when


@lru_cache(maxsize=1_024)
def _parse(text: str, day_first: bool) -> datetime:
    return parser.parse(_NAMED_OFFSET.sub("", text), dayfirst=day_first, default=_NO_YEAR, tzinfos=_zone)


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is None and name:
        raise InputError(f"The time zone {name} may mean several offsets. Write the offset, such as -08:00.")
    return None if offset is None else timezone(timedelta(seconds=offset)) if offset else UTC


def _day_and_month(text: str) -> tuple[int, int] | None:
    found = _DAY_AND_MONTH.search(text)
    return (int(found[1]), int(found[3])) if found else None


def _from_epoch(number: str) -> datetime:
    per_second = {9: 1, 10: 1, 13: 1_000}.get(len(number.partition(".")[0]))
    if per_second is None:
        raise InputError(
            f"{number:.60} is a number and not a date, perhaps a spreadsheet's serial number. Save it as 2024-05-31."
        )
    return to_datetime(float(number) / per_second)
