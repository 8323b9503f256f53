"""The exact values in a text (ids, amounts, addresses and dates), compared by meaning and not by spelling."""

import re
from collections.abc import Iterator
from decimal import Decimal

from memshelf.base.quantities import NUMBER_WORDS
from memshelf.language.dates.written import DATE, DAY_BEFORE_MONTH, MONTH, read_date

_SCALES = {"k": 3, "thousand": 3, "万": 4, "m": 6, "million": 6, "亿": 8, "bn": 9, "billion": 9}  # powers of 10
_CURRENCIES = {"usd": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£", "元": "¥", "percent": "%"}

_LIST_NUMBER = re.compile(r"^[ \t]*\d{1,3}(?:[.)] |、)", re.MULTILINE)
# ASCII, so that a number is found between Chinese characters too.
_EXACT_VALUE = re.compile(
    rf"""(?<!\w) (?:
      (?P<address> https?://[!#-&*-;=?-Z_a-z~]*[\w/] | \w[\w.+-]{{0,63}}@[\w-]+(?:\.[\w-]+)+ )
    | (?=\d|(?-i:[A-Z])) (?!{DAY_BEFORE_MONTH}(?-i:{MONTH}))  # in lower case, "march 20" and "3 may" are seldom dates
        (?P<date>{DATE}) T?
    | (?P<phone> (?:\+\d{{1,3}}(?:[ -]\d{{2,5}}){{2,5}} | (?:\(\d{{3}}\)\ ?|\d{{3}}-)\d{{3}}-\d{{4}}) \b )
    | (?P<before>[$€£¥])? (?P<number>\d{{1,30}}(?:,\d{{3}}){{0,9}}(?:\.\d{{1,30}})?)
        (?:(?P<scale>(?:k|m|bn|\ thousand|\ million|\ billion)\b|万|亿))?
        (?:\ ?(?P<after>[%元€]|(?:usd|eur|gbp|dollars?|euros?|percent)\b) | [a-z]{{2,4}}\b | (?!\w|[-.:/]\d|,\d{{3}}\b))
    | (?P<code> \#?\w+(?:(?:[-.]|[:/](?=\d))\w+)* ) )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def _exact_values(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each value as written, in a standard form, and in the vaguer forms that it also covers: a date covers its day."""
    for found in _EXACT_VALUE.finditer(_LIST_NUMBER.sub("", text)):
        written = found[0]
        if found["code"] and written.isalpha():
            continue
        value = written.casefold().lstrip("#")
        numbers = [number.lstrip("0") or "0" for number in re.findall(r"\d+", value)]
        if found["address"]:
            yield written, value, []
        elif found["phone"]:
            yield written, re.sub(r"\D", "", value), numbers
        elif found["number"]:
            power = _SCALES.get((found["scale"] or "").strip().lower(), 0)
            amount = f"{Decimal(found['number'].replace(',', '') + f'e{power}'):f}"
            amount = amount.rstrip("0").rstrip(".") if "." in amount else amount
            unit = (found["before"] or found["after"] or "").lower().removesuffix("s")
            yield written, _CURRENCIES.get(unit, unit) + amount, [amount]
        elif found["date"] and not (date := read_date(found["date"])).is_ambiguous:
            parts = [str(part) for part in (date.year, date.month, date.day) if part is not None]
            yield found["date"].rstrip("."), "-".join(parts), ["-".join(parts[-2:]), *parts]
        elif numbers:
            yield written, value, numbers


def missing_values(old: str, new: str) -> list[str]:
    """The ids, amounts, addresses and dates in `old` that `new` lacks, in order, once each."""
    present = {known for _, value, vaguer in _exact_values(new) for known in (value, *vaguer)}
    words = set(re.findall(r"[a-z]+", new.casefold()))
    present.update(str(number) for word, number in NUMBER_WORDS.items() if word in words)
    missing: dict[str, str] = {}
    for written, value, _ in _exact_values(old):
        if value not in present:
            missing.setdefault(value, written)
    return list(missing.values())
