"""Spans of time named in English: "yesterday", "last week", "in May 2023", "3 days ago"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from memshelf.base.errors import InputError
from memshelf.base.quantities import parse_duration

Span = tuple[float, float]  # seconds since the epoch, both ends included

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTING = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_NUMBERS = {"a": 1, "an": 1, "couple of": 2, "few": 3} | {word: number for number, word in enumerate(_COUNTING, 1)}
_UNITS = {
    "minute": relativedelta(minutes=1),
    "hour": relativedelta(hours=1),
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
_COUNT = rf"\d{{1,4}}|{'|'.join(_NUMBERS)}"
_UNIT = "|".join(_UNITS)
_YEAR = r"(?:19|20)\d\d"
_PHRASE = re.compile(
    rf"""(?<![\w/-])(?:
      (?P<iso>{_YEAR}-\d\d(?:-\d\d)?)
    | (?:(?P<lead>in|during|since|of|last|this|early|late|mid)\s)?
      (?:(?P<day_before>\d\d?)(?:st|nd|rd|th)?\s(?:of\s)?)?(?P<month>{_MONTH})\b\.?
      (?:\s(?P<day_after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,?\s?(?:of\s)?(?P<its_year>{_YEAR}))?
    | (?P<year>{_YEAR})
    | (?P<near>today|tonight|this\s(?:morning|afternoon|evening)|yesterday|last\snight)
    | (?:last|on)\s(?P<weekday>{"|".join(_WEEKDAYS)}|weekend)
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
    for phrase in phrases:
        parts = {name: text for name, text in phrase.groupdict().items() if text}
        if parts.keys() == {"month"} and not alone and (len(parts["month"]) <= 3 or parts["month"] == "march"):
            continue  # more likely a verb or a name
        with suppress(ValueError, OverflowError):  # such as 31 June
            start, end = _span(parts, now)
            yield start.timestamp(), (end - timedelta(microseconds=1)).timestamp()


def _span(parts: dict[str, str], now: datetime) -> tuple[datetime, datetime]:
    today = _start_of("day", now)
    count_text = parts.get("count") or parts.get("count_ago") or "1"
    count = _NUMBERS.get(count_text) or int(count_text)
    if unit := parts.get("last"):
        # "Last week" may be the calendar's or the past seven days, so it covers both.
        start = now - _UNITS[unit] * count
        return _start_of(unit, start) if "count" not in parts else start, now + timedelta(seconds=1)
    if unit := parts.get("this") or parts.get("ago"):
        start = _start_of(unit, now - _UNITS[unit] * count if "ago" in parts else now)
    elif "near" in parts:
        unit, start = "day", today - timedelta(days=parts["near"] in ("yesterday", "last night"))
    elif weekday := parts.get("weekday"):
        number = _WEEKDAYS.index("saturday" if weekday == "weekend" else weekday)
        start = today - timedelta(days=(today.weekday() - number - 1) % 7 + 1)
        return start, start + timedelta(days=2 if weekday == "weekend" else 1)
    elif "year" in parts:
        unit, start = "year", today.replace(year=int(parts["year"]), month=1, day=1)
    elif "iso" in parts:
        year, month, *days = map(int, parts["iso"].split("-"))
        unit, start = "day" if days else "month", today.replace(year, month, days[0] if days else 1)
    else:
        day = parts.get("day_before") or parts.get("day_after")
        unit = "day" if day else "month"
        start = today.replace(
            int(parts.get("its_year", now.year)), _MONTHS.index(parts["month"][:3]) + 1, int(day or 1)
        )
        if "its_year" not in parts and start > now:
            start -= _UNITS["year"]
    return start, start + _UNITS[unit]


def _start_of(unit: str, moment: datetime) -> datetime:
    if unit in ("minute", "hour"):
        return moment.replace(minute=moment.minute if unit == "minute" else 0, second=0, microsecond=0)
    day = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    if unit == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(month=1 if unit == "year" else day.month, day=day.day if unit == "day" else 1)
