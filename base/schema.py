"""The SQL tables. Times are seconds since the epoch; structured values are JSON text."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

FORMAT = 1

tables = MetaData()


def _key(name: str) -> Column[str]:
    return Column(name, Text, primary_key=True)


def _required(name: str, kind: Any, default: Any = None) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default)


# Facts about the whole store, such as its format and its embedder.
facts = Table("facts", tables, _key("name"), _required("value", Text))

# One row for each owner of data: an agent, a shared block, or a job. Writers lock it. Its counters
# only move under that lock, so unlike a sequence's numbers they always commit in order.
scopes = Table(
    "scopes",
    tables,
    _key("name"),
    Column("agent", Text, index=True),  # null for a shared block
    _required("epoch", Text),  # random; a new one tells every process to drop what it has cached
    _required("revision", BigInteger, 0),  # of the blocks
    _required("passage_revision", BigInteger, 0),
    Column("definitions", Text),
    Column("budget", BigInteger),  # set for an agent that has shared blocks
    _required("size", BigInteger, 0),  # bytes rendered from this scope: an upper bound on its tokens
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

# One row for each block that a write changed. It holds the difference, never the whole block.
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

# The small facts about every passage. Its text and vectors are in the inbox, and later in LanceDB.
passages = Table(
    "passages",
    tables,
    _key("scope"),
    _key("id"),
    _required("position", BigInteger),  # the passage revision that added it
    _required("revision", BigInteger),  # the passage revision that last changed it
    _required("at", Double),
    Column("author", Text),
    Column("block", Text),
    Column("conversation", Text),
    _required("tags", Text),
    _required("metadata", Text),
    _required("importance", Double),
    Column("expires", Double),
    _required("forgotten", Boolean, False),
    _required("uses", Double, 0.0),  # as of used_at; see archival.usage
    _required("used_at", Double, 0.0),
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
    Column("vectors", LargeBinary),  # null until embedded
)

# Each link is stored in both directions.
links = Table("links", tables, _key("scope"), _key("id"), _key("other_id"))
