"""The `prunings` table: when each conversation's frame was rebuilt, and why."""

from sqlalchemy import Connection, bindparam, delete, insert, select

from memshelf.base.store.schema import prunings
from memshelf.conversations.log.state import Pruning

_THEIRS = (prunings.c.owner == bindparam("owner")) & (prunings.c.conversation == bindparam("id"))
_NEWEST = select(*(prunings.c[name] for name in Pruning._fields)).where(_THEIRS).order_by(prunings.c.revision.desc())
_ADD = insert(prunings)


def latest(connection: Connection, owner: str, id: str, most: int) -> list[Pruning]:
    """Newest first."""
    return [Pruning._make(row) for row in connection.execute(_NEWEST.limit(most), {"owner": owner, "id": id})]


def add(connection: Connection, owner: str, id: str, revision: int, pruning: Pruning) -> None:
    connection.execute(_ADD, {"owner": owner, "conversation": id, "revision": revision, **pruning._asdict()})


def delete_of(connection: Connection, owner: str, id: str) -> None:
    connection.execute(delete(prunings).where(_THEIRS), {"owner": owner, "id": id})
