"""Checks the rows of an edited export of format 1, so that a fault is reported at its line and before any upgrade."""

import json

from memshelf.archival.storage.record import StoredRecord
from memshelf.base.store.migrations import format_1
from memshelf.base.store.whole_owners import Row
from memshelf.base.text import check_tags
from memshelf.blocks.engine.storage.block_table import decode_block
from memshelf.blocks.model.block import Block, Status
from memshelf.transfer.backup.edited import EditedRows, check_actions, check_importance, check_times, check_types


class EditedRowsOfFormat1(EditedRows):
    """There an entry carried its own attributes and needed no record, and there were no shares."""

    def _read_block(self, owner: str, row: Row) -> Block:
        check_types(list[format_1.Entry], json.loads(row["entries"]))
        entries = format_1.decode_entries(row["entries"])
        _check_entries(entries)
        shown = [{"id": entry.id, "text": entry.text} for entry in entries]
        return decode_block(owner, row["label"], row["header"], json.dumps(shown))

    def _check_delta(self, owner: str, text: str) -> None:
        delta = format_1.decode_delta(text)
        check_types(format_1.Delta, delta)
        check_types(tuple[Status, Status], [delta.was, delta.became])
        check_actions(delta.actions)
        _check_entries([entry for _, entry in delta.removed + delta.added])

    def _read_record(self, owner: str, row: Row) -> StoredRecord:
        return StoredRecord(owner, row["id"], tags=tuple(json.loads(row["tags"])))

    def _check_shares(self) -> None:
        pass


def _check_entries(entries: list[format_1.Entry]) -> None:
    for entry in entries:
        check_times([entry.at, entry.expires, entry.used_at])
        check_importance(entry.importance)
        check_tags(entry.tags)
