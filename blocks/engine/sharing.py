"""Keeps a shared block within the budget of every agent that has it."""

from dataclasses import replace

from memshelf.base.errors import DoesNotFitError
from memshelf.base.store.owners import sharers_near_budget
from memshelf.base.store.statements import Transaction
from memshelf.blocks.engine.saving import changed_blocks
from memshelf.blocks.engine.snapshot import Snapshot, blank_snapshot, refresh, stored_view
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.monitor import settle


def fit_other_agents(connection: Transaction, before: Snapshot, draft: Draft) -> None:
    """Shrink the shared blocks that this write changed until they fit beside each other agent's own."""
    changed = [block for block in changed_blocks(before, draft) if block.settings.shared]
    if not changed:
        return
    old_sizes = {label: block.rendered_bytes for label, block in before.blocks.items() if block.settings.shared}
    growth = sum(abs(block.rendered_bytes - old_sizes.get(block.label, 0)) for block in changed)
    # With our own counter bytes bound tokens, which rules most agents out without reading their blocks.
    near = sharers_near_budget(connection, [block.owner for block in changed], growth if draft.meter.is_ours else None)
    for agent in near:
        if agent != before.view.agent and (view := stored_view(connection, agent)):
            other = refresh(connection, blank_snapshot(view))
            for block in changed:
                if block.owner in view.shared and block.label in other.blocks:
                    _fit(draft, block.label, other)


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
