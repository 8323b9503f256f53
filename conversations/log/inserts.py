"""The `inserts` table: the notes that a conversation's requests have shown since its last pruning."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, insert, select

from memshelf.base.store.schema import inserts
from memshelf.conversations.log.state import Note

_THEIRS = (inserts.c.owner == bindparam("owner")) & (inserts.c.conversation == bindparam("id"))
_READ = select(*(inserts.c[name] for name in Note._fields)).where(_THEIRS).order_by(inserts.c.number)
_ADD, _DELETE = insert(inserts), delete(inserts).where(_THEIRS)


def read(connection: Connection, owner: str, id: str) -> list[Note]:
    return [Note._make(row) for row in connection.execute(_READ, {"owner": owner, "id": id})]


def add(connection: Connection, owner: str, id: str, notes: Sequence[Note], first_number: int) -> None:
    numbered = enumerate(notes, first_number)
    if rows := [{"owner": owner, "conversation": id, "number": number, **note._asdict()} for number, note in numbered]:
        connection.execute(_ADD, rows)


def delete_of(connection: Connection, owner: str, id: str) -> None:
    connection.execute(_DELETE, {"owner": owner, "id": id})
