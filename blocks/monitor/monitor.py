"""The monitor: makes a draft fit. It touches no store, so a dry run is the same code with nothing saved."""

from collections.abc import Iterable

from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.budget import fit_budget
from memshelf.blocks.monitor.overflow import fit_block
from memshelf.blocks.monitor.rotate import apply_rules


def settle(draft: Draft, labels: Iterable[str]) -> None:
    """Apply the rules and limits of these blocks, and then the budget of all."""
    waiting = list(labels)
    for label in waiting:
        done = len(draft.actions)
        apply_rules(draft, label)
        fit_block(draft, label)
        waiting += [action.to for action in draft.actions[done:] if action.to]
    fit_budget(draft)
