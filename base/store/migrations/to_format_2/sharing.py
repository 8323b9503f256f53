"""Fills `shares`, and finds a keeper for each shared block that no agent has any more."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from sqlalchemy import Connection, func, insert, select, update

from memshelf.base.store.migrations.format_1 import history
from memshelf.base.store.migrations.to_format_2.old_rows import SHARED
from memshelf.base.store.migrations.to_format_2.tables import owners, shares


@dataclass
class Holder:
    """An agent or a shared block: what owns texts."""

    name: str
    jobs: list[str] = field(default_factory=list)  # their blocks hold the agent's texts
    shared: list[str] = field(default_factory=list)  # in the agent's definitions
    read_only: set[str] = field(default_factory=set)  # among those
    is_kept: bool = False  # a shared block that no agent defines any more

    @property
    def is_shared(self) -> bool:
        return self.name.startswith(SHARED)

    @property
    def block_owners(self) -> list[str]:
        return [self.name, *self.jobs]

    def may_write(self, owner: str) -> bool:
        return owner == self.name or (owner in self.shared and owner not in self.read_only)


def read_holders(connection: Connection) -> list[Holder]:
    """The shared ones first, since an agent's entries may refer to their records."""
    names, jobs = [], defaultdict(list)
    for name, agent in sorted(connection.execute(select(owners.c.name, owners.c.agent))):
        if name.startswith("job:"):
            jobs[f"agent:{agent}"].append(name)
        else:
            names.append(name)
    return sorted((Holder(name, jobs[name]) for name in names), key=lambda holder: not holder.is_shared)


def note_definitions(connection: Connection, holder: Holder) -> None:
    definitions = connection.scalar(select(owners.c.definitions).filter_by(name=holder.name))
    for label, settings in json.loads(definitions or "{}").get("blocks", {}).items():
        if settings.get("shared"):
            holder.shared.append(SHARED + label)
            if settings.get("read_only"):
                holder.read_only.add(SHARED + label)


def add_shares(connection: Connection, holders: list[Holder]) -> None:
    is_active = {(holder.name, shared): True for holder in holders for shared in holder.shared}
    in_use, existing = {shared for _, shared in is_active}, {holder.name for holder in holders}
    for holder in filter(lambda holder: holder.is_shared, holders):
        writers = select(history.c.agent).filter_by(scope=holder.name).group_by(history.c.agent)
        latest_first = connection.scalars(writers.order_by(func.max(history.c.revision).desc()))
        agents = [agent for agent in latest_first if f"agent:{agent}" in existing]
        for agent in agents:
            is_active.setdefault((f"agent:{agent}", holder.name), False)
        if agents and holder.name not in in_use:
            holder.is_kept = True
            connection.execute(update(owners).filter_by(name=holder.name).values(agent=agents[0]))
    if rows := [{"owner": owner, "shared": shared, "active": active} for (owner, shared), active in is_active.items()]:
        connection.execute(insert(shares), rows)
