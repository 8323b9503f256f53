"""Puts a checked export into a store, in one transaction."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from memshelf.archival.storage.lance import LanceArchive
from memshelf.base.errors import InputError
from memshelf.base.store.access import is_shared, name_of
from memshelf.base.store.database import Store
from memshelf.base.store.owners import lock_owners, read_epochs
from memshelf.base.store.statements import Transaction
from memshelf.base.store.whole_owners import Row, delete_owners
from memshelf.transfer.backup.export import Contents
from memshelf.transfer.backup.inserts import Inserts
from memshelf.transfer.backup.rows import checksum, compared_under, owner_of, read_rows
from memshelf.transfer.reporting import Progress


class Restorable(Protocol):
    """An export in today's format: a file as it is, or an older one that has been upgraded."""

    path: Path
    contents: Contents
    owners: dict[str, Row]
    checksums: Counter[str]  # by `compared_under`

    def rows(self) -> Iterator[Row]: ...


def restore(store: Store, lance: LanceArchive, backup: Restorable, progress: Progress | None = None) -> Contents:
    """Add what the store lacks, and return that. If it has another version of anything, nothing changes."""
    added = Contents()
    with store.write() as connection:
        there = _already_there(connection, lance, backup)
        inserts = Inserts(connection, backup.path)
        for row in backup.rows():
            if owner_of(row) not in there:
                inserts.add(row)
                added.count(row, progress)
        inserts.flush()
    return added


def _already_there(connection: Transaction, lance: LanceArchive, backup: Restorable) -> set[str]:
    """The owners that the store has exactly as the file does. Unused ones are cleared away, and others refused."""
    names, same = set(read_epochs(connection)), set()
    lock_owners(connection, both := sorted(names & backup.owners.keys()))
    for owner in both:
        compared = (row for row in read_rows(connection, lance, [owner]) if compared_under(row) == owner)
        if sum(map(checksum, compared)) == backup.checksums[owner]:
            same.add(owner)
        elif (not is_shared(owner) or names <= backup.owners.keys()) and _is_unused(
            read_rows(connection, lance, [owner]), backup.owners[owner]
        ):
            delete_owners(connection, [owner])
        else:
            agent = None if is_shared(owner) else backup.owners[owner]["agent"]
            whose = f"the shared block {name_of(owner)!r}" if agent is None else f"the agent {agent!r}"
            raise InputError(
                f"The store already has {whose}, with other contents, and an import overwrites nothing. "
                f"Import into another --store{'' if agent is None else ' or, from Letta, as another --agent'}."
            )
    return same


def _is_unused(rows: Iterator[Row], wanted: Row) -> bool:
    """Whether the owner was only ever opened, with the file's own definitions, and so holds nothing of its own."""
    owner = next(rows)
    if owner["revision"] > 1 or owner["archive_revision"] or owner["definitions"] != wanted["definitions"]:
        return False
    shown: set[str] = set()
    for row in rows:  # its blocks come before its records
        match row["table"]:
            case "blocks":
                shown.update(entry["id"] for entry in row["entries"])
            case "history" if not row["undoable"]:  # applying definitions is the one first write that is not
                pass
            case "records" if row["id"] in shown:  # any other is the state of one of its jobs
                pass
            case "shares":
                pass
            case _:
                return False
    return True
