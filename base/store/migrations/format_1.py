"""Format 1, as memshelf 0.1 stored it. It had "scope" for owner, and an entry carried its own attributes."""

import json
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

from memshelf.base.store.layout import Layout

USUAL_IMPORTANCE = 0.5  # stored where nobody gave one


class Entry(NamedTuple):
    """Stored as a list, in this order."""

    id: str
    text: str
    at: float
    importance: float
    pinned: bool
    expires: float | None
    tags: list[str]
    seeded: bool
    archived: bool  # some archive had it already, or it only points to a passage
    uses: float
    used_at: float


class Delta(NamedTuple):
    """What one write did to one block. Each entry comes with its index there."""

    removed: list[tuple[int, Entry]]
    added: list[tuple[int, Entry]]
    was: str
    became: str
    actions: list[dict[str, Any]]


def decode_entries(text: str) -> list[Entry]:
    return [Entry(*entry) for entry in json.loads(text)]


def decode_delta(text: str) -> Delta:
    data = json.loads(text)
    for side in "removed", "added":
        data[side] = [(index, Entry(*entry)) for index, entry in data[side]]
    return Delta(**data)


tables = MetaData()


def _key(name: str) -> Column[str]:
    return Column(name, Text, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


facts = Table("facts", tables, _key("name"), _required("value", Text))

scopes = Table(
    "scopes",
    tables,
    _key("name"),
    Column("agent", Text, index=True),
    _required("epoch", Text),
    _required("revision", BigInteger),
    _required("passage_revision", BigInteger),
    Column("definitions", Text),
    Column("budget", BigInteger),
    _required("size", BigInteger),
)

blocks = Table(
    "blocks",
    tables,
    _key("scope"),
    _key("label"),
    _required("revision", BigInteger),
    _required("header", Text),
    _required("entries", Text),
)

history = Table(
    "history",
    tables,
    _key("scope"),
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    _key("label"),
    _required("at", Double),
    _required("agent", Text),
    _required("cause", Text),
    _required("characters", Integer),
    _required("undoable", Boolean),
    _required("delta", Text),
    Index("history_by_block", "scope", "label", "undoable", "revision"),
)

passages = Table(
    "passages",
    tables,
    _key("scope"),
    _key("id"),
    _required("position", BigInteger),
    _required("revision", BigInteger),
    _required("at", Double),
    Column("author", Text),
    Column("block", Text),
    Column("conversation", Text),
    _required("tags", Text),
    _required("metadata", Text),
    _required("importance", Double),
    Column("expires", Double),
    _required("forgotten", Boolean),
    _required("uses", Double),
    _required("used_at", Double),
    Index("passages_by_revision", "scope", "revision"),
    Index("passages_by_position", "scope", "position"),
)

inbox = Table(
    "inbox",
    tables,
    _key("scope"),
    _key("id"),
    _required("queued_at", Double),
    _required("text", Text),
    Column("vectors", LargeBinary),
)

links = Table("links", tables, _key("scope"), _key("id"), _key("other_id"))

conversations = Table(
    "conversations",
    tables,
    _key("scope"),
    _key("id"),
    _required("updated_at", Double),
    _required("length", BigInteger),
    _required("turn", BigInteger),
    _required("awaiting", Text),
    _required("revision", BigInteger),
    _required("asked", BigInteger),
    _required("start", BigInteger),
    _required("options", Text),
    Column("binding", Text),
    Column("frame", Text),
    Column("seen", Text),
    Column("summary", Text),
)

messages = Table(
    "messages",
    tables,
    _key("scope"),
    _key("conversation"),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    _required("turn", BigInteger),
    _required("at", Double),
    _required("role", Text),
    _required("body", Text),
    Column("passage", Text),
    Column("memory_calls", Text),
    Column("binding", Text),
)

inserts = Table(
    "inserts",
    tables,
    _key("scope"),
    _key("conversation"),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    _required("position", BigInteger),
    _required("inside", Boolean),
    _required("source", Text),
    _required("text", Text),
    _required("passages", Text),
)

prunings = Table(
    "prunings",
    tables,
    _key("scope"),
    _key("conversation"),
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    _required("at", Double),
    _required("first", BigInteger),
    _required("messages", BigInteger),
    _required("strategy", Text),
    _required("reason", Text),
)

LAYOUT = Layout(
    1,
    tables,
    owners_table="scopes",
    owner_column="scope",
    records_table="passages",
    inbox_table="inbox",
    conversations_table="conversations",
    archive_counter="passage_revision",
)
