"""The `rethink` action: a block is condensed by the agent's own text, by the rethinker, or without a model."""

import time

from memshelf.base.llm import ask_llm
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.room import Room
from memshelf.language.condensing import rethink_prompt, usable_answer
from memshelf.language.entries import split_entries
from memshelf.language.exact_values import missing_values
from memshelf.language.repeats import redundant

_TRIES = 2
_VALUES_NAMED = 10


def rethink(draft: Draft, label: str, room: Room, reason: str) -> None:
    """Condense through the rethinker, or else without a model. What was just written is left as it is."""
    block = draft.blocks[label]
    kept = [entry for entry in block.entries if entry.pinned or entry.id in draft.fresh]
    kept_ids = {entry.id for entry in kept}
    text = "\n".join(entry.text for entry in block.entries if entry.id not in kept_ids)
    target = max(min(room.characters - (len(block.value) - len(text)), len(text) * 3 // 4), len(text) // 4)
    if answer := _rethought(draft, block, text, target):
        fresh = set(draft.fresh)
        replace_text(draft, label, "\n".join([answer, *(entry.text for entry in kept if not entry.pinned)]), reason)
        draft.fresh = fresh
        return
    spare = [block.entries[index] for index in redundant([entry.text for entry in block.entries])]
    draft.move(label, [entry for entry in spare if entry.id not in kept_ids], "rethink", reason)


def replace_text(draft: Draft, label: str, text: str, reason: str) -> None:
    """Give the block new text. Pinned entries stay, and whatever else is dropped is archived."""
    block = draft.blocks[label]
    texts = split_entries(text, [entry.text for entry in block.entries])
    given = {each.rstrip() for each in texts}
    pinned = [entry.text for entry in block.entries if entry.pinned and entry.text.rstrip() not in given]
    if pinned:
        texts = [*pinned, *(each for each in texts if each.strip())]
        draft.notes.append("Pinned entries were kept.")
    draft.write(label, texts, action=Action("rethink", label, reason))
    if values := missing_values(block.value, "\n".join(texts)):
        more = f" and {len(values) - _VALUES_NAMED} more" if len(values) > _VALUES_NAMED else ""
        draft.notes.append(f"No longer in {label}, but in the archive: {', '.join(values[:_VALUES_NAMED])}{more}.")


def _rethought(draft: Draft, block: Block, text: str, target: int) -> str | None:
    """The rethinker's shorter version of `text`, if it gives a usable one."""
    rethinker = draft.answers.rethinker
    if rethinker is None or not text.strip():
        return None

    def ask() -> str | None:
        prompt = rethink_prompt(block.label, block.settings.description, text, target)
        deadline = time.monotonic() + draft.definitions.rethink_timeout
        for _ in range(_TRIES):
            if answer := usable_answer(text, ask_llm(rethinker, prompt, deadline - time.monotonic()), prompt):
                return answer
        return None

    return draft.answers.get(("rethink", block.label), text, ask)
