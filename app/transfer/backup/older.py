"""Brings an older export up to date: its rows go into a scratch store of their format, which is then upgraded."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from memshelf.base.store.migrations.steps import run_steps_from, scratch_store
from memshelf.base.store.owners import read_epochs
from memshelf.base.store.statements import Transaction
from memshelf.base.store.whole_owners import Row
from memshelf.transfer.backup.export import Contents
from memshelf.transfer.backup.inserts import Inserts
from memshelf.transfer.backup.reader import Backup
from memshelf.transfer.backup.rows import checksum, compared_under, read_rows
from memshelf.transfer.reporting import located_at


class UpgradedBackup:
    """What `restore` needs of a `Backup`, read from the scratch store."""

    def __init__(self, old: Backup, scratch: Transaction) -> None:
        self.path = old.path
        self._scratch = scratch
        self.contents = Contents()
        self.owners: dict[str, Row] = {}
        self.checksums: Counter[str] = Counter()
        for row in self.rows():
            if row["table"] == "owners":
                self.owners[row["name"]] = row
            self.checksums[compared_under(row)] += checksum(row)
            self.contents.count(row)

    def rows(self) -> Iterator[Row]:
        return read_rows(self._scratch, None, sorted(read_epochs(self._scratch)))


@contextmanager
def upgraded(old: Backup) -> Iterator[UpgradedBackup]:
    """`old` has been checked."""
    with scratch_store(old.layout.format) as scratch:
        inserts = Inserts(scratch, old.path, old.layout)
        for row in old.rows():
            inserts.add(row)
        inserts.flush()
        with located_at(old.path):
            run_steps_from(scratch, old.layout.format)
        yield UpgradedBackup(old, scratch)
