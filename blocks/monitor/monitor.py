"""The monitor: makes a draft fit. It touches no store, so a dry run is the same code with nothing saved."""

from collections.abc import Iterable
from dataclasses import replace

from memshelf.base.errors import DoesNotFitError
from memshelf.base.text import excerpt
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Action, Draft
from memshelf.blocks.model.entries import Entry
from memshelf.blocks.monitor import actions
from memshelf.blocks.monitor.actions import Room, room_of
from memshelf.blocks.monitor.rotate import apply_rules, movable
from memshelf.blocks.monitor.trim import trim_to_fit

COMFORTABLE = 0.75  # of the threshold
_BUDGET_SLACK = 0.05  # freed beyond the need, so that the next write does not start all this again
_OVER_BUDGET = "over the token budget"
_BLOCKS_NAMED = 8


def settle(draft: Draft, labels: Iterable[str]) -> None:
    """Apply the rules and limits of these blocks, and then the budget of all."""
    waiting = list(labels)
    for label in waiting:
        done = len(draft.actions)
        apply_rules(draft, label)
        _fit_block(draft, label)
        waiting += [action.to for action in draft.actions[done:] if action.to]
    if _excess(draft):
        _fit_budget(draft)


def _fit_block(draft: Draft, label: str) -> None:
    block = draft.blocks[label]
    settings, room = block.settings, room_of(draft, block)
    if settings.kind == "state":
        trim_to_fit(draft, label)
        return
    threshold = room.scaled(settings.threshold_share) if settings.managed and label in draft.grown else room
    if threshold.holds(draft, block.value):
        return
    if not settings.rejects and not settings.read_only:
        for entry in _fresh(draft, block):
            if not room.holds(draft, _kept_with(block, entry)):
                _leave_pointer(draft, label, entry, room)
        too_long = [entry for entry in movable(draft.blocks[label]) if len(entry.text) > room.characters]
        draft.move(label, too_long, "archive", "too large to keep")  # as after a lowered limit
        if settings.managed and not threshold.holds(draft, draft.blocks[label].value):
            _run_actions(draft, label, room.scaled(settings.threshold_share * COMFORTABLE), "over its threshold")
        actions.archive(draft, label, room, "over its limit", fresh_too=True)
    if not room.holds(draft, draft.blocks[label].value):
        raise DoesNotFitError(_why_block_is_too_big(draft, draft.blocks[label], room))


def _run_actions(draft: Draft, label: str, room: Room, reason: str) -> None:
    for action in (*draft.blocks[label].settings.overflow, "archive"):
        if room.holds(draft, draft.blocks[label].value):
            return
        if action == "split" and reason != _OVER_BUDGET:  # a split frees no tokens
            actions.split(draft, label, reason)
        elif action == "rethink":
            actions.rethink(draft, label, room, reason)
        elif action == "rotate":
            actions.rotate_oldest(draft, label, room, reason)
        elif action == "archive":
            actions.archive(draft, label, room, reason)


def _fresh(draft: Draft, block: Block) -> list[Entry]:
    """The entries just written that may leave. An edit can grow the definitions' text past its block, too."""
    is_edit = block.label in draft.targets
    return [
        entry
        for entry in block.entries
        if entry.id in draft.fresh and not entry.pinned and (is_edit or entry.id not in block.fixed)
    ]


def _kept_with(block: Block, entry: Entry) -> str:
    """The least that the block can be cut to while it keeps this entry."""
    if not block.fixed:
        return entry.text
    return "\n".join(other.text for other in block.entries if other is entry or other.id in block.fixed)


def _leave_pointer(draft: Draft, label: str, entry: Entry, room: Room) -> None:
    """Archive an entry that cannot fit, rather than empty the block for it in vain."""
    block = draft.blocks[label]
    width = min(room.characters // 2 - len(f"[archived {entry.id}: ]"), 60)
    text = f"[archived {entry.id}: {excerpt(entry.text, width)}]" if width > 10 else f"[archived {entry.id}]"
    pointer = draft.new_entry(text, archived=True, expires=entry.expires)
    pointed = draft.update(label, entries=tuple(pointer if other is entry else other for other in block.entries))
    if len(text) < len(entry.text) and room.holds(draft, _kept_with(pointed, pointer)):
        draft.fresh.add(pointer.id)
    else:
        draft.update(label, entries=tuple(other for other in block.entries if other is not entry))
    draft.archive(block, [entry], "archive", "too large to keep")


def _why_block_is_too_big(draft: Draft, block: Block, room: Room) -> str:
    if len(block.value) > room.characters:
        size = f"{len(block.value):,} characters, over its limit of {room.characters:,}"
    else:
        size = f"{draft.meter.count(block.value):,} tokens, over the {room.tokens:,} that it has room for"
    if block.settings.rejects:
        cause = "It rejects overflow"
    elif block.settings.read_only:
        cause = "It is read-only"
    else:
        cause = "Pinned entries and text from the definitions are never moved out"
    return f"{block.label} would hold {size}. {cause}: shorten the text, or raise the limit."


def _excess(draft: Draft) -> int:
    return draft.meter.excess(draft.blocks.values(), draft.definitions.token_budget)


def _fit_budget(draft: Draft) -> None:
    # Among blocks used at the same time, the later ones give way first.
    least_used = sorted(
        (block for block in reversed(draft.blocks.values()) if block.status == "open"),
        key=lambda block: (block.label in draft.targets, block.used_at),
    )
    labels = [block.label for block in least_used]
    _archive_hopeless_entries(draft)
    for label in labels:
        settings = draft.blocks[label].settings
        if (settings.managed or settings.kind == "working") and _may_shrink(draft, label):
            _run_actions(draft, label, _room_in_budget(draft, label, _BUDGET_SLACK), _OVER_BUDGET)
        if _excess(draft) and _may_park(draft, draft.blocks[label]):
            draft.update(label, status="parked")
            draft.actions.append(Action("park", label, _OVER_BUDGET))
        if not _excess(draft):
            return
    for fresh_too in (False, True):
        for label in labels:
            while _may_shrink(draft, label):
                before = draft.blocks[label]
                actions.archive(draft, label, _room_in_budget(draft, label), _OVER_BUDGET, fresh_too=fresh_too)
                if draft.blocks[label] is before:
                    break
    if _excess(draft):
        raise DoesNotFitError(_why_memory_is_too_big(draft))


def _archive_hopeless_entries(draft: Draft) -> None:
    """Move new entries that would pass the budget even if everything else gave way."""
    for label in sorted(draft.targets):
        block = draft.blocks[label]
        if not _may_shrink(draft, label) or not (fresh := _fresh(draft, block)):
            continue
        least = [_smallest(draft, other) for other in draft.blocks.values()]
        spare = draft.definitions.token_budget - draft.meter.total(least)
        for entry in fresh:
            if entry.id not in block.fixed and draft.meter.count(entry.text + "\n") > spare:
                _leave_pointer(draft, label, entry, room_of(draft, block))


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


def _room_in_budget(draft: Draft, label: str, slack: float = 0.0) -> Room:
    block = draft.blocks[label]
    relief = _excess(draft) + int(slack * draft.definitions.token_budget)
    return Room(block.settings.limit, max(draft.meter.count(block.value) - relief, 0))


def _why_memory_is_too_big(draft: Draft) -> str:
    largest = sorted(draft.blocks.values(), key=draft.meter.block, reverse=True)[:_BLOCKS_NAMED]
    named = ", ".join(f"{block.label} ({draft.meter.block(block):,})" for block in largest if block.rendered)
    return (
        f"Core memory would take {draft.meter.total(draft.blocks.values()):,} tokens, over its budget of "
        f"{draft.definitions.token_budget:,}, and nothing more may be moved. In the way: {named or 'the markup'}. "
        "Shorten, unpin or delete some of that, or raise context_window."
    )
