"""The SQL tables. Times are seconds since the epoch; structured values are JSON text."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

FORMAT = 2

tables = MetaData()

# A query must have this very condition to use the index of the records that are forgotten or will expire.
HIDEABLE = text("(forgotten OR expires IS NOT NULL)")


def _key(name: str) -> Column[str]:
    return Column(name, Text, primary_key=True)


def _required(name: str, kind: Any, default: Any = None) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default)


def _archive_index(column: str) -> Index:
    """It covers archived records only, so that an edit of a block does not pay for it."""
    archived = text(f"{column} IS NOT NULL")
    return Index(f"records_by_{column}", "owner", column, sqlite_where=archived, postgresql_where=archived)


# The format, the embedder and the like. Every release looks for the format here, so this table keeps its first name.
properties = Table("facts", tables, _key("name"), _required("value", Text))

# One row for each owner of data: an agent, a shared block, or a job. Writers lock it. Its counters
# only move under that lock, so unlike a sequence's numbers they always commit in order.
owners = Table(
    "owners",
    tables,
    _key("name"),
    Column("agent", Text, index=True),  # for a shared block, null unless its last agent has left and keeps it
    _required("epoch", Text),  # random; a new one tells every process to drop what it has cached
    _required("revision", BigInteger, 0),  # of the blocks
    _required("archive_revision", BigInteger, 0),
    Column("definitions", Text),
    Column("budget", BigInteger),  # in tokens; set for an agent that has shared blocks
    _required("size", BigInteger, 0),  # bytes rendered from its blocks: an upper bound on their tokens
)

# The shared owners that an agent has in its definitions, or once had. A purge of shared text must reach both.
shares = Table(
    "shares",
    tables,
    _key("owner"),
    _key("shared"),
    _required("active", Boolean),
    Index("shares_by_shared", "shared"),
)

blocks = Table(
    "blocks",
    tables,
    _key("owner"),
    _key("label"),
    _required("revision", BigInteger),
    _required("header", Text),
    _required("entries", Text),  # which records it shows, and their words
)

# One row for each block that a write changed. It holds the difference, never the whole block.
history = Table(
    "history",
    tables,
    _key("owner"),
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    _key("label"),
    _required("at", Double),
    _required("agent", Text),
    _required("cause", Text),  # for people to read; nothing is decided by it
    _required("characters", Integer),
    _required("undoable", Boolean),
    _required("delta", Text),
    Index("history_by_block", "owner", "label", "undoable", "revision"),
)

# One row for each text, wherever it is. Its words never change, and are kept by each place that has it:
# a block's entries, or the archive (the inbox, and later LanceDB). `StoredRecord` explains the columns.
records = Table(
    "records",
    tables,
    _key("owner"),
    _key("id"),
    Column("position", BigInteger),  # the archive revision that added it; null if it is not in the archive
    Column("revision", BigInteger),  # the archive revision that last changed it
    _required("at", Double),
    Column("author", Text),
    Column("role", Text),
    Column("block", Text),
    Column("conversation", Text),
    Column("file", Text),
    Column("messages", Text),
    Column("headings", Text),
    _required("heads", Boolean, False),
    _required("tags", Text),
    _required("metadata", Text),
    Column("importance", Double),
    Column("expires", Double),
    _required("forgotten", Boolean, False),
    Column("superseded", Double),
    Column("superseded_by", Text),
    Column("held_before", Text),  # reserved: the earlier spans of a text that became current again
    _required("uses", Double, 0.0),
    _required("recalled", Double, 0.0),
    _archive_index("position"),
    _archive_index("revision"),
    Index("records_hideable", "owner", sqlite_where=HIDEABLE, postgresql_where=HIDEABLE),
)

# The text of archived records, until it has moved to LanceDB.
inbox = Table(
    "archive_inbox",
    tables,
    _key("owner"),
    _key("id"),
    _required("queued_at", Double),
    _required("text", Text),
    Column("vectors", LargeBinary),  # null until embedded
)

# Each link is stored in both directions.
links = Table("record_links", tables, _key("owner"), _key("id"), _key("other_id"))

# One row for each conversation. Writers lock the agent's row of `owners` first.
conversations = Table(
    "conversation_states",
    tables,
    _key("owner"),
    _key("id"),
    _required("updated_at", Double),
    _required("length", BigInteger, 0),  # the last message's position; they count from 1
    _required("turn", BigInteger, 0),  # the last user message's position
    _required("awaiting", Text, "{}"),  # the tool calls that have no result yet
    _required("revision", BigInteger, 0),  # moves whenever a request or a purge changes the columns below
    _required("asked", BigInteger, 0),  # the length at the last request
    _required("start", BigInteger, 1),  # earlier messages are pruned
    _required("options", Text, "{}"),  # the host's system prompt and tools
    Column("binding", Text),  # the frame that the next reply answers, if that is certain
    # These three hold copies of other text. With no frame, the next request builds one.
    Column("frame", Text),
    Column("seen", Text),  # each block as the model last saw it
    Column("summary", Text),
    Column("reflected", BigInteger),  # reserved: the last message that an LLM has read for facts
)

# The log: every message as it was given. Pruning never touches it.
messages = Table(
    "messages",
    tables,
    _key("owner"),
    _key("conversation"),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    _required("turn", BigInteger),  # the position of the user message that opened its turn, or 0
    _required("at", Double),
    _required("role", Text),
    _required("body", Text),
    Column("passage", Text),  # the id of its text in the archive
    Column("memory_calls", Text),  # ids of its calls to memory tools, or of their results: these copy stored text
    Column("binding", Text),  # the frame that its thinking is bound to
)

# Retrieved knowledge and changes to blocks, shown beside a message until the next pruning.
inserts = Table(
    "inserts",
    tables,
    _key("owner"),
    _key("conversation"),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    _required("position", BigInteger),
    _required("inside", Boolean),  # that message, or else after it
    _required("source", Text),
    _required("text", Text),
    _required("passages", Text),
)

prunings = Table(
    "prunings",
    tables,
    _key("owner"),
    _key("conversation"),
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    _required("at", Double),
    _required("first", BigInteger),  # the position of the first message to leave
    _required("messages", BigInteger),
    _required("strategy", Text),
    _required("reason", Text),
)
