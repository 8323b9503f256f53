"""The `archive` action: the lowest-scoring entries leave, and so does any entry that could never fit."""

from collections.abc import Collection

from memshelf.archival.storage.record import StoredRecord
from memshelf.base.text import excerpt
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.record import score_of
from memshelf.blocks.monitor.room import Room, make_room
from memshelf.language.tasks import is_finished

_POINTER_EXCERPT = range(11, 61)  # characters; a shorter one would say nothing


def lowest_first(draft: Draft, block: Block) -> list[StoredRecord]:
    fresh, now = draft.fresh, draft.now
    return sorted(
        block.movable,
        key=lambda entry: (entry.id in fresh, not is_finished(entry.text), score_of(entry, now), entry.at),
    )


def archive(draft: Draft, label: str, room: Room, reason: str, *, fresh_too: bool = False) -> None:
    make_room(draft, label, room, lowest_first, "archive", reason, fresh_too=fresh_too)


def archive_oversized(draft: Draft, label: str, room: Room) -> None:
    """Archive each entry that could not fit even if all others gave way. One just written leaves a pointer."""
    block = draft.blocks[label]
    # An edit can grow the definitions' text past its block, and then that gives way too.
    edited = draft.fresh if label in draft.targets else set()
    fixed = [entry for entry in block.entries if entry.id in block.fixed and (entry.pinned or entry.id not in edited)]
    spare, staying = room.beside(draft, "\n".join(entry.text for entry in fixed)), {entry.id for entry in fixed}
    oversized = {entry.id for entry in block.entries if entry.id not in staying and not spare.holds(draft, entry.text)}
    if oversized:
        entries = _with_pointers(draft, block, oversized, room, spare)
        draft.place(label, entries, Action("archive", label, "too large to keep"))


def _with_pointers(draft: Draft, block: Block, ids: Collection[str], room: Room, spare: Room) -> list[StoredRecord]:
    entries = []
    for entry in block.entries:
        if entry.id not in ids:
            entries.append(entry)
        elif entry.id in draft.fresh:
            text = _pointer_text(entry, room)
            if len(text) < len(entry.text) and spare.holds(draft, text):
                entries.append(entry._replace(text=text, pointer=True, seeded=False))
    return entries


def _pointer_text(entry: StoredRecord, room: Room) -> str:
    width = min(room.characters // 2 - len(f"[archived {entry.id}: ]"), _POINTER_EXCERPT[-1])
    # Only a heading's own record may show it, since the heading can be hidden later.
    has_excerpt = width in _POINTER_EXCERPT and not entry.headings and not entry.pointer
    return f"[archived {entry.id}: {excerpt(entry.text, width)}]" if has_excerpt else f"[archived {entry.id}]"
