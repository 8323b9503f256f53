"""The working set: a block of `kind: working` that holds the part of the archive now in use."""

from typing import Any

from memshelf.archival.storage.inbox import NewPassage
from memshelf.archival.storage.record import Hit
from memshelf.base.clock import latest_expiry
from memshelf.base.errors import InputError
from memshelf.blocks.api.edits import set_facts
from memshelf.blocks.api.entries import locate, parked_passages
from memshelf.blocks.api.outcome import Outcome, describe
from memshelf.blocks.engine.core import Core, Write
from memshelf.blocks.engine.promotion import as_entry, uses_of
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.entries import as_one_entry
from memshelf.blocks.monitor.actions import room_of

RECALLED = 5


def remember(core: Core, passage: NewPassage) -> None:
    label = _working_label(core)

    def store(write: Write) -> None:
        draft = write.draft
        facts = {"importance": passage.importance, "expires": passage.expires, "used_at": draft.now}
        draft.leaving.append(passage)
        draft.fresh.add(passage.id)
        block = draft.claim(label)
        if found := locate(draft.blocks.values(), passage.id):
            facts["expires"] = latest_expiry(found[1].expires, passage.expires)
            set_facts(draft, found[0], [found[1]], tags=tuple(dict.fromkeys(found[1].tags + passage.tags)), **facts)
            return
        entry = draft.new_entry(as_one_entry(passage.text), id=passage.id, tags=passage.tags, archived=True, **facts)
        draft.append(block.label, [entry])

    core.change("remember", store)


def recall(core: Core, query: str, top_k: int = RECALLED, **filters: Any) -> tuple[list[Hit], Outcome]:
    """Search, and put the hits in the working set: best first, for as long as they fit together."""
    label = _working_label(core)
    hits = core.archive.search(query, top_k, also=parked_passages(core.read()), **filters)

    def bring(write: Write) -> None:
        draft = write.draft
        block = draft.claim(label)
        uses = uses_of(write.connection, write.view, [hit.id for hit in hits], draft.now)
        texts = [entry.text for entry in block.entries if entry.id in block.fixed]
        for hit in hits:
            entry = as_entry(draft, hit, uses.get(hit.id, 0.0))
            if hit.id not in uses or not _has_room(draft, block, [*texts, entry.text]):
                continue
            texts.append(entry.text)
            draft.fresh.add(hit.id)
            if not locate(draft.blocks.values(), hit.id):
                draft.append(label, [entry])

    return hits, describe(core.change("recall", bring), "Recalled.")


def _working_label(core: Core) -> str:
    for label, settings in core.view.definitions.blocks.items():
        if settings.kind == "working":
            return label
    raise InputError("There is no working set. Define a block with `kind: working`, or use the archive directly.")


def _has_room(draft: Draft, block: Block, texts: list[str]) -> bool:
    return room_of(draft, block).holds(draft, "\n".join(texts))
