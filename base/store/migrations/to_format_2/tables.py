"""The tables that format 2 adds, and the changes to those that stay."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Connection, Double, Index, MetaData, Table, Text, text

from memshelf.base.store.migrations import format_1

_new = MetaData()

_STAYING = ("blocks", "history", "inbox", "links", "conversations", "messages", "inserts", "prunings")
# Every call of the old release starts at one of these or at `scopes` or `passages`. See `old_processes`.
RENAMED = {"inbox": "archive_inbox", "links": "record_links", "conversations": "conversation_states"}


def _key(name: str) -> Column[str]:
    return Column(name, Text, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial_index(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


owners = Table(
    "owners",
    _new,
    _key("name"),
    Column("agent", Text, index=True),
    _required("epoch", Text),
    _required("revision", BigInteger),
    _required("archive_revision", BigInteger),
    Column("definitions", Text),
    Column("budget", BigInteger),
    _required("size", BigInteger),
)

shares = Table(
    "shares", _new, _key("owner"), _key("shared"), _required("active", Boolean), Index("shares_by_shared", "shared")
)

records = Table(
    "records",
    _new,
    _key("owner"),
    _key("id"),
    Column("position", BigInteger),
    Column("revision", BigInteger),
    _required("at", Double),
    Column("author", Text),
    Column("role", Text),
    Column("block", Text),
    Column("conversation", Text),
    Column("file", Text),
    Column("messages", Text),
    Column("headings", Text),
    _required("heads", Boolean),
    _required("tags", Text),
    _required("metadata", Text),
    Column("importance", Double),
    Column("expires", Double),
    _required("forgotten", Boolean),
    Column("superseded", Double),
    Column("superseded_by", Text),
    Column("held_before", Text),
    _required("uses", Double),
    _required("recalled", Double),
    _partial_index("records_by_position", "position IS NOT NULL", "owner", "position"),
    _partial_index("records_by_revision", "revision IS NOT NULL", "owner", "revision"),
    _partial_index("records_hideable", "(forgotten OR expires IS NOT NULL)", "owner"),
)

_COPY_SCOPES = """
INSERT INTO owners (name, agent, epoch, revision, archive_revision, definitions, budget, size)
SELECT name, agent, epoch, revision, passage_revision, definitions, budget, size FROM scopes
"""

# `file` stays null: `memshelf add` put a file's name in metadata["source"], but so could anyone, with any meaning.
_COPY_PASSAGES = f"""
INSERT INTO records (
    owner, id, position, revision, at, author, role, block, conversation, messages, heads, tags, metadata,
    importance, expires, forgotten, uses, recalled
)
SELECT
    p.scope, p.id, p.position, p.revision, p.at, p.author, said.role, p.block, p.conversation,
    '[' || said.position || ']', FALSE, p.tags, p.metadata,
    NULLIF(p.importance, {format_1.USUAL_IMPORTANCE}), p.expires, p.forgotten, p.uses, p.used_at
FROM passages AS p
LEFT JOIN (
    SELECT scope, passage, MIN(position) AS position FROM messages WHERE passage IS NOT NULL GROUP BY scope, passage
) AS earliest ON earliest.scope = p.scope AND earliest.passage = p.id
LEFT JOIN messages AS said
    ON said.scope = p.scope AND said.conversation = p.conversation AND said.position = earliest.position
"""


def lock_old_tables(connection: Connection) -> None:
    """Wait for the old release's transactions, and keep new ones out. Its writers start with `scopes`, so we do."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"LOCK TABLE scopes, passages, {', '.join(_STAYING)}")


def add_new_tables(connection: Connection) -> None:
    """With a row for each scope and each passage."""
    _new.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(_COPY_SCOPES)
    connection.exec_driver_sql(_COPY_PASSAGES)
    if connection.dialect.name == "postgresql":
        # The planner keeps samples of each column, where a purge could not reach them. It needs only keys.
        for table in _new.sorted_tables:
            for column in table.c:
                if isinstance(column.type, Text) and not column.primary_key and not column.index:
                    connection.exec_driver_sql(f'ALTER TABLE {table.name} ALTER "{column.name}" SET STATISTICS 0')
        connection.exec_driver_sql("ANALYZE records")  # or it may read a whole archive for each look-up by id


def alter_old_tables(connection: Connection) -> None:
    for name in _STAYING:
        connection.exec_driver_sql(f"ALTER TABLE {name} RENAME COLUMN scope TO owner")
    connection.exec_driver_sql("ALTER TABLE conversations ADD COLUMN reflected BIGINT")
    for old, new in RENAMED.items():
        connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"ALTER TABLE {new} RENAME CONSTRAINT {old}_pkey TO {new}_pkey")
    connection.exec_driver_sql("DROP TABLE scopes")
    connection.exec_driver_sql("DROP TABLE passages")
