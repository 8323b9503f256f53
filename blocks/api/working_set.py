"""The working set: a block of `kind: working` that holds the part of the archive now in use."""

from typing import Any

from memshelf.archival.storage.record import ARRIVING, StoredRecord
from memshelf.archival.storage.record_queries import read_records
from memshelf.base.errors import InputError
from memshelf.blocks.api.outcome import Outcome, describe
from memshelf.blocks.api.search import OUT_OF_VIEW, search
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.engine.core import Core, Write
from memshelf.blocks.engine.promotion import as_entry
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.record import Record
from memshelf.blocks.monitor.room import room_of

RECALLED = 5


def remember(core: Core, passage: StoredRecord) -> None:
    def store(write: Write) -> None:
        draft = write.draft
        label = draft.claim(_working_label(draft.definitions)).label
        if known := read_records(write.connection, [passage.owner], [passage.id]):
            earlier = draft.latest(known[0])
            record = draft.change(earlier, **earlier.when_repeated(passage))
        else:
            record = draft.add(passage._replace(position=ARRIVING))
        _bring(draft, label, as_entry(draft, record._replace(text=passage.text)))

    core.change("remember", store)


def recall(core: Core, query: str, top_k: int = RECALLED, **filters: Any) -> tuple[list[Record], Outcome]:
    """Search, and put the hits in the working set: best first, for as long as they fit together."""
    _working_label(core.view.definitions)
    hits = search(core, query, top_k, blocks=OUT_OF_VIEW, **filters)

    def bring(write: Write) -> None:
        draft = write.draft
        block = draft.claim(_working_label(draft.definitions))
        stored = read_records(write.connection, draft.view.access.readable, [hit.id for hit in hits])
        records = {record.key: draft.latest(record) for record in stored}
        texts = [entry.text for entry in block.entries if entry.id in block.fixed]
        for hit in hits:
            record = records.get((hit.owner, hit.id))
            if record and record.archived and record.hidden_from > draft.now:
                entry = as_entry(draft, record._replace(text=hit.text))
                if room_of(draft, block).holds(draft, "\n".join([*texts, entry.text])):
                    texts.append(entry.text)
                    _bring(draft, block.label, entry)

    return hits, describe(core.change("recall", bring), "Recalled.")


def _bring(draft: Draft, label: str, entry: StoredRecord) -> None:
    """One that is in a block already stays there."""
    draft.fresh.add(entry.id)
    if not (found := draft.locate(entry.id)):
        draft.append(label, [entry])
    elif not found[0].settings.read_only:
        draft.mark(found[0].label, [entry.id], used_at=draft.now)


def _working_label(definitions: Definitions) -> str:
    for label, settings in definitions.blocks.items():
        if settings.kind == "working":
            return label
    raise InputError("There is no working set. Define a block with `kind: working`, or use the archive directly.")
