"""Gives a block another label. Its entries keep their ids and facts, so undo can take them back."""

from memshelf.base.errors import InputError
from memshelf.base.text import check_name
from memshelf.blocks.api import edits
from memshelf.blocks.model.draft import Action, Draft


def rename(draft: Draft, label: str, new_label: str) -> None:
    block = draft.claim(label)
    new_label = check_name(new_label, "The new label").strip()
    if new_label == block.label:
        raise InputError(f"{block.label} has that label already.")
    # The old block goes first, so that it counts against neither the label nor the number of blocks.
    draft.update(block.label, entries=(), status="deleted", edited=True)
    renamed = edits.create(draft, new_label, block.settings.model_copy(update={"value": "", "pinned": ()}))
    for each in (block, renamed):
        if each.settings.shared or each.settings.kind != "text" or renamed.label == block.label:
            raise InputError(f"The definitions give the label {each.label} its role, so it cannot change hands.")
    draft.update(renamed.label, entries=block.entries, status=block.status)
    draft.actions.append(Action("move", block.label, "renamed", block.entries, renamed.label))
