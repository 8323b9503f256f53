"""The `owners` and `shares` tables: each owner's counters and lock, and which agents have a shared one."""

import secrets
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, select, update

from memshelf.base.store.access import agent_owner, is_shared, name_of, shared_owner
from memshelf.base.store.schema import owners, shares
from memshelf.base.store.statements import Prepared, upsert

_THIS = owners.c.name == bindparam("owner")
_UPDATE = Prepared(update(owners).where(_THIS))
_ADVANCED = owners.c.archive_revision + bindparam("steps")
_ADVANCE = Prepared(update(owners).where(_THIS).values(archive_revision=_ADVANCED).returning(owners.c.archive_revision))
_DEFINITIONS = select(owners.c.definitions).where(_THIS)
_OF_AGENT = select(owners.c.name).where(owners.c.agent == bindparam("agent")).order_by(owners.c.name)
_KEPT = _OF_AGENT.where(owners.c.name.startswith(shared_owner("")))


class Version(NamedTuple):
    """What a process compares to tell whether its cached copy of an owner's data still holds."""

    epoch: str
    generation: int  # of the store's file, which a restored backup replaces
    revision: int
    archive_revision: int
    agent: str | None

    def continues(self, earlier: "Version") -> bool:
        """Whether a copy made at the earlier version can be brought up to date, or must be dropped."""
        return (self.epoch, self.generation) == (earlier.epoch, earlier.generation)


def new_epoch() -> str:
    return secrets.token_hex(8)


def create_owner(connection: Connection, owner: str, agent: str) -> None:
    """Add the owner's row, unless it is there."""
    row = {"name": owner, "agent": None if is_shared(owner) else agent, "epoch": new_epoch()}
    connection.execute(upsert(connection, owners).on_conflict_do_nothing(), row)


def read_versions(connection: Connection, names: Sequence[str], *, lock: bool = False) -> dict[str, Version]:
    """Of those owners that exist. With `lock`, no other transaction can write their data until this one ends."""
    rows = connection.execute(_versions_query(len(names), lock), {f"n{i}": name for i, name in enumerate(names)})
    generation = connection.info["generation"]
    return {row[0]: Version._make((row[1], generation, *row[2:])) for row in rows}


def lock_owners(connection: Connection, names: Collection[str] | None) -> None:
    """Lock these owners, or all of them. SQLite has one writer at a time, so there this is done already."""
    if connection.dialect.name != "sqlite":
        query = select(owners.c.name).order_by(owners.c.name.desc()).with_for_update()
        connection.execute(query if names is None else query.where(owners.c.name.in_(names))).close()


@lru_cache(maxsize=64)
def _versions_query(count: int, lock: bool) -> Select[str, str, int, int, str]:
    column = owners.c
    query = select(column.name, column.epoch, column.revision, column.archive_revision, column.agent)
    query = query.where(column.name.in_([bindparam(f"n{i}") for i in range(count)]))
    # Every writer takes its locks in this order, so none can deadlock.
    return query.order_by(column.name.desc()).with_for_update() if lock else query


def update_owner(connection: Connection, owner: str, **columns: object) -> None:
    _UPDATE.run(connection, {"owner": owner, **columns})


def renew_epochs(connection: Connection, names: Collection[str] | None) -> None:
    """Make every process drop what it has cached of these owners, or of all."""
    renew = update(owners).values(epoch=new_epoch())
    connection.execute(renew if names is None else renew.where(owners.c.name.in_(names)))


def take_archive_revisions(connection: Connection, owner: str, count: int) -> int:
    """Lock the owner, take that many of its archive revisions, and return the first."""
    last: int | None = _ADVANCE.run(connection, {"owner": owner, "steps": count}).scalar()
    if last is None:  # the agent was purged while this process had it open, and starts afresh
        create_owner(connection, owner, name_of(owner))
        return take_archive_revisions(connection, owner, count)
    return last - count + 1


def read_epochs(connection: Connection) -> dict[str, str]:
    """Of every owner in the store."""
    return {row.name: row.epoch for row in connection.execute(select(owners.c.name, owners.c.epoch))}


def read_definitions(connection: Connection, agent: str) -> str | None:
    """The JSON of the definitions that the agent was last opened with."""
    text: str | None = connection.scalar(_DEFINITIONS, {"owner": agent_owner(agent)})
    return text


def list_agents(connection: Connection, definitions: str | None = None) -> list[str]:
    """All of them, or those with these definitions."""
    which = owners.c.definitions.is_not(None) if definitions is None else owners.c.definitions == definitions
    return sorted(connection.scalars(select(owners.c.agent).where(which)))


def owners_of(connection: Connection, agent: str) -> list[str]:
    """What is the agent's alone: itself, its jobs, and the shared blocks that it keeps."""
    return list(connection.scalars(_OF_AGENT, {"agent": agent}))


def kept_by(connection: Connection, agent: str) -> tuple[str, ...]:
    return tuple(connection.scalars(_KEPT, {"agent": agent}))


def busy_owners(connection: Connection, revisions: int) -> list[str]:
    """Those whose archive has had more than so many changes."""
    return list(connection.scalars(select(owners.c.name).where(owners.c.archive_revision > revisions)))


def set_shares(connection: Connection, agent: str, shared: Collection[str]) -> list[str]:
    """Record the shared owners that the agent now has. Returns those that it was the last to leave.

    It keeps those, so that their text can still be reached and purged, until some agent defines them again.
    """
    own = agent_owner(agent)
    had = set(connection.scalars(select(shares.c.shared).filter_by(owner=own, active=True)))
    for name in had.symmetric_difference(shared):
        row = upsert(connection, shares).values(owner=own, shared=name, active=name in shared)
        connection.execute(
            row.on_conflict_do_update(index_elements=["owner", "shared"], set_={"active": name in shared})
        )
    kept = [name for name in sorted(had.difference(shared)) if not _is_in_use(connection, name)]
    for name in [*kept, *set(shared).difference(had)]:
        update_owner(connection, name, agent=agent if name in kept else None)
    return kept


def _is_in_use(connection: Connection, shared: str) -> bool:
    return connection.scalar(select(shares.c.owner).filter_by(shared=shared, active=True).limit(1)) is not None


def shares_of(connection: Connection, agent: str) -> list[str]:
    """The shared owners that the agent has, or ever had."""
    return list(connection.scalars(select(shares.c.shared).filter_by(owner=agent_owner(agent))))


def sharers_of(connection: Connection, shared: Collection[str]) -> list[str]:
    """The agents that have one of these shared owners, or ever had."""
    names = connection.scalars(select(shares.c.owner).where(shares.c.shared.in_(shared)).distinct())
    return [name_of(name) for name in names]


def sharers_near_budget(connection: Connection, shared: Collection[str], growth: int | None) -> list[str]:
    """The agents that have one of these, and whose budget may not hold `growth` more bytes. With None, all of them."""
    query = select(owners.c.agent).join(shares, shares.c.owner == owners.c.name).distinct()
    query = query.where(shares.c.shared.in_(shared), shares.c.active)
    if growth is not None:
        its_shares, their_owners = shares.alias(), owners.alias()
        shared_size = select(func.sum(their_owners.c.size)).where(
            its_shares.c.owner == owners.c.name, its_shares.c.active, their_owners.c.name == its_shares.c.shared
        )
        query = query.where(owners.c.budget - owners.c.size < shared_size.scalar_subquery() + growth)
    return list(connection.scalars(query))
