"""The exact facts in a text (ids, amounts, addresses and dates), compared by value and not by spelling."""

import re
from collections.abc import Iterator
from decimal import Decimal

from memshelf.language.dates.leading import DAY_OF_MONTH, MONTH

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NUMBER_WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
_SCALES = {"k": 3, "thousand": 3, "万": 4, "m": 6, "million": 6, "亿": 8, "bn": 9, "billion": 9}
_CURRENCIES = {"usd": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£", "元": "¥", "percent": "%"}

_LIST_NUMBER = re.compile(r"^[ \t]*\d{1,3}(?:[.)] |、)", re.MULTILINE)
# ASCII, so that a number is found between Chinese characters too.
_FACT = re.compile(
    rf"""(?<!\w) (?:
      (?P<address> https?://[!#-&*-;=?-Z_a-z~]*[\w/] | \w[\w.+-]{{0,63}}@[\w-]+(?:\.[\w-]+)+ )
    | (?P<numeric_date> \d{{4}}[-/年]\d\d?[-/月]\d\d?(?!\d)[日T]? | \d\d?月\d\d?日 )
    | (?P<date> (?:{DAY_OF_MONTH}\ (?:of\ )?(?=(?-i:[A-Z])){MONTH} | (?=(?-i:[A-Z])){MONTH}\ {DAY_OF_MONTH}\b)
        (?:,?\ \d{{4}}\b)? )
    | (?P<phone> (?:\+\d{{1,3}}(?:[ -]\d{{2,5}}){{2,5}} | (?:\(\d{{3}}\)\ ?|\d{{3}}-)\d{{3}}-\d{{4}}) \b )
    | (?P<before>[$€£¥])? (?P<number>\d{{1,30}}(?:,\d{{3}}){{0,9}}(?:\.\d{{1,30}})?)
        (?:(?P<scale>(?:k|m|bn|\ thousand|\ million|\ billion)\b|万|亿))?
        (?:\ ?(?P<after>[%元€]|(?:usd|eur|gbp|dollars?|euros?|percent)\b) | [a-z]{{2,4}}\b | (?!\w|[-.:/]\d|,\d{{3}}\b))
    | (?P<code> \#?\w+(?:(?:[-.]|[:/](?=\d))\w+)* ) )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def _facts(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each fact as written, its value, and the vaguer values that it also vouches for."""
    for found in _FACT.finditer(_LIST_NUMBER.sub("", text)):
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
        elif found["date"] or found["numeric_date"]:
            if found["date"]:
                month = next(number for number, name in enumerate(_MONTHS, 1) if name in value)
                numbers = [*numbers[1:], str(month), numbers[0]]
            yield written.rstrip(".T"), "-".join(numbers), ["-".join(numbers[-2:]), *numbers]
        elif numbers:
            yield written, value, numbers


def missing_values(old: str, new: str) -> list[str]:
    """The ids, amounts, addresses and dates in `old` that `new` lacks, in order, once each."""
    present = {known for _, value, vaguer in _facts(new) for known in (value, *vaguer)}
    words = set(re.findall(r"[a-z]+", new.casefold()))
    present.update(str(number) for number, word in enumerate(_NUMBER_WORDS) if word in words)
    missing: dict[str, str] = {}
    for written, value, _ in _facts(old):
        if value not in present:
            missing.setdefault(value, written)
    return list(missing.values())
