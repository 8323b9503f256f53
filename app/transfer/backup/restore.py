"""Puts a checked export into a store, in one transaction."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from memshelf.archival.storage.lance import LanceArchive
from memshelf.base.clock import system_clock
from memshelf.base.errors import InputError
from memshelf.base.store.access import is_shared, name_of
from memshelf.base.store.database import Store
from memshelf.base.store.owners import lock_owners, new_epoch, read_epochs
from memshelf.base.store.statements import Transaction
from memshelf.base.store.whole_owners import Row, delete_owners, insert_rows
from memshelf.transfer.backup.export import Contents
from memshelf.transfer.backup.reader import Backup
from memshelf.transfer.backup.rows import checksum, owner_of, read_rows, to_stored, without_llm
from memshelf.transfer.reporting import Progress, located_at

_BATCH = 2_000
_BATCH_CHARACTERS = 8_000_000


def restore(store: Store, lance: LanceArchive, backup: Backup, progress: Progress | None = None) -> Contents:
    """Add what the store lacks, and return that. If it has another version of anything, nothing changes."""
    added = Contents()
    with store.write() as connection:
        there = _already_there(connection, lance, backup)
        inserts = _Inserts(connection, backup.path)
        for _, row in backup.rows():
            stored = to_stored(without_llm(row))
            if owner_of(row) not in there:
                inserts.add(row["table"], stored)
                added.count(row, progress)
        inserts.flush()
    return added


def _already_there(connection: Transaction, lance: LanceArchive, backup: Backup) -> set[str]:
    """The owners that the store has exactly as the file does. Unused ones are cleared away, and others refused."""
    names, same = set(read_epochs(connection)), set()
    lock_owners(connection, both := sorted(names & backup.owners.keys()))
    for owner in both:
        if sum(map(checksum, read_rows(connection, lance, [owner]))) == backup.checksums[owner]:
            same.add(owner)
        elif (not is_shared(owner) or names <= backup.owners.keys()) and _is_unused(
            read_rows(connection, lance, [owner]), backup.owners[owner]
        ):
            delete_owners(connection, [owner])
        else:
            agent = backup.owners[owner]["agent"]
            whose = f"the shared block {name_of(owner)!r}" if agent is None else f"the agent {agent!r}"
            raise InputError(
                f"The store already has {whose}, with other contents, and an import overwrites nothing. "
                f"Import into another --store{'' if agent is None else ' or, from Letta, as another --agent'}."
            )
    return same


def _is_unused(rows: Iterator[Row], wanted: Row) -> bool:
    """Whether the owner was only ever opened, with the file's own definitions, and so holds nothing of its own."""
    owner = next(rows)
    is_new = owner["revision"] <= 1 and not owner["archive_revision"] and owner["definitions"] == wanted["definitions"]
    # Its one revision applied the definitions, and wrote these tables and no others.
    return is_new and all(row["table"] in ("shares", "blocks", "history", "records") for row in rows)


class _Inserts:
    """Rows gathered into batches. A passage's text goes to the inbox, to be embedded like any new one's."""

    def __init__(self, connection: Transaction, path: Path) -> None:
        self._connection, self._path = connection, path
        self._waiting: defaultdict[str, list[Row]] = defaultdict(list)
        self._characters = 0
        self._now = system_clock().timestamp()

    def add(self, table: str, row: Row) -> None:
        self._characters += sum([len(value) for value in row.values() if type(value) is str])
        self._waiting[table].append(row)
        if table == "owners":
            row["epoch"] = new_epoch()
        elif table == "records" and (text := row.pop("text")) is not None:
            self._waiting["inbox"].append(
                {"owner": row["owner"], "id": row["id"], "queued_at": self._now, "text": text}
            )
        if len(self._waiting[table]) >= _BATCH or self._characters > _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        for name, rows in self._waiting.items():
            with located_at(self._path):
                insert_rows(self._connection, name, rows)
        self._waiting.clear()
        self._characters = 0
