"""Turns the rows of a table, from CSV or JSON, into passages: which field is the text, which the time, and so on."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memshelf.base.errors import InputError, suggest
from memshelf.blocks.definitions.validation import setting_name
from memshelf.language.dates.columns import DateColumn
from memshelf.language.terms import normalized
from memshelf.transfer.reporting import located_at, some_of

# For each of `insert`'s arguments, the names that it goes by, best first.
COLUMN_NAMES = {
    "text": ("text", "content", "memory", "passage", "body", "message"),
    "at": ("at", "timestamp", "created_at", "createdat", "datetime", "date", "created"),
    "author": ("author", "speaker", "sender"),
    "tags": ("tags", "tag"),
    "importance": ("importance",),
    "conversation": ("conversation",),
    "ttl": ("ttl",),
    "metadata": ("metadata",),
}

# These are no arguments themselves: a time joins the date, and a title heads the text.
_JOINED_COLUMNS = {"time": ("time",), "title": ("title", "subject")}

_NOTHING = {"", "-", "n/a", "#n/a", "nan", "null", "none"}
_CLOCK_TIME = re.compile(r"\d{1,2}:\d\d[\d:. apm]*", re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, where the file itself does not say."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    column: str | None = None  # the one that holds the text
    day_first: bool | None = None


class TableRow(NamedTuple):
    """A row of CSV, or an object of JSON. `where` names its place in the file, for messages."""

    where: str
    fields: dict[str, Any]


@dataclass
class ParsedPassage:
    """A passage as a file has it, not yet checked or stored.

    `arguments` are for `archive.insert`. `details` are its row's other columns: rows with the same text are different
    passages if these differ.
    """

    where: str
    arguments: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)


def tidy(text: str) -> str:
    """Text without what an editor or a system adds unseen, so that a file saved again gives the same passages."""
    lines = normalized("NFC", text).replace("\r\n", "\n").split("\n")
    return "\n".join([line.rstrip() for line in lines]).strip()


def passages_in_rows(rows: Sequence[TableRow], options: ReadOptions, notes: list[str]) -> Iterator[ParsedPassage]:
    """With no field for the text, a passage is the whole row, as `name: value` lines."""
    names = list(dict.fromkeys(name for row in rows for name in row.fields))
    keys = _keys(names, options.column)
    if rows and not keys["text"]:
        notes.append("No column is named text, so each passage is a whole row. --column names the text's column.")
    dates = DateColumn((row.fields.get(key) for row in rows for key in keys["at"]), options.day_first)
    kept: dict[str, None] = {}
    blank = []
    for where, fields in rows:
        with located_at(where):
            if keys["text"] and fields.keys().isdisjoint(keys["text"]):
                raise InputError(f"It has no {keys['text'][0]!r}, as the others do.")
            arguments, details = _separate(fields, keys, dates)
        if "text" in arguments:
            kept |= dict.fromkeys(details)
            yield ParsedPassage(where, arguments | {"metadata": details}, details)
        elif arguments or details:
            blank.append(where)
    if blank:
        notes.append(f"Left out for having no text: {some_of(blank)}.")
    if kept and keys["text"]:
        notes.append(f"Kept as metadata, which search does not read: {some_of(list(kept))}.")


def front_matter_arguments(fields: dict[str, Any], options: ReadOptions) -> dict[str, Any]:
    """`insert`'s arguments other than the text, from a document's front matter."""
    keys = _keys(list(fields), None)
    keys["text"] = []
    arguments, details = _separate(fields, keys, DateColumn([fields[key] for key in keys["at"]], options.day_first))
    arguments.pop("text", None)
    return arguments | {"metadata": details}


def _keys(names: list[str], column: str | None) -> dict[str, list[str]]:
    """For each argument, the columns that may give it, best first."""
    wanted = COLUMN_NAMES | ({"text": (setting_name(column),)} if column else {})
    keys = {
        argument: [name for alias in aliases for name in names if setting_name(name) == alias]
        for argument, aliases in (wanted | _JOINED_COLUMNS).items()
    }
    if column and names and not keys["text"]:
        raise InputError(f"There is no column {column!r}. {suggest(column, names)}")
    return keys


def _separate(
    fields: dict[str, Any], keys: dict[str, list[str]], dates: DateColumn
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments for `insert`, and the other fields."""
    filled = {name: tidy(value) if isinstance(value, str) else value for name, value in fields.items()}
    # NaN, which data frames write for an empty cell, is the one value that differs from itself.
    filled = {name: value for name, value in filled.items() if value not in (None, "", [], {}) and value == value}
    rest = dict(filled)
    arguments: dict[str, Any] = {}
    for argument in COLUMN_NAMES:
        if key := next((key for key in keys[argument] if key in rest), None):
            value = rest.pop(key)
            if argument in ("text", "tags", "author") or str(value).lower() not in _NOTHING:
                arguments[argument] = value
    if "at" in arguments:
        clock = next((key for key in keys["time"] if _CLOCK_TIME.fullmatch(str(rest.get(key)))), None)
        has_own = not clock or ":" in str(arguments["at"])
        arguments["at"] = dates.read(arguments["at"] if has_own else f"{arguments['at']} {rest.pop(str(clock))}")
    if not keys["text"] and filled:
        arguments["text"] = "\n".join(f"{name}: {_as_text(value)}" for name, value in filled.items())
    for argument in arguments.keys() & {"text", "author", "conversation"}:
        arguments[argument] = _as_text(arguments[argument])
    if keys["text"] and (title := next((key for key in keys["title"] if key in rest), None)):
        arguments["text"] = f"{_as_text(rest.pop(title))}\n{arguments.get('text', '')}".strip()
    if "tags" in arguments:
        arguments["tags"] = _tags(arguments["tags"])
    if "importance" in arguments:
        arguments["importance"] = _importance(arguments["importance"])
    metadata = arguments.pop("metadata", {})
    is_apart = isinstance(metadata, dict) and metadata.keys().isdisjoint(rest)
    return arguments, rest | (metadata if is_apart else {"metadata": metadata})


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _tags(value: object) -> list[str]:
    """A list, or one cell: `a, b`, `a; b`, or a list as a data frame prints it."""
    if isinstance(value, list):
        return [tidy(_as_text(tag)) for tag in value if tag not in (None, "")]
    return [tag for part in re.split("[,;|\n]", _as_text(value).strip("[]")) if (tag := part.strip(" '\""))]


def _importance(value: object) -> object:
    """It is at most 1, so a comma can only be a decimal one."""
    try:
        return float(value.replace(",", ".")) if isinstance(value, str) else value
    except ValueError:
        return value
