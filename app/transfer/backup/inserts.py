"""Writes an export's rows to a store of their own format."""

from collections import defaultdict
from pathlib import Path

from memshelf.base.clock import system_clock
from memshelf.base.store.layout import Layout
from memshelf.base.store.owners import new_epoch
from memshelf.base.store.statements import Transaction
from memshelf.base.store.whole_owners import CURRENT, Row, insert_rows
from memshelf.transfer.backup.rows import to_stored, without_llm
from memshelf.transfer.reporting import located_at

_BATCH = 2_000
_BATCH_CHARACTERS = 8_000_000


class Inserts:
    """Rows gathered into batches. A passage's text goes to the inbox, to be embedded like any new one's."""

    def __init__(self, connection: Transaction, path: Path, layout: Layout = CURRENT) -> None:
        self._connection, self._path, self._layout = connection, path, layout
        self._waiting: defaultdict[str, list[Row]] = defaultdict(list)
        self._characters = 0
        self._now = system_clock().timestamp()

    def add(self, exported: Row) -> None:
        layout, table = self._layout, exported["table"]
        row = to_stored(without_llm(exported), layout)
        self._characters += sum([len(value) for value in row.values() if type(value) is str])
        self._waiting[table].append(row)
        if table == layout.owners_table:
            row["epoch"] = new_epoch()
        elif table == layout.records_table and (text := row.pop("text")) is not None:
            key = {layout.owner_column: row[layout.owner_column], "id": row["id"]}
            self._waiting[layout.inbox_table].append(key | {"queued_at": self._now, "text": text})
        if len(self._waiting[table]) >= _BATCH or self._characters > _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        for name, rows in self._waiting.items():
            with located_at(self._path):
                insert_rows(self._connection, self._layout.owned_tables[name], rows)
        self._waiting.clear()
        self._characters = 0
