"""The export's rows: how each SQL table's rows are read from a store, spelled as JSON, and checked on the way back."""

import hashlib
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.record import StoredRecord
from memshelf.base.errors import InputError, suggest
from memshelf.base.store.layout import Layout
from memshelf.base.store.statements import Transaction
from memshelf.base.store.whole_owners import CURRENT, Row, read_pages
from memshelf.base.text import check_text
from memshelf.blocks.definitions.validation import setting_name

MOST_LINE_BYTES = 256_000_000  # a block of a million one-letter entries takes about half of this

_unescaped = partial(json.dumps, ensure_ascii=False)
_as_in_blocks = partial(_unescaped, separators=(",", ":"))
# Columns that hold JSON text are written as JSON, to be readable, and stored again as their own code spells them.
_JSON_COLUMNS: dict[str, Callable[[Any], str]] = {
    "owners.definitions": _as_in_blocks,
    "blocks.header": _as_in_blocks,
    "blocks.entries": _as_in_blocks,
    "history.delta": _as_in_blocks,
    "records.messages": json.dumps,
    "records.headings": json.dumps,
    "records.tags": json.dumps,
    "records.metadata": json.dumps,
    "conversation_states.awaiting": json.dumps,
    "conversation_states.options": _unescaped,
    "conversation_states.frame": _unescaped,
    "conversation_states.seen": _unescaped,
    "messages.body": _unescaped,
    # Of format 1.
    "scopes.definitions": _as_in_blocks,
    "passages.tags": json.dumps,
    "passages.metadata": json.dumps,
    "conversations.awaiting": json.dumps,
    "conversations.options": _unescaped,
    "conversations.frame": _unescaped,
    "conversations.seen": _unescaped,
}
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class Field(NamedTuple):
    kind: type
    nullable: bool
    to_text: Callable[[Any], str] | None = None  # for JSON


@cache
def exported_tables(layout: Layout = CURRENT) -> list[str]:
    """`owners` first. The inbox is not among them, since each archived record carries its text."""
    return [name for name in layout.owned_tables if name != layout.inbox_table]


@cache
def fields_of(name: str, layout: Layout = CURRENT) -> dict[str, Field]:
    """An epoch names one store's copy of an owner, so it does not travel."""
    fields = {
        column.name: Field(column.type.python_type, bool(column.nullable), _JSON_COLUMNS.get(f"{name}.{column.name}"))
        for column in layout.owned_tables[name].c
        if column.name != "epoch"
    }
    if name == layout.records_table:  # it has a text if it has a position in the archive
        fields["text"] = Field(str, fields["position"].nullable)
    return fields


def owner_of(row: Row, layout: Layout = CURRENT) -> str:
    return str(row[layout.owner_key(row["table"])])


def compared_under(row: Row, layout: Layout = CURRENT) -> str:
    """The owner in whose checksum the row counts, when an import asks whether the store has that owner already.

    A share that has ended counts for nobody. An upgrade finds those in the shared block's history, and so finds
    them in a store and not in an export of the one agent.
    """
    return "" if row["table"] == "shares" and not row.get("active") else owner_of(row, layout)


def read_rows(connection: Transaction, lance: LanceArchive | None, owners: Sequence[str]) -> Iterator[Row]:
    """All that the owners hold, as it is exported, their own rows first. With no `lance`, all text is in the inbox."""
    for name in exported_tables():
        for owner in owners:
            for page in read_pages(connection, name, owner):
                rows = _with_text(lance, page) if name == "records" else page
                yield from (_spelled(name, row) for row in rows)


def to_stored(row: Row, layout: Layout = CURRENT) -> Row:
    """The columns' values, from a row of a file."""
    name = row.get("table")
    if not isinstance(name, str) or name not in exported_tables(layout):
        raise InputError(f"There is no table {name!r:.60}. {suggest(str(name), exported_tables(layout))}")
    fields = fields_of(name, layout)
    if odd := fields.keys() ^ (row.keys() - {"table"}):
        key = min(odd)
        raise InputError(f"A row of {name} {'needs' if key in fields else 'has no'} {key!r:.60}.")
    return {
        key: None if row[key] is None and field.nullable else _stored_value(key, row[key], field)
        for key, field in fields.items()
    }


def without_llm(row: Row) -> Row:
    """The `llm` setting stays behind. Its URL may hold a key, and a stranger's would be sent the user's memory."""
    if not isinstance(definitions := row.get("definitions"), dict):
        return row
    return row | {"definitions": {key: value for key, value in definitions.items() if setting_name(key) != "llm"}}


def checksum(row: Row) -> int:
    """Rows' checksums are added up, so neither their order nor the JSON's spacing and escapes matter."""
    return int.from_bytes(hashlib.blake2b(_canonical(row).encode(), digest_size=16).digest())


def spell_checksum(total: int) -> str:
    return f"{total % 2**128:032x}"


def _with_text(lance: LanceArchive | None, rows: list[Row]) -> list[Row]:
    """A record that is not archived has none: its blocks and their history do."""
    moved = [row for row in rows if row.setdefault("text", None) is None and row["position"] is not None]
    if lance:
        wanted = [StoredRecord(row["owner"], row["id"], row["position"]) for row in moved]
        for row, content in zip(moved, lance.contents(wanted, vectors=False), strict=True):
            row["text"] = content.text
    return rows


def _spelled(name: str, stored: Row) -> Row:
    row = {"table": name, **stored}
    row.pop("epoch", None)
    for key, spell in _spellings(name):
        if row[key] is not None:
            row[key] = spell(row[key])
    return without_llm(row)


@cache
def _spellings(name: str) -> list[tuple[str, Callable[[Any], Any]]]:
    """The table's columns that are not written as they are stored."""
    return [
        (key, json.loads if field.to_text else lambda value: b64encode(value).decode())
        for key, field in fields_of(name).items()
        if field.to_text or field.kind is bytes
    ]


def _stored_value(key: str, value: Any, field: Field) -> Any:
    kind = type(value)
    if field.to_text and kind in (dict, list):
        return check_text(field.to_text(value), key, MOST_LINE_BYTES)
    if kind is str and field.kind is str and not field.to_text:
        return check_text(value, key, MOST_LINE_BYTES, blank=True)
    if kind is str and field.kind is bytes:
        try:
            return b64decode(value, validate=True)
        except ValueError:
            pass
    elif kind is int and field.kind in (int, float):
        if abs(value) < 2**63:
            return field.kind(value)
    elif kind is field.kind and (kind is bool or (kind is float and math.isfinite(value))):
        return value
    raise InputError(f"{key} cannot be {json.dumps(value):.60}.")
