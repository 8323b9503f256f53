"""Applies definitions to the stored blocks. The file owns the settings, and the store owns the text."""

import hashlib
import json
from collections.abc import Collection

from memshelf.archival.storage.record import StoredRecord
from memshelf.blocks.definitions.settings import BlockSettings, Definitions
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block, next_order
from memshelf.blocks.model.draft import Draft
from memshelf.language.entries import split_entries

Carried = dict[str, list[StoredRecord]]  # by label: the entries of shared blocks that have been made private


def release(draft: Draft, wanted: Definitions, kept: Collection[str]) -> Carried:
    """Under the old definitions, see to the text of each block that the wanted ones will no longer show.

    `kept` are the shared owners that this agent is the last to leave.
    """
    carried = {}
    for label, block in list(draft.blocks.items()):
        old, new = block.settings, wanted.blocks.get(label)
        if block.owner in kept:
            if new and new.kind != "state" and draft.view.access.may_write(block.owner):
                carried[label] = _take_private(draft, label)
            draft.copy_to_archive(label)
        elif new and not old.shared and (new.shared or (new.kind == "state") != (old.kind == "state")):
            draft.move(label, block.entries, "archive", "the block changed its kind")
    return carried


def _take_private(draft: Draft, label: str) -> list[StoredRecord]:
    """What the shared archive has stays shared, and the private block only shows it."""
    entries = [entry for entry in draft.blocks[label].entries if not entry.seeded]
    draft.change_all((entry, {"owner": draft.view.own}) for entry in entries if not entry.archived)
    entries = [entry for entry in draft.blocks[label].entries if not entry.seeded]
    draft.place(label, [entry for entry in draft.blocks[label].entries if entry.seeded])
    return entries


def adopt(draft: Draft, previous: Definitions | None, carried: Carried) -> None:
    before = previous.blocks if previous else {}
    for label, settings in draft.definitions.blocks.items():
        _adopt_block(draft, label, settings, before.get(label))
    for label, entries in carried.items():
        held = {entry.id for block in draft.blocks.values() for entry in block.entries}
        draft.update(label, status="parked" if draft.blocks[label].settings.parked else "open")
        draft.append(label, [entry for entry in entries if entry.id not in held])
    for label in before:
        if label not in draft.definitions.blocks and label in draft.blocks and draft.blocks[label].status == "open":
            draft.update(label, status="parked")
            draft.actions.append(Action("park", label, "no longer in the definitions"))
    draft.fresh.clear()  # only what a caller has just written is spared by the monitor


def seed_of(settings: BlockSettings) -> str:
    """A digest of the block's text in the definitions. Empty if they give none."""
    if not settings.value and not settings.pinned:
        return ""
    return hashlib.sha256(json.dumps([settings.value, settings.pinned]).encode()).hexdigest()[:16]


def _adopt_block(draft: Draft, label: str, settings: BlockSettings, previous: BlockSettings | None) -> None:
    block = draft.blocks.get(label)
    status = "parked" if settings.parked else "open"
    if block is None or (block.status == "deleted" and (previous is None or settings.read_only)):
        owner, order = draft.view.block_owner(label), next_order(draft.blocks.values())
        draft.blocks[label] = Block(label, owner, settings, order=order, used_at=draft.now)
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
        _apply_seed(draft, label, settings, seed)


def _apply_seed(draft: Draft, label: str, settings: BlockSettings, seed: str) -> None:
    pinned = [part for text in settings.pinned for part in split_entries(text.strip())]
    value = split_entries(settings.value)
    given = {part.rstrip() for part in value}
    texts = [*(part for part in pinned if part not in given), *value]
    given.update(pinned)
    written = [entry for entry in draft.blocks[label].entries if not entry.seeded and entry.text.rstrip() not in given]
    draft.move(label, written, "archive", "the definitions' text changed")
    draft.write(label, texts)
    entries, pins = draft.blocks[label].entries, set(pinned)
    draft.place(label, [entry._replace(pinned=entry.text.rstrip() in pins, seeded=True) for entry in entries])
    draft.update(label, seed=seed, edited=False)
