"""Keeps all the blocks together within the token budget. The least used give way first."""

from dataclasses import replace

from memshelf.base.errors import DoesNotFitError
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.archive import archive, archive_oversized
from memshelf.blocks.monitor.overflow import run_actions
from memshelf.blocks.monitor.room import Room

_SLACK = 0.05  # of the budget: freed beyond the need, so that the next write does not start all this again
_REASON = "over the token budget"
_BLOCKS_NAMED = 8


def fit_budget(draft: Draft) -> None:
    if not _excess(draft):
        return
    # Among blocks used at the same time, the later ones give way first.
    least_used = sorted(
        (block for block in reversed(draft.blocks.values()) if block.status == "open"),
        key=lambda block: (block.label in draft.targets, block.used_at),
    )
    labels = [block.label for block in least_used]
    for label in sorted(draft.targets):
        if _may_shrink(draft, label):  # or the other blocks would be emptied in vain for an entry that cannot fit
            archive_oversized(draft, label, _greatest_room(draft, label))
    for label in labels:
        settings = draft.blocks[label].settings
        if (settings.managed or settings.kind == "working") and _may_shrink(draft, label):
            run_actions(draft, label, _room_now(draft, label, _SLACK), _REASON, may_split=False)  # it frees no tokens
        if _excess(draft) and _may_park(draft, draft.blocks[label]):
            draft.update(label, status="parked")
            draft.actions.append(Action("park", label, _REASON))
        if not _excess(draft):
            return
    for fresh_too in (False, True):
        for label in labels:
            while _may_shrink(draft, label):
                before = draft.blocks[label]
                archive(draft, label, _room_now(draft, label), _REASON, fresh_too=fresh_too)
                if draft.blocks[label] is before:
                    break
    if _excess(draft):
        raise DoesNotFitError(_why_too_big(draft))


def _excess(draft: Draft) -> int:
    return draft.meter.excess(draft.blocks.values(), draft.definitions.token_budget)


def _room_now(draft: Draft, label: str, slack: float = 0.0) -> Room:
    """The room that the block has if no other gives way."""
    block = draft.blocks[label]
    relief = _excess(draft) + int(slack * draft.definitions.token_budget)
    return Room(block.settings.limit, max(draft.meter.count(block.value) - relief, 0))


def _greatest_room(draft: Draft, label: str) -> Room:
    """The room that the block would have if every other gave way."""
    least = [
        replace(each, entries=()) if each.label == label else _smallest(draft, each) for each in draft.blocks.values()
    ]
    line_end = 1
    return Room(
        draft.blocks[label].settings.limit, draft.definitions.token_budget - draft.meter.total(least) - line_end
    )


def _smallest(draft: Draft, block: Block) -> Block:
    if block.status != "open" or _may_park(draft, block):
        return replace(block, status="parked") if block.status == "open" else block
    if block.settings.rejects:
        return block
    return replace(block, entries=tuple(entry for entry in block.entries if entry.id in block.fixed))


def _may_shrink(draft: Draft, label: str) -> bool:
    block = draft.blocks[label]
    settings = block.settings
    is_guarded = settings.rejects or settings.read_only or settings.kind == "state"
    return block.status == "open" and not is_guarded and _excess(draft) > 0


def _may_park(draft: Draft, block: Block) -> bool:
    settings = block.settings
    # Parking a shared block would take it from every other agent's prompt.
    is_needed = block.label in draft.targets or settings.shared or settings.read_only or settings.kind == "state"
    return not is_needed and not block.fixed


def _why_too_big(draft: Draft) -> str:
    largest = sorted(draft.blocks.values(), key=draft.meter.block, reverse=True)[:_BLOCKS_NAMED]
    named = ", ".join(f"{block.label} ({draft.meter.block(block):,})" for block in largest if block.rendered)
    return (
        f"Core memory would take {draft.meter.total(draft.blocks.values()):,} tokens, over its budget of "
        f"{draft.definitions.token_budget:,}, and nothing more may be moved. In the way: {named or 'the markup'}. "
        "Shorten, unpin or delete some of that, or raise context_window."
    )
