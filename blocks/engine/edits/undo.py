"""Takes back a write, from what the history says that it did."""

from collections.abc import Sequence
from typing import Any

from memshelf.archival.storage.record import StoredRecord
from memshelf.base.errors import InputError
from memshelf.blocks.engine.core import Write
from memshelf.blocks.engine.edits.records import give
from memshelf.blocks.engine.storage.block_table import records_of
from memshelf.blocks.engine.storage.delta import Effect, Placed
from memshelf.blocks.engine.storage.history_table import HistoryRow, latest_rows, rewrite_row
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft


def undo(write: Write, block: Block, revision: int | None) -> HistoryRow:
    """Take back the block's last change that still stands, or the given one. Returns that change."""
    draft = write.draft
    which: dict[str, object] = {"undoable": True} if revision is None else {"revision": revision}
    if not (found := latest_rows(write.connection, [block.owner], 1, label=block.label, **which)):
        raise InputError(
            f"{block.label} has no change {'left' if revision is None else revision} to undo. See its history."
        )
    rows = _whole_write(write, found[0])
    draft.undone = {row.label for row in rows}
    for row in rows:
        rewrite_row(write.connection, row._replace(undoable=False))

    added = {entry.id for _, entry in found[0].delta.added}
    if added and not found[0].delta.removed and added.isdisjoint(entry.id for entry in block.entries):
        draft.notes.append("Its text had already left the block.")
    effects = {(effect.owner, effect.id): effect for row in rows for effect in row.delta.effects}
    withdrawn = _reverse_effects(write, list(effects.values()))
    returning = {row.label: _returning(write, row) for row in rows}
    _take_out(draft, withdrawn, returning)
    for row in rows:
        _put_back(draft, row, returning[row.label])
    return found[0]


def _whole_write(write: Write, first: HistoryRow) -> list[HistoryRow]:
    """With the rows of the other blocks that the write moved entries to or from, where the agent may change those."""
    if first.delta.write is None:
        return [first]
    blocks = write.draft.blocks
    return [
        row
        for row in latest_rows(write.connection, write.draft.view.owners, None, at=first.at)
        if row.delta.write == first.delta.write and (block := blocks.get(row.label))
        if block.owner == row.owner and not block.settings.read_only
    ]


def _reverse_effects(write: Write, effects: Sequence[Effect]) -> set[str]:
    """Set each field back, unless a later write has changed it. Returns the ids of the texts that this withdraws."""
    draft, access = write.draft, write.draft.view.access
    stored = records_of(write.connection, (StoredRecord(each.owner, each.id) for each in effects), access.readable)
    changes: list[tuple[StoredRecord, dict[str, Any]]] = []
    for owner, id, before, after in effects:
        if (owner, id) not in stored:  # it was purged, or has another owner now
            continue
        record = draft.latest(stored[owner, id])
        if before is None or after is None:
            # One that is superseded is left to the undo of that later write, which has its place in the block.
            fields: dict[str, Any] = {"forgotten": True} if record.superseded is None else {}
        else:
            fields = {name: value for name, value in before.items() if getattr(record, name) == after[name]}
        # Text that another agent has shared stays shared.
        if (earlier_owner := fields.pop("owner", None)) and access.may_write(earlier_owner):
            record = give(write, record, earlier_owner)
        if fields:
            changes.append((record, fields))
    return {record.id for record in draft.change_all(changes) if record.withdrawn}


def _returning(write: Write, row: HistoryRow) -> list[Placed]:
    """The removed entries that can come back. One that has expired since does too, and the monitor archives it."""
    draft, block = write.draft, write.draft.blocks[row.label]
    stored = records_of(write.connection, (entry for _, entry in row.delta.removed), draft.view.access.readable)
    returning = []
    for index, entry in row.delta.removed:
        change = draft.records.get(entry.key)
        record = change.after if change else stored.get(entry.key)
        if record and not record.withdrawn and draft.may_hold(block, record):
            returning.append((index, entry.with_row_of(record)))
    if len(returning) < len(row.delta.removed):
        draft.notes.append("What has since been hidden, or has another owner, stays out.")
    return returning


def _take_out(draft: Draft, withdrawn: set[str], returning: dict[str, list[Placed]]) -> None:
    """Remove what needs no place in the archive: the write's own text, and entries that go back to another block."""
    homes = {entry.id: label for label, placed in returning.items() for _, entry in placed}
    for label, block in list(draft.blocks.items()):
        if block.settings.kind == "state" and label in draft.undone:  # it has one entry, whichever change is undone
            draft.place(label, ())
        elif not block.settings.read_only:
            staying = [
                entry
                for entry in block.entries
                if homes.get(entry.id, label) == label and not (label in draft.undone and entry.id in withdrawn)
            ]
            if len(staying) < len(block.entries):
                draft.place(label, staying)


def _put_back(draft: Draft, row: HistoryRow, returning: list[Placed]) -> None:
    block, delta = draft.blocks[row.label], row.delta
    status = delta.was if delta.was != delta.became or block.status == "deleted" else block.status
    entries = delta.reverted(block.entries, returning)
    if status == "deleted" and entries and row.label not in draft.targets:  # a piece that has gained text of its own
        status = block.status
    if status == "deleted" and (block.settings.shared or any(entry.pinned for entry in entries)):
        raise InputError(f"That would delete {row.label}, which is shared or has pinned entries. Undo a later change.")
    draft.place(row.label, () if status == "deleted" else entries, Action("archive", row.label, "undone"))
    draft.update(row.label, status=status)
