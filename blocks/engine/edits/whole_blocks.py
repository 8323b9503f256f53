"""Creating, deleting and renaming a block."""

from memshelf.base import limits
from memshelf.base.errors import InputError
from memshelf.base.text import check_name
from memshelf.blocks.definitions.settings import BlockSettings
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block, next_order
from memshelf.blocks.model.draft import Draft
from memshelf.language.entries import split_entries


def create(draft: Draft, label: str, settings: BlockSettings) -> Block:
    live = [block for block in draft.blocks.values() if block.status != "deleted"]
    for block in live:
        if block.label.casefold() == label.casefold():
            raise InputError(f"The block {block.label!r} exists already. Write to it, or choose another label.")
    if len(live) >= limits.BLOCKS:
        raise InputError(f"There are {limits.BLOCKS:,} blocks, which is the most allowed. Delete one first.")
    label = next((known for known in draft.definitions.blocks if known.casefold() == label.casefold()), label)
    defined, order = draft.definitions.blocks.get(label), next_order(draft.blocks.values())
    draft.blocks[label] = Block(label, draft.view.block_owner(label), defined or settings, order=order, edited=True)
    block = draft.claim(label)
    draft.write(label, split_entries(settings.value))
    return block


def delete(draft: Draft, block: Block) -> None:
    if block.settings.shared:
        raise InputError(f"{block.label} is shared, and other agents rely on it. Archive its lines instead.")
    if any(entry.pinned for entry in block.entries):
        raise InputError(f"{block.label} holds pinned entries, which never move. Remove or unpin them first.")
    draft.place(block.label, (), Action("archive", block.label, "the block was deleted"))
    draft.update(block.label, status="deleted")


def rename(draft: Draft, label: str, new_label: str) -> None:
    """The entries move to a new block, so an undo of either takes them back."""
    block = draft.claim(label)
    new_label = check_name(new_label, "The new label").strip()
    if new_label == block.label:
        raise InputError(f"{block.label} has that label already.")
    # The old block goes first, so that it counts against neither the label nor the number of blocks.
    draft.update(block.label, status="deleted")
    renamed = create(draft, new_label, block.settings.model_copy(update={"value": "", "pinned": ()}))
    for each in (block, renamed):
        if each.settings.shared or each.settings.kind != "text" or renamed.label == block.label:
            raise InputError(f"The definitions give the label {each.label} its role, so it cannot change hands.")
    draft.update(renamed.label, status=block.status)
    draft.place(renamed.label, block.entries)
    moved = Action("move", block.label, "renamed", to=renamed.label)
    draft.place(block.label, (), moved)
    if not block.entries:
        draft.actions.append(moved)
