"""The rows of a CSV file or of JSON."""

import csv
import io
import re
from collections import Counter
from itertools import chain, repeat
from typing import Any

from memshelf.base import limits
from memshelf.base.errors import InputError
from memshelf.base.text import excerpt
from memshelf.blocks.definitions.validation import setting_name
from memshelf.transfer.disk import EXPORT_MARK, check_depth, parse_json
from memshelf.transfer.files.columns import COLUMN_NAMES, ReadOptions, TableRow
from memshelf.transfer.reporting import located_at

MOST_COLUMNS = 1_000

_SEPARATORS = ",;\t|"
_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
_SNIFFED = 8_000  # characters; the sniffer's time grows with their square
_TOP_ROWS = 20  # among which the header is
_LONGEST_NAME = 100
_KNOWN_NAMES = {name for names in COLUMN_NAMES.values() for name in names}
_NOT_A_NAME = re.compile(r"[\d\s.,:/+-]{5,}|.*\w \w+ \w+[.!]", re.DOTALL)  # a number, a date or a sentence
_FENCE = re.compile(r"\A\s*```\w*(\n.*\n)```\s*\Z", re.DOTALL)

CsvLine = tuple[int, list[str]]  # the number of a row's first line, and its cells


def json_rows(text: str, *, lines: bool) -> list[TableRow]:
    """One value a line, or else one array. A row is an object, or just its text."""
    text = _unfenced(text)
    values: list[tuple[str, Any]] = []
    if lines and not text.lstrip().startswith("["):
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                with located_at(where := f"line {number:,}"):
                    values.append((where, parse_json(line, one_line=True)))
    elif text.strip():
        data = parse_json(text)
        lists = [each for each in data.values() if isinstance(each, list)] if isinstance(data, dict) else [data]
        is_list = isinstance(data, list) or (len(lists) == 1 and isinstance(data, dict) and len(data) == 1)
        values = [(f"value {number:,}", each) for number, each in enumerate(lists[0] if is_list else [data], 1)]
    check_depth([value for _, value in values])
    for where, value in values:
        if not isinstance(value, dict | str):
            raise InputError(f'{where}: This is neither an object nor text. Write it as {{"text": "..."}}.')
        if isinstance(value, dict) and (EXPORT_MARK in value or {"agents", "blocks", "tools"} <= value.keys()):
            raise InputError("This is an agent's whole memory. Give it to `memshelf import`.")
    return [TableRow(where, value if isinstance(value, dict) else {"text": value}) for where, value in values]


def csv_rows(text: str, options: ReadOptions, notes: list[str]) -> list[TableRow]:
    rows = _csv_lines(_unfenced(text), options.separator)
    if not rows:
        return []
    start = _header_index(rows[:_TOP_ROWS], options.column)
    with located_at(f"line {rows[start][0]}"):
        names = _names(rows[start][1])
    outside, body = rows[:start], rows[start + 1 :]
    if len(body) > 1 and len(names) > 1 and body[-1][1][0].strip(": ").lower() in ("total", "totals", "grand total"):
        outside.append(body.pop())
    notes += [f"Left out as no part of the table: line {line:,}, {excerpt(' '.join(row))!r}." for line, row in outside]
    for line, cells in body:
        if _width(cells) > len(names):
            raise InputError(
                f"line {line:,}: It has {_width(cells):,} cells, and the header has {len(names):,}. "
                "Put text that holds the separator in double quotes, or give --separator."
            )
    return [
        TableRow(f"line {line:,}", dict(zip(names, chain(cells, repeat("")), strict=False))) for line, cells in body
    ]


def _unfenced(text: str) -> str:
    """Without the code fence that comes with a copy from a chat."""
    return _FENCE.sub(r"\1", text)


def _csv_lines(text: str, separator: str | None) -> list[CsvLine]:
    """The rows that hold anything, each with its first line."""
    separator = separator or _sniffed(text)
    csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_CHARACTERS))
    # A strict reader, since a quote that is never closed would otherwise swallow the rest of the file.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if len(cells) > MOST_COLUMNS:
                raise InputError(f"line {line:,}: It has over {MOST_COLUMNS:,} cells.")
            if _width(cells):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        advice = 'Close each quote, and write a quote within quotes as "".'
        raise InputError(f"line {line:,}: This is not CSV ({error}). {advice}") from None
    return rows


def _sniffed(text: str) -> str:
    """From the header alone, since the commas and quotes of prose mislead the sniffer."""
    top = text[:_SNIFFED].strip("\n").split("\n")[:_TOP_ROWS]
    try:
        return csv.Sniffer().sniff(next(filter(_has_known_name, top), top[0]), _SEPARATORS).delimiter or ","
    except csv.Error:  # as for a table of one column
        return ","


def _has_known_name(text: str) -> bool:
    return any(setting_name(part.strip(' "')) in _KNOWN_NAMES for part in _SEPARATOR.split(text))


def _width(cells: list[str]) -> int:
    """The number of cells, up to the last that holds anything."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1].strip()), 0)


def _header_index(top: list[CsvLine], column: str | None) -> int:
    """Titles may stand above the header. It is the first row of known names, or else the first as wide as most."""
    known = _KNOWN_NAMES | ({setting_name(column)} if column else set())
    usual = Counter(_width(cells) for _, cells in top).most_common(1)[0][0]
    for index, (_, cells) in enumerate(top):
        is_named = len(known.intersection(map(setting_name, cells))) >= min(2, _width(cells))
        if is_named and (index == 0 or _width(cells) >= usual):
            return index
    return next(index for index, (_, cells) in enumerate(top) if _width(cells) >= usual)


def _names(cells: list[str]) -> list[str]:
    has_known_name = not _KNOWN_NAMES.isdisjoint(map(setting_name, cells))
    unsplit = [cell for cell in cells if _SEPARATOR.search(cell)]
    if unsplit and (_width(cells) == 1 or (not has_known_name and any(map(_has_known_name, unsplit)))):
        raise InputError("It is not clear what separates the columns. Give --separator.")
    names: dict[str, None] = {}
    for number, name in enumerate(map(str.strip, cells), 1):
        if not has_known_name and (len(name) > _LONGEST_NAME or _NOT_A_NAME.fullmatch(name)):
            raise InputError(
                f"{excerpt(name)!r} is not a column's name. Start the file with a row of names, such as text,date."
            )
        names[name if name and name not in names else f"{name or 'column'} {number}"] = None
    return list(names)
