"""The dates in one column of a table, as people and their programs write them."""

import re
from collections.abc import Iterable
from datetime import datetime

from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError
from memshelf.language.dates.written import DAY_AND_MONTH, WrittenDate, read_date, read_timestamp

# In prose 1.2.24 is a version, but a column of dates may have years of two digits.
_YEAR_LAST = re.compile(rf"(?<![\d:/.+-]){DAY_AND_MONTH}(?:\d{{4}}|\d\d)(?!\d)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_NO_YEAR = datetime(1, 1, 1)
_LONGEST = 100  # characters of a date


class DateColumn:
    """One date such as 25/03/2024 settles whether the day comes first in all the others."""

    def __init__(self, values: Iterable[object], day_first: bool | None = None) -> None:
        orders = {date.day_first for value in values if (date := _with_year_last(str(value)))} - {None}
        self._day_first = orders.pop() if day_first is None and len(orders) == 1 else day_first

    def read(self, value: object) -> datetime:
        """A date must have a year. With no offset of its own, the result has none."""
        text = str(value).strip()
        if _NUMBER.fullmatch(text) and len(text) not in (len("2024"), len("20240531")):
            return _from_epoch(text)
        date = _with_year_last(text)
        if date and date.is_ambiguous and self._day_first is None:
            raise InputError(
                f"In the date {text!r:.60}, either the day or the month may come first, and the other dates do not "
                "settle it. Give --dates day-first or --dates month-first."
            )
        day_first = bool(date and self._day_first)
        try:
            when = _NO_YEAR if len(text) > _LONGEST else read_timestamp(text, _NO_YEAR, day_first=day_first)
        except InputError:  # a ValueError too, but with a better message
            raise
        except ValueError:
            when = _NO_YEAR
        if when.year == _NO_YEAR.year:
            raise InputError(f"{text!r:.60} is not a date with a year. Write it as 2024-05-31 or 2024-05-31 14:30.")
        return when


def _with_year_last(text: str) -> WrittenDate | None:
    found = _YEAR_LAST.search(text[:_LONGEST])
    return read_date(found[0]) if found else None


def _from_epoch(number: str) -> datetime:
    """Unix time. Its number of digits tells seconds from milliseconds."""
    per_second = {9: 1, 10: 1, 13: 1_000}.get(len(number.partition(".")[0]))
    if per_second is None:
        raise InputError(
            f"{number:.60} is a number and not a date, perhaps a spreadsheet's serial number. Save it as 2024-05-31."
        )
    return to_datetime(float(number) / per_second)
