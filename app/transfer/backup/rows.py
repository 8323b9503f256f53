"""The export's rows: how each SQL table's rows are read from a store, spelled as JSON, and checked on the way back.

Every table with a `scope` column is covered, so a new one needs no code here.
"""

import hashlib
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Table, select, tuple_

from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.reading import IN_INBOX, PAGE
from memshelf.archival.storage.record import Facts
from memshelf.base.errors import InputError, suggest
from memshelf.base.store import schema
from memshelf.base.text import check_text
from memshelf.blocks.definitions.validation import setting_name

Row = dict[str, Any]

MOST_LINE_BYTES = 256_000_000  # a block of a million one-letter entries takes about half of this

_unescaped = partial(json.dumps, ensure_ascii=False)
_as_in_blocks = partial(_unescaped, separators=(",", ":"))
# Columns that hold JSON text are written as JSON, to be readable, and stored again as their own code spells them.
_JSON_COLUMNS: dict[str, Callable[[Any], str]] = {
    "scopes.definitions": _as_in_blocks,
    "blocks.header": _as_in_blocks,
    "blocks.entries": _as_in_blocks,
    "history.delta": _as_in_blocks,
    "passages.tags": json.dumps,
    "passages.metadata": json.dumps,
    "conversations.awaiting": json.dumps,
    "conversations.options": _unescaped,
    "conversations.frame": _unescaped,
    "conversations.seen": _unescaped,
    "messages.body": _unescaped,
}
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class Field(NamedTuple):
    kind: type
    nullable: bool
    to_text: Callable[[Any], str] | None = None  # for JSON


@cache
def exported_tables() -> dict[str, Table]:
    """`scopes` first. The inbox is not among them, since each passage carries its text."""
    owned = [table for table in schema.tables.sorted_tables if "scope" in table.c and table is not schema.inbox]
    return {table.name: table for table in [schema.scopes, *owned]}


@cache
def fields_of(name: str) -> dict[str, Field]:
    fields = {
        column.name: Field(column.type.python_type, bool(column.nullable), _JSON_COLUMNS.get(f"{name}.{column.name}"))
        for column in _columns(exported_tables()[name])
    }
    return fields | {"text": Field(str, False)} if name == "passages" else fields


def scope_of(row: Row) -> str:
    return str(row["name" if row["table"] == "scopes" else "scope"])


def read_rows(connection: Connection, lance: LanceArchive, scopes: Sequence[str]) -> Iterator[Row]:
    """All that the scopes hold, as it is exported. The scopes' own rows come first."""
    for name, table in exported_tables().items():
        owner = table.c.name if table is schema.scopes else table.c.scope
        for scope in scopes:
            stored = (
                _passages(connection, lance, scope)
                if table is schema.passages
                else _pages(connection, table, owner == scope)
            )
            yield from (_spelled(name, row) for row in stored)


def to_stored(row: Row) -> Row:
    """The columns' values, from a row of a file."""
    name = row.get("table")
    if not isinstance(name, str) or name not in exported_tables():
        raise InputError(f"There is no table {name!r:.60}. {suggest(str(name), exported_tables())}")
    fields = fields_of(name)
    if odd := fields.keys() ^ (row.keys() - {"table"}):
        key = min(odd)
        raise InputError(f"A row of {name} {'needs' if key in fields else 'has no'} {key!r:.60}.")
    return {key: _stored_value(key, row[key], field) for key, field in fields.items()}


def without_llm(row: Row) -> Row:
    """The `llm` setting stays behind. Its URL may hold a key, and a stranger's would be sent the user's memory."""
    if row["table"] != "scopes" or not isinstance(definitions := row["definitions"], dict):
        return row
    return row | {"definitions": {key: value for key, value in definitions.items() if setting_name(key) != "llm"}}


def checksum(row: Row) -> int:
    """Rows' checksums are added up, so neither their order nor the JSON's spacing and escapes matter."""
    return int.from_bytes(hashlib.blake2b(_canonical(row).encode(), digest_size=16).digest())


def spell_checksum(total: int) -> str:
    return f"{total % 2**128:032x}"


def _columns(table: Table) -> list[Column[Any]]:
    """An epoch names one store's copy of a scope, so it does not travel."""
    return [column for column in table.c if column is not schema.scopes.c.epoch]


def _pages(connection: Connection, table: Table, condition: Any) -> Iterator[Row]:
    """A page at a time by primary key, since PostgreSQL's driver would fetch a whole result."""
    key = [column for column in table.primary_key if column.name != "scope"] or list(table.primary_key)
    first = page = select(*_columns(table)).where(condition).order_by(*key).limit(PAGE)
    while True:
        rows = [dict(row) for row in connection.execute(page).mappings()]
        yield from rows
        if len(rows) < PAGE:
            return
        page = first.where(tuple_(*key) > tuple(rows[-1][column.name] for column in key))


def _passages(connection: Connection, lance: LanceArchive, scope: str) -> Iterator[Row]:
    passages, inbox = schema.passages, schema.inbox
    ours = select(passages, inbox.c.text).select_from(passages.outerjoin(inbox, IN_INBOX))
    ours = ours.where(passages.c.scope == scope).order_by(passages.c.position).limit(PAGE)
    after = -1
    while rows := [dict(row) for row in connection.execute(ours.where(passages.c.position > after)).mappings()]:
        drained = [row for row in rows if row["text"] is None]
        wanted = [Facts(scope, row["id"], row["position"], row["at"]) for row in drained]
        for row, content in zip(drained, lance.contents(wanted, vectors=False), strict=True):
            row["text"] = content.text
        yield from rows
        after = rows[-1]["position"]


def _spelled(name: str, stored: Row) -> Row:
    row = {"table": name, **stored}
    for key, field in fields_of(name).items():
        if row[key] is not None and field.to_text:
            row[key] = json.loads(row[key])
        elif row[key] is not None and field.kind is bytes:
            row[key] = b64encode(row[key]).decode()
    return without_llm(row)


def _stored_value(key: str, value: Any, field: Field) -> Any:
    kind = type(value)
    if value is None and field.nullable:
        return None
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
