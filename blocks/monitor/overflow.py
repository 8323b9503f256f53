"""Keeps one block within its own limit, by the actions that its settings name."""

from memshelf.base.errors import DoesNotFitError
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.archive import archive, archive_oversized
from memshelf.blocks.monitor.rethink import rethink
from memshelf.blocks.monitor.room import Room, room_of
from memshelf.blocks.monitor.rotate import rotate_oldest
from memshelf.blocks.monitor.split import split
from memshelf.blocks.monitor.trim import trim_to_fit

_COMFORTABLE = 0.75  # of the threshold
_SHRINKING = {"rethink": rethink, "rotate": rotate_oldest, "archive": archive}


def fit_block(draft: Draft, label: str) -> None:
    block = draft.blocks[label]
    settings, room = block.settings, room_of(draft, block)
    if settings.kind == "state":
        trim_to_fit(draft, label)
        return
    threshold = room.scaled(settings.threshold_share) if settings.managed and label in draft.grown else room
    if threshold.holds(draft, block.value):
        return
    if not settings.rejects and not settings.read_only:
        archive_oversized(draft, label, room)
        if settings.managed and not threshold.holds(draft, draft.blocks[label].value):
            comfortable = room.scaled(settings.threshold_share * _COMFORTABLE)
            run_actions(draft, label, comfortable, "over its threshold", may_split=True)
        archive(draft, label, room, "over its limit", fresh_too=True)
    if not room.holds(draft, draft.blocks[label].value):
        raise DoesNotFitError(_why_too_big(draft, draft.blocks[label], room))


def run_actions(draft: Draft, label: str, room: Room, reason: str, *, may_split: bool) -> None:
    for action in (*draft.blocks[label].settings.overflow, "archive"):
        if room.holds(draft, draft.blocks[label].value):
            return
        if action in _SHRINKING:
            _SHRINKING[action](draft, label, room, reason)
        elif action == "split" and may_split:
            split(draft, label, reason)


def _why_too_big(draft: Draft, block: Block, room: Room) -> str:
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
