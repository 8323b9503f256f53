"""Counts recalls, and brings passages back from the archive into blocks."""

from collections import Counter
from dataclasses import replace
from typing import Any

from memshelf.archival.storage.record import StoredRecord
from memshelf.base.errors import StoreError
from memshelf.base.store.access import is_shared
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.archive import lowest_first
from memshelf.blocks.monitor.room import enough_of, room_of
from memshelf.language.entries import as_one_entry

# A newcomer must beat what it displaces by this much, or two passages could swap places for ever.
_MARGIN = 1.5


def as_entry(draft: Draft, passage: StoredRecord) -> StoredRecord:
    """An archived record with its text, as a block holds it."""
    return passage._replace(text=as_one_entry(passage.shown_text), pointer=False, used_at=draft.now)


def count_recalls(draft: Draft, recalled: list[StoredRecord], counts: Counter[str]) -> None:
    """Add the recalls since the last write to their records, and promote those that have earned it."""
    counted: list[tuple[StoredRecord, dict[str, Any]]] = [
        (each, {"uses": each.uses_at(draft.now) + counts[each.id], "recalled": draft.now}) for each in recalled
    ]
    # A record that the agent may only read keeps no count of its recalls, so only those since the last write count.
    draft.change_all(each for each in counted if draft.view.access.may_write(each[0].owner))
    placed: set[str] = set()
    for label, block in draft.blocks.items():
        if ids := counts.keys() & [entry.id for entry in block.entries]:
            placed |= ids
            if not block.settings.read_only:
                draft.mark(label, ids, used_at=draft.now)
    for record, fields in counted:
        if record.id not in placed and record.archived and record.hidden_from > draft.now:
            _promote(draft, record._replace(**fields))


def _promote(draft: Draft, record: StoredRecord) -> None:
    # N recalls have faded a little by the time the last one comes, so the total is rounded.
    takers = [
        block
        for block in draft.blocks.values()
        if block.settings.promote_after and round(record.uses) >= block.settings.promote_after
        if block.status == "open" and not block.settings.read_only and draft.may_hold(block, record)
    ]
    if (block := _taker_for(draft, record, takers)) is None:
        return
    archive = draft.answers.archive

    def fetch() -> list[StoredRecord]:
        try:
            return archive.get([record.owner], [record.id])
        except StoreError:  # a promotion can wait for the next recall, so it never fails the write
            return []

    if not (found := draft.answers.get(record.key, "promotion", fetch)):
        return
    entry = as_entry(draft, record._replace(text=found[0].text))
    if _earns_a_place(draft, block, entry):
        draft.append(block.label, [entry])
        draft.fresh.add(entry.id)
        draft.report(Action("promote", block.label, "recalled often"), [entry], block)


def _taker_for(draft: Draft, record: StoredRecord, takers: list[Block]) -> Block | None:
    """The block that it left, if that takes passages back. Else a working set or, if it left none, any private one."""
    own = [block for block in takers if (block.label, draft.text_owner(block)) == (record.block, record.owner)]
    private = [block for block in takers if not is_shared(block.owner)]
    others = [block for block in private if block.settings.kind == "working" or record.block is None]
    return next(iter(own + others), None)


def _earns_a_place(draft: Draft, block: Block, entry: StoredRecord) -> bool:
    settings = block.settings
    room = room_of(draft, block).scaled(settings.threshold_share if settings.managed else 1)
    fuller = replace(block, entries=(*block.entries, entry))
    displaced = [] if settings.rejects else enough_of(draft, fuller, lowest_first(draft, block), room)
    gone = {other.id for other in displaced}
    rest = "\n".join(other.text for other in fuller.entries if other.id not in gone)
    return room.holds(draft, rest) and all(
        _worth(entry, draft.now) > _MARGIN * _worth(other, draft.now) for other in displaced
    )


def _worth(entry: StoredRecord, now: float) -> float:
    """Unlike the score, this does not favour whichever was recalled last."""
    return entry.weight * (1 + entry.uses_at(now))
