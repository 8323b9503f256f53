"""The `conversations` table: a row for each, with the end of its log and the state of its requests."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from memshelf.base.clock import to_datetime
from memshelf.base.store.schema import conversations, owners
from memshelf.base.store.statements import pages
from memshelf.conversations.log import inserts, prunings
from memshelf.conversations.log.message import Json
from memshelf.conversations.log.state import Frame, Options, Pruning, Seen, State

_PAGE = 200  # a row holds a system prompt and the blocks


class Listing(NamedTuple):
    id: str
    messages: int
    updated: datetime


class LogEnd(NamedTuple):
    """What is needed to add a message. The fields are those of `State`."""

    length: int
    turn: int
    awaiting: dict[str, str]
    binding: str | None


_column = conversations.c
_THIS = (_column.owner == bindparam("in_owner")) & (_column.id == bindparam("named"))
_LOCK = select(owners.c.name).where(owners.c.name == bindparam("owner")).with_for_update()
_END = select(_column.length, _column.turn, _column.awaiting, _column.binding).where(_THIS)
_ROW = select(conversations).where(_THIS)
_PROGRESS = select(_column.revision, _column.length).where(_THIS)
_SEEN = select(_column.seen).where(_THIS)
_ADD, _CHANGE = insert(conversations), update(conversations).where(_THIS)
_REVISE = _CHANGE.values(revision=_column.revision + 1)


def listing(connection: Connection, owner: str) -> list[Listing]:
    """Newest first."""
    query = select(_column.id, _column.length, _column.updated_at).where(_column.owner == owner)
    rows = connection.execute(query.order_by(_column.updated_at.desc(), _column.id))
    return [Listing(id, length, to_datetime(at)) for id, length, at in rows]


def lock_end(connection: Connection, owner: str, id: str, now: float) -> LogEnd:
    """Wait for other writers, and start the conversation if it is new."""
    connection.execute(_LOCK, {"owner": owner})
    if row := connection.execute(_END, _key(owner, id)).first():
        return LogEnd(row.length, row.turn, json.loads(row.awaiting), row.binding)
    connection.execute(_ADD, {"owner": owner, "id": id, "updated_at": now})
    return LogEnd(0, 0, {}, None)


def save_end(connection: Connection, owner: str, id: str, end: LogEnd, now: float) -> None:
    row = end._asdict() | {"awaiting": json.dumps(end.awaiting), "updated_at": now}
    connection.execute(_CHANGE, _key(owner, id) | row)


def read_state(connection: Connection, owner: str, id: str) -> State:
    """It reads two tables, so `connection` must see one commit throughout."""
    if (row := connection.execute(_ROW, _key(owner, id)).first()) is None:
        return State()
    return State(
        row.length,
        row.turn,
        json.loads(row.awaiting),
        row.revision,
        row.asked,
        row.start,
        Options(**json.loads(row.options)),
        row.binding,
        Frame.from_json(row.frame) if row.frame else None,
        Seen.from_json(row.seen),
        row.summary,
        inserts.read(connection, owner, id),
    )


def save_state(connection: Connection, owner: str, id: str, old: State, new: State, pruning: Pruning | None) -> bool:
    """False, with nothing saved, if `old` is stale: another request or a purge came first."""
    connection.execute(_LOCK, {"owner": owner})
    stored = connection.execute(_PROGRESS, _key(owner, id)).first()
    if stored is None or stored.revision != old.revision or stored.length < old.length:
        return False
    # If messages were added meanwhile, the next reply may not be an answer to this request.
    binding = new.binding if stored.length == new.asked else None
    row: Json = {"revision": old.revision + 1, "asked": new.asked, "start": new.start, "binding": binding}
    if new.options != old.options:
        row["options"] = json.dumps(new.options._asdict(), ensure_ascii=False)
    if new.seen != old.seen:
        row["seen"] = new.seen.to_json()
    stored_notes = len(old.notes)
    if new.frame and new.frame != old.frame:
        row |= {"frame": new.frame.to_json(), "summary": new.summary}
        inserts.delete_of(connection, owner, id)
        stored_notes = 0
    connection.execute(_CHANGE, _key(owner, id) | row)
    inserts.add(connection, owner, id, new.notes[stored_notes:], first_number=stored_notes)
    if pruning:
        prunings.add(connection, owner, id, row["revision"], pruning)
    return True


def read_seen(connection: Connection, owner: str, id: str) -> Seen:
    return Seen.from_json(connection.scalar(_SEEN, _key(owner, id)))


def save_seen(connection: Connection, owner: str, id: str, seen: Seen) -> None:
    """The caller has locked the owner."""
    connection.execute(_REVISE, _key(owner, id) | {"seen": seen.to_json()})


def each_of(connection: Connection, owner: str) -> Iterator[tuple[str, int, Json, Seen]]:
    """The id, the length, the stored options and what was seen, for each of the owner's conversations."""
    query = select(_column.id, _column.length, _column.options, _column.seen).where(_column.owner == owner)
    for page in pages(connection, query, [_column.id], size=_PAGE):
        yield from ((row.id, row.length, json.loads(row.options), Seen.from_json(row.seen)) for row in page)


def reset(connection: Connection, owner: str, id: str, options: Json, seen: Seen) -> None:
    """Drop the frame, the summary and the notes. The next request builds a new frame. The owner must be locked."""
    row = {"options": json.dumps(options, ensure_ascii=False), "seen": seen.to_json()}
    connection.execute(_REVISE, _key(owner, id) | row | dict.fromkeys(("frame", "summary", "binding")))
    inserts.delete_of(connection, owner, id)


def delete_one(connection: Connection, owner: str, id: str) -> None:
    connection.execute(delete(conversations).where(_THIS), _key(owner, id))


def _key(owner: str, id: str) -> Json:
    return {"in_owner": owner, "named": id}
