"""The `inbox` table. Text joins it in the transaction that archives its record, and later moves to LanceDB."""

import sys
from collections.abc import Generator, Mapping, Sequence

from sqlalchemy import Connection, bindparam, delete, exists, func, insert, select, update

from memshelf.archival.storage.record import Key, StoredRecord
from memshelf.archival.storage.record_queries import COLUMNS, IN_INBOX, from_row
from memshelf.base.store.schema import inbox, records
from memshelf.base.store.statements import Prepared

_ROW = (inbox.c.owner == bindparam("of_owner")) & (inbox.c.id == bindparam("with_id"))
_ADD, _REMOVE = Prepared(insert(inbox)), delete(inbox).where(_ROW)
_UNEMBEDDED = (
    select(inbox.c.id, inbox.c.text)
    .where(inbox.c.owner == bindparam("owner"), inbox.c.id > bindparam("after"), inbox.c.vectors.is_(None))
    .order_by(inbox.c.id)
    .limit(bindparam("most"))
)
_SET_VECTORS = update(inbox).where(_ROW, inbox.c.vectors.is_(None))  # so it never waits for a row that is draining
# The "+ 0" keeps the planner from walking every record of the archive by its position.
_POSITION = records.c.position + 0


def add(connection: Connection, arriving: Sequence[StoredRecord], now: float) -> None:
    if rows := [{"owner": each.owner, "id": each.id, "queued_at": now, "text": each.text} for each in arriving]:
        _ADD.run(connection, *rows)


def remove(connection: Connection, keys: Sequence[Key]) -> None:
    connection.execute(_REMOVE, [{"of_owner": owner, "with_id": id} for owner, id in keys])


def remove_drained(connection: Connection, drained: Sequence[StoredRecord]) -> None:
    """Let go of texts that LanceDB has. One that has changed owner and come back meanwhile has a new position."""
    rows = [{"of_owner": each.owner, "with_id": each.id, "at_position": each.position} for each in drained]
    connection.execute(_REMOVE.where(exists().where(IN_INBOX, bindparam("at_position") == _POSITION)), rows)


def count_waiting(connection: Connection, most: int | None = None) -> int:
    """How many texts are in the inbox, counting no further than `most`."""
    return connection.scalar(select(func.count()).select_from(select(inbox.c.id).limit(most).subquery())) or 0


def oldest_position(connection: Connection, owner: str) -> int:
    """Of the owner's records whose text is waiting. With none, a position beyond all others."""
    oldest = select(func.min(_POSITION)).select_from(inbox.join(records, IN_INBOX)).where(inbox.c.owner == owner)
    return connection.scalar(oldest) or sys.maxsize


def owners_with_unembedded(connection: Connection) -> list[str]:
    return list(connection.scalars(select(inbox.c.owner).where(inbox.c.vectors.is_(None)).distinct()))


def unembedded(connection: Connection, owner: str, after: str, most: int) -> dict[str, str]:
    """The next texts that have no vectors, by id and in order of id."""
    rows = connection.execute(_UNEMBEDDED, {"owner": owner, "after": after, "most": most})
    return {row.id: row.text for row in rows}


def set_vectors(connection: Connection, owner: str, vectors: Mapping[str, bytes]) -> None:
    rows = [{"of_owner": owner, "with_id": id, "vectors": each} for id, each in vectors.items()]
    connection.execute(_SET_VECTORS, rows)


def clear_vectors(connection: Connection) -> None:
    connection.execute(update(inbox).values(vectors=None))


def oldest_first(
    connection: Connection, most: int, *, embedded: bool
) -> Generator[tuple[StoredRecord, bytes], None, None]:
    """Waiting records with their text and vectors, by owner and then by arrival, so that neighbours lie together."""
    query = select(*COLUMNS, inbox.c.text, inbox.c.vectors).select_from(records.join(inbox, IN_INBOX))
    query = query.where(inbox.c.vectors.is_not(None)) if embedded else query
    with connection.execute(query.order_by(inbox.c.owner, _POSITION).limit(most)) as rows:
        for row in rows:
            yield from_row(row, row[-2]), row[-1] or b""
