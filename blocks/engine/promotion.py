"""Counts recalls, and brings passages back from the archive into blocks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, select, update

from memshelf.archival.archive import Archive
from memshelf.archival.storage.record import Passage
from memshelf.archival.storage.usage import faded
from memshelf.base.errors import NotFoundError, StoreError
from memshelf.base.store.schema import passages
from memshelf.blocks.engine.snapshot import View
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Action, Draft
from memshelf.blocks.model.entries import Entry, as_one_entry
from memshelf.blocks.monitor.actions import enough_of, lowest_first, room_of

# A newcomer must beat what it displaces by this much, or two passages could swap places for ever.
_MARGIN = 1.5


def as_entry(draft: Draft, passage: Passage, uses: float = 0.0) -> Entry:
    return Entry(
        passage.id,
        as_one_entry(passage.text),
        passage.at.timestamp(),
        passage.importance,
        expires=passage.expires.timestamp() if passage.expires else None,
        tags=tuple(passage.tags),
        archived=True,
        uses=uses,
        used_at=draft.now,
    )


def uses_of(connection: Connection, view: View, ids: Iterable[str], now: float) -> dict[str, float]:
    query = select(passages.c.id, passages.c.uses, passages.c.used_at).where(
        passages.c.scope.in_(view.scopes), passages.c.id.in_(list(ids))
    )
    return {row.id: faded(row.uses, row.used_at, now) for row in connection.execute(query)}


def count_recalls(connection: Connection, view: View, draft: Draft, recalls: Counter[str]) -> None:
    """Add the recalls since the last write to their passages and entries, and promote those that earned it."""
    waiting = dict(recalls)
    for label, block in draft.blocks.items():
        if any(entry.id in recalls for entry in block.entries):
            draft.update(
                label, entries=tuple(_used(entry, waiting.pop(entry.id, 0), draft.now) for entry in block.entries)
            )
    for passage_id, count in recalls.items():
        for uses in uses_of(connection, view, [passage_id], draft.now).values():
            this = passages.c.scope.in_(view.scopes), passages.c.id == passage_id
            connection.execute(update(passages).where(*this).values(uses=uses + count, used_at=draft.now))
            if passage_id in waiting:
                _promote(draft, passage_id, uses + count)


def _used(entry: Entry, count: int, now: float) -> Entry:
    return entry._replace(uses=faded(entry.uses, entry.used_at, now) + count, used_at=now) if count else entry


def _promote(draft: Draft, passage_id: str, uses: float) -> None:
    # N recalls have faded a little by the time the last one comes, so the total is rounded.
    takers = [
        block
        for block in draft.blocks.values()
        if block.settings.promote_after and round(uses) >= block.settings.promote_after
        if block.status == "open" and not block.settings.read_only
    ]
    if not takers or draft.advisor.archive is None:
        return
    passage = draft.advisor.consult(passage_id, None, partial(_fetch, draft.advisor.archive, passage_id))
    if passage is None or passage.forgotten or (block := _taker_for(passage, takers)) is None:
        return
    entry = as_entry(draft, passage, uses)
    if _earns_a_place(draft, block, entry):
        draft.append(block.label, [entry])
        draft.fresh.add(entry.id)
        draft.actions.append(Action("promote", block.label, "recalled often", (entry,)))


def _fetch(archive: Archive, passage_id: str) -> Passage | None:
    """A promotion can wait for the next recall, so it never fails the write."""
    try:
        return archive.get(passage_id)
    except (StoreError, NotFoundError):
        return None


def _taker_for(passage: Passage, takers: list[Block]) -> Block | None:
    """Its own block if that takes passages back. Else a private one, so that nothing leaks to other agents."""
    own = [block for block in takers if block.label == passage.block]
    others = [
        block
        for block in takers
        if not block.settings.shared and (block.settings.kind == "working" or passage.block is None)
    ]
    return next(iter(own + others), None)


def _earns_a_place(draft: Draft, block: Block, entry: Entry) -> bool:
    settings = block.settings
    room = room_of(draft, block).scaled(settings.threshold_share if settings.managed else 1)
    fuller = replace(block, entries=(*block.entries, entry))
    displaced = [] if settings.rejects else enough_of(draft, fuller, lowest_first(draft, block), room)
    rest = "\n".join(other.text for other in fuller.entries if other not in displaced)
    return room.holds(draft, rest) and all(
        _weight(entry, draft.now) > _MARGIN * _weight(other, draft.now) for other in displaced
    )


def _weight(entry: Entry, now: float) -> float:
    """Unlike the score, this does not favour whichever was recalled last."""
    return entry.importance * (1 + faded(entry.uses, entry.used_at, now))
