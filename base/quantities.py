"""Numbers, shares, durations and priorities, as people write them."""

import re
from datetime import timedelta
from decimal import Decimal

from memshelf.base.clock import DAY, HOUR
from memshelf.base.errors import InputError

Duration = timedelta | str
Importance = float | str

PRIORITIES = {"low": 0.25, "medium": 0.5, "high": 0.75, "critical": 1.0}

_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS = {word: number for number, word in enumerate(_COUNTING.split())}

_COUNT = re.compile(r"(\d{1,3}(?:[,_ '\xa0\u202f]\d{3}){1,4}|\d{1,15})(\.\d{1,6})?\s*([km])?(?:\s*(?:char|token)\w*)?")
_SHARE = re.compile(r"(\d{1,3}(?:[.,]\d{1,2})?)\s*(?:%|percent)|(0?\.\d{1,6}|1\.0{1,2})")
_AMOUNT_AND_UNIT = re.compile(r"(\d{1,12}(?:\.\d{1,6})?|an? |one )\s*([a-z]+)[\s,]*(?:and )?")
_SECONDS_IN = {
    name: seconds
    for names, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w wk wks week weeks": 7 * DAY,
        "mo month months": 30 * DAY,
        "y yr yrs year years": 365 * DAY,
    }.items()
    for name in names.split()
}


def _spelling(value: object) -> str:
    return str(value)[:100].strip().lower()


def parse_count(value: object) -> int:
    """A whole number, such as 2000, "2,000" or "32k"."""
    if found := _COUNT.fullmatch(_spelling(value)):
        whole, fraction, scale = found.groups("")
        if len(fraction) == len(".000") and not scale:
            raise InputError(f"{value!r} could mean {whole} or {whole}{fraction[1:]}. Write it without the dot.")
        number = Decimal(re.sub(r"\D", "", whole) + fraction) * {"": 1, "k": 1_000, "m": 1_000_000}[scale]
        if number == int(number):
            return int(number)
    raise InputError(f"{value!r:.80} is not a whole number. Write it as 2000, 2,000 or 2k.")


def is_share(value: object) -> bool:
    return _SHARE.fullmatch(_spelling(value)) is not None


def parse_share(value: object) -> float:
    """A share of a whole, such as "80%" or 0.8."""
    if found := _SHARE.fullmatch(_spelling(value)):
        share = float(found[2]) if found[2] else float(found[1].replace(",", ".")) / 100
        if 0 < share <= 1:
            return round(share, 6)
    raise InputError(f"{value!r:.80} is not a share above 0% and up to 100%. Write it as 80%.")


def parse_duration(value: object) -> float:
    """Seconds, from a timedelta or from text such as "2 weeks", "14d" or "1h 30m"."""
    seconds = 0.0
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif not _AMOUNT_AND_UNIT.sub("", _spelling(value)):
        parts = _AMOUNT_AND_UNIT.findall(_spelling(value))
        if all(unit in _SECONDS_IN for _, unit in parts):
            seconds = sum((float(amount) if amount[0].isdigit() else 1) * _SECONDS_IN[unit] for amount, unit in parts)
    if not 0 < seconds <= 1_000 * _SECONDS_IN["year"]:
        raise InputError(f"{value!r:.80} is not a length of time. Write a number and a unit: 10m, 14d or 2 weeks.")
    return seconds


def parse_importance(value: object) -> float:
    """A weight above 0 and up to 1, from a number or a priority word."""
    words = _spelling(value)
    if words in PRIORITIES:
        return PRIORITIES[words]
    if re.fullmatch(r"\d*\.?\d+", words) and 0 < float(words) <= 1:
        return float(words)
    raise InputError(
        f"{value!r:.80} is not an importance. Use {', '.join(PRIORITIES)}, or a number above 0 and up to 1."
    )
