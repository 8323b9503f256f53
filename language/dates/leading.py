"""The date that an entry starts with."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import lru_cache

_END = 200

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
