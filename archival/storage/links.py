"""The `links` table. Each link is stored in both directions."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, exists, select

from memshelf.base.store.schema import links, records, shares
from memshelf.base.store.statements import upsert

_HAS_ANY = select(links.c.id).where(links.c.owner == bindparam("owner")).limit(1)
_OF_RECORDS = select(links.c.id, links.c.other_id).where(
    links.c.owner == bindparam("owner"), links.c.id.in_(bindparam("ids", expanding=True))
)


def read_links(connection: Connection, owners: Sequence[str], ids: Sequence[str]) -> dict[str, list[str]]:
    """For each of the ids that has links, the ids that it is linked to."""
    linked: defaultdict[str, set[str]] = defaultdict(set)
    for owner in owners:
        if connection.scalar(_HAS_ANY, {"owner": owner}):  # most have none, and this is the quicker question
            for id, other_id in connection.execute(_OF_RECORDS, {"owner": owner, "ids": ids}):
                linked[id].add(other_id)
    return {id: sorted(others) for id, others in linked.items()}


def add_link(connection: Connection, owner: str, id: str, other_id: str) -> None:
    connection.execute(upsert(connection, links).on_conflict_do_nothing(), _both_ways(owner, id, other_id))


def delete_link(connection: Connection, owner: str, id: str, other_id: str) -> None:
    for row in _both_ways(owner, id, other_id):
        connection.execute(delete(links).filter_by(**row))


def delete_dangling_links(connection: Connection, owner: str) -> None:
    """Delete the owner's links to records that are gone. An agent's links may lead to shared records too."""
    reach = [owner, *connection.scalars(select(shares.c.shared).filter_by(owner=owner))]
    for end in links.c.id, links.c.other_id:
        is_there = exists().where(records.c.owner.in_(reach), records.c.id == end)
        connection.execute(delete(links).where(links.c.owner == owner, ~is_there))


def _both_ways(owner: str, id: str, other_id: str) -> list[dict[str, str]]:
    return [{"owner": owner, "id": id, "other_id": other_id}, {"owner": owner, "id": other_id, "other_id": id}]
