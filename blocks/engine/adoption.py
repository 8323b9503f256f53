"""Applies definitions to the stored blocks. The file owns the settings, and the store owns the text."""

import hashlib
import json

from memshelf.blocks.definitions.settings import BlockSettings, Definitions
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Action, Draft
from memshelf.blocks.model.entries import split_entries
from memshelf.blocks.monitor.actions import next_order


def adopt(draft: Draft, previous: Definitions | None) -> None:
    before = previous.blocks if previous else {}
    for label, settings in draft.definitions.blocks.items():
        _adopt_block(draft, label, settings, before.get(label))
    for label in before:
        if label not in draft.definitions.blocks and label in draft.blocks and draft.blocks[label].status == "open":
            draft.update(label, status="parked")
            draft.actions.append(Action("park", label, "no longer in the definitions"))
    draft.fresh.clear()  # the file's text is not news, and gives way like any other


def seed_of(settings: BlockSettings) -> str:
    """A digest of the block's text in the definitions. Empty if they give none."""
    if not settings.value and not settings.pinned:
        return ""
    return hashlib.sha256(json.dumps([settings.value, settings.pinned]).encode()).hexdigest()[:16]


def _adopt_block(draft: Draft, label: str, settings: BlockSettings, previous: BlockSettings | None) -> None:
    block = draft.blocks.get(label)
    status = "parked" if settings.parked else "open"
    if block is None or (block.status == "deleted" and (previous is None or settings.read_only)):
        block = draft.blocks[label] = Block(label, settings, order=next_order(draft), used_at=draft.now)
        block = draft.update(label, status=status)
    elif settings == previous or block.status == "deleted":
        return
    else:
        is_back = previous is None and not settings.shared
        if is_back or (previous and previous.parked != settings.parked):
            draft.update(label, status=status)
        block = draft.update(label, settings=settings)
    draft.grown.add(label)

    seed = seed_of(settings)
    # Another agent may be the one that writes a shared block, or that defines its text.
    may_apply = bool(seed) and not block.edited if settings.shared else settings.read_only or not block.edited
    if seed != block.seed and may_apply:
        _apply_seed(draft, block, settings, seed)


def _apply_seed(draft: Draft, block: Block, settings: BlockSettings, seed: str) -> None:
    pinned = [part for text in settings.pinned for part in split_entries(text.strip())]
    given = {part.rstrip() for part in split_entries(settings.value)}
    text = "\n".join([*(part for part in pinned if part not in given), *filter(None, [settings.value])])
    dropped = draft.write(block.label, text, seeded=True)
    draft.archive(block, [entry for entry in dropped if not entry.seeded], "archive", "the definitions' text changed")
    entries = draft.blocks[block.label].entries
    entries = tuple(entry._replace(pinned=entry.text.rstrip() in pinned, seeded=True) for entry in entries)
    draft.update(block.label, entries=entries, seed=seed, edited=False)


def clear_repurposed(draft: Draft, wanted: Definitions) -> None:
    """Archive the text of blocks that are about to become shared, which would hide it, or to hold state."""
    for label, settings in wanted.blocks.items():
        block = draft.blocks.get(label)
        if block is None or block.settings.shared:
            continue
        if settings.shared or (settings.kind == "state") != (block.settings.kind == "state"):
            draft.move(label, block.entries, "archive", "the block changed its kind")
