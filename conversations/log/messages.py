"""The `messages` table: every message as it was given. Only a purge changes one."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from memshelf.base.store.schema import messages
from memshelf.base.store.statements import Reader, pages
from memshelf.conversations.log.message import Json

_PAGE = 500  # a message may be large


class StoredMessage(NamedTuple):
    conversation: str
    position: int
    turn: int  # the position of the user message that opened its turn, or 0
    at: float
    role: str
    body: str  # JSON
    passage: str | None  # the id of its text in the archive
    memory_calls: str | None  # JSON: the ids of the calls to memory tools that it makes or answers
    binding: str | None  # for a reply, the id of the frame that it answered

    @property
    def memory_call_ids(self) -> list[str]:
        ids: list[str] = json.loads(self.memory_calls) if self.memory_calls else []
        return ids


_column = messages.c
_ROWS = select(*(_column[name] for name in StoredMessage._fields))
_THIS = (
    _column.owner == bindparam("in_owner"),
    _column.conversation == bindparam("in_conversation"),
    _column.position == bindparam("at_position"),
)
_ONE, _CHANGE, _ADD = _ROWS.where(*_THIS), update(messages).where(*_THIS), insert(messages)


def add(connection: Connection, owner: str, rows: Sequence[StoredMessage]) -> None:
    connection.execute(_ADD, [{"owner": owner, **row._asdict()} for row in rows])


def read_one(connection: Connection, owner: str, id: str, position: int) -> StoredMessage | None:
    row = connection.execute(_ONE, _key(owner, id, position)).first()
    return None if row is None else StoredMessage._make(row)


def read_range(
    reader: Reader, owner: str, id: str, first: int, last: int, *, backwards: bool = False
) -> Iterator[StoredMessage]:
    """Both ends are included. Pages are read as they are needed, so stopping early is cheap."""
    query = _ROWS.where(_column.owner == owner, _column.conversation == id, _column.position.between(first, last))
    found = pages(reader, query, [_column.position], size=_PAGE, descending=backwards)
    return map(StoredMessage._make, chain.from_iterable(found))


def read_all(connection: Connection, owner: str) -> Iterator[StoredMessage]:
    """The messages of all the owner's conversations."""
    found = pages(connection, _ROWS.where(_column.owner == owner), [_column.conversation, _column.position], size=_PAGE)
    return map(StoredMessage._make, chain.from_iterable(found))


def count(connection: Connection, owners: Collection[str], id: str | None) -> int:
    query = select(func.count()).where(_column.owner.in_(owners))
    return connection.scalar(query if id is None else query.where(_column.conversation == id)) or 0


def overwrite(connection: Connection, owner: str, row: StoredMessage) -> None:
    changes = {"body": row.body, "passage": row.passage, "memory_calls": row.memory_calls}
    connection.execute(_CHANGE, _key(owner, row.conversation, row.position) | changes)


def delete_of(connection: Connection, owner: str, id: str) -> int:
    return connection.execute(delete(messages).where(_column.owner == owner, _column.conversation == id)).rowcount


def _key(owner: str, id: str, position: int) -> Json:
    return {"in_owner": owner, "in_conversation": id, "at_position": position}
