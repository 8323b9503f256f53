"""Keeps a shared block within the budget of every agent that has it."""

from dataclasses import replace

from sqlalchemy import Connection, func, select

from memshelf.base.errors import DoesNotFitError
from memshelf.base.store.schema import scopes
from memshelf.blocks.engine.snapshot import Snapshot, View, blank_snapshot, refresh, stored_definitions
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.monitor import settle


def fit_other_agents(connection: Connection, before: Snapshot, draft: Draft) -> None:
    """Shrink the shared blocks that this write grew until they fit beside each other agent's own."""
    growth = {
        label: block.rendered_bytes - (old.rendered_bytes if old else 0)
        for label, block in draft.blocks.items()
        if block.settings.shared and block is not (old := before.blocks.get(label))
    }
    if not growth:
        return
    for other in _agents_near_budget(connection, before, draft, sum(map(abs, growth.values()))):
        for label in growth:
            if label in other.blocks and other.blocks[label].settings.shared:
                _fit(draft, label, other)


def _agents_near_budget(connection: Connection, before: Snapshot, draft: Draft, growth: int) -> list[Snapshot]:
    query = select(scopes.c.name, scopes.c.agent).where(scopes.c.budget.is_not(None), scopes.c.name != before.view.own)
    if draft.meter.is_ours:  # bytes bound tokens, which rules most agents out without reading their blocks
        all_shared = select(func.coalesce(func.sum(scopes.c.size), 0)).where(scopes.c.agent.is_(None))
        query = query.where(scopes.c.budget - scopes.c.size < all_shared.scalar_subquery() + growth)
    return [
        refresh(connection, blank_snapshot(View(agent, "", definitions)))
        for scope, agent in connection.execute(query).all()
        if (definitions := stored_definitions(connection, scope))
    ]


def _fit(draft: Draft, label: str, other: Snapshot) -> None:
    # An agent that was over its budget already will mend that itself, on its next read.
    budget = max(other.view.definitions.token_budget, draft.meter.total(other.blocks.values()))
    while True:
        block = draft.blocks[label]
        theirs = other.blocks | {label: replace(block, settings=other.blocks[label].settings)}
        excess = draft.meter.excess(theirs.values(), budget)
        if not excess:
            other.blocks.update(theirs)
            return
        draft.token_caps[label] = max(draft.meter.count(block.value) - excess, 0)
        try:
            settle(draft, [label])
        except DoesNotFitError as error:
            raise DoesNotFitError(f"{label} is shared, and must fit another agent's budget too. {error}") from None
        if draft.blocks[label] is block:
            raise DoesNotFitError(f"{label} is shared, and does not fit another agent's budget. Leave it parked.")
