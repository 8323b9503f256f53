"""Checks the archive against what the store lists, and mends what it can. Only the maintainer may do this."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from time import time
from typing import Any

from memshelf.archival.storage import inbox
from memshelf.archival.storage.cache import read_cache, read_epoch
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.lance_rows import Where, values
from memshelf.archival.storage.record import Key, StoredRecord
from memshelf.archival.storage.record_queries import drained
from memshelf.archival.storage.record_table import delete_records
from memshelf.archival.upkeep.rebuild import Tally, Track, copy_table, drop_spare_tables, table_pages
from memshelf.base.errors import StoreError
from memshelf.base.store.database import Store
from memshelf.base.store.owners import renew_epochs
from memshelf.base.text import counted

_MANIFEST_END = b"LANC"
_IDS_NAMED = 5


@dataclass(frozen=True)
class Finding:
    problem: str
    remedy: str  # what was done, or else what is left to do
    mended: bool = False


@dataclass
class ArchiveCheckup:
    store: Store
    lance: LanceArchive
    mend: bool
    drop_lost: bool
    other_copies: Mapping[Key, str]  # the text that blocks and their history hold
    track: Track | None = None

    def run(self) -> Iterator[Finding]:
        if (name := self.lance.table_name()) is None:
            return
        spare = self.lance.spare_tables()  # this fails, and nothing is changed, if storage cannot be reached
        damage = []
        if torn := self._torn_manifests(name):
            damage.append(f"LanceDB has {counted(len(torn), 'torn manifest')}.")
            if not self.mend:
                yield Finding(damage[0], "Doctor can go back to the last whole version, and check the passages there.")
                return
            for path in torn:
                path.unlink()
            self.lance.forget_handle()
        tally = Tally(self.store)
        damage += self._inspect(name, tally)
        missing = [record for record in drained(self.store.read) if tally.lacks(record)]
        lost: list[StoredRecord] = []
        if missing:
            yield from self._recover(missing, self._texts_in(spare, missing), lost)
        if lost and not (self.mend and self.drop_lost):
            # The damaged files stay as they are, for whoever can get more out of them.
            yield from (Finding(problem, "It can be mended once no passage is missing.") for problem in damage)
        elif damage:
            if self.mend:
                copy_table(self.store, self.lance, self.track, salvage=True)
            yield from (self._finding(problem, "copy the sound rows to a fresh table") for problem in damage)
        elif spare:
            if self.mend:
                drop_spare_tables(self.lance)
            yield self._finding("An interrupted purge or reindex left a spare table.", "delete it")

    def _torn_manifests(self, name: str) -> list[Path]:
        """Object storage writes a file whole or not at all, so only a folder can have these."""
        if self.lance.folder is None:
            return []
        with self.lance.explained():
            manifests = (self.lance.folder / f"{name}.lance" / "_versions").glob("*.manifest")
            return [path for path in manifests if not path.read_bytes().endswith(_MANIFEST_END)]

    def _inspect(self, name: str, tally: Tally) -> list[str]:
        """Read every row and try every index. Returns what is wrong."""
        try:
            table = self.lance.open(name)
        except StoreError:
            return [f"LanceDB's table {name} is not in {self.lance.name}, or cannot be opened."]
        read, last = 0, None
        with self.lance.explained():
            for rows in table_pages(table, salvage=self.lance):
                read, last = read + len(rows), rows
                tally.keep(rows)
                if self.track:
                    self.track(tally.found, len(tally.listed))
            unreadable = table.count_rows() - read
        problems = {
            f"{counted(unreadable, 'row')} of LanceDB's table cannot be read.": unreadable,
            f"LanceDB's table has {counted(tally.repeated, 'row')} twice.": tally.repeated,
            "One of LanceDB's indexes cannot be read.": not unreadable and last and not _indexes_answer(table, last),
        }
        return [problem for problem, found in problems.items() if found]

    def _texts_in(self, tables: list[str], missing: list[StoredRecord]) -> dict[Key, str]:
        """The missing text that spare tables hold. A store restored from before a purge has all of it in one."""
        wanted = {(record.owner, record.id) for record in missing}
        found: dict[Key, str] = {}
        for name in tables:
            with suppress(StoreError) if self.lance.folder else nullcontext(), self.lance.explained():
                for rows in table_pages(self.lance.open(name), salvage=self.lance):
                    texts = values(rows, "scope", "id", "text")
                    found |= {(owner, id): text for owner, id, text in texts if text and (owner, id) in wanted}
        return found

    def _recover(
        self, missing: list[StoredRecord], spare: dict[Key, str], lost: list[StoredRecord]
    ) -> Iterator[Finding]:
        """Put passages that LanceDB lacks back in the inbox. Those that have no other copy are added to `lost`."""
        for owner, group in groupby(missing, lambda record: record.owner):
            cached = read_cache(self.store, owner, read_epoch(self.store, owner) or "")
            recovered, gone = [], []
            for record in group:
                text = spare.get(record.key) or (cached[record.id].text if record.id in cached else None)
                if text := text or self.other_copies.get(record.key):
                    recovered.append(record._replace(text=text))
                else:
                    gone.append(record)
            lost += gone
            if self.mend and (recovered or self.drop_lost):
                with self.store.write() as connection:
                    renew_epochs(connection, [owner])
                    inbox.add(connection, recovered, time())
                    if self.drop_lost:
                        delete_records(connection, owner, [record.id for record in gone])
        if saved := len(missing) - len(lost):
            yield self._finding(f"LanceDB lacks {counted(saved, 'passage')}.", "restore the text from other copies")
        if lost:
            named = ", ".join(record.id for record in lost[:_IDS_NAMED]) + ", …" * (len(lost) > _IDS_NAMED)
            problem = f"The text of {counted(len(lost), 'passage')} is in neither LanceDB nor the store: {named}."
            if self.drop_lost:
                yield self._finding(problem, "take them off the store's list")
            else:
                remedy = "Check `archive`, or restore it from a backup. To give them up, run doctor with --drop-lost."
                yield Finding(problem, remedy)

    def _finding(self, problem: str, action: str) -> Finding:
        return mendable(problem, action, self.mend)


def mendable(problem: str, action: str, mended: bool) -> Finding:
    return Finding(problem, f"{'Done' if mended else 'Doctor can mend this'}: {action}.", mended)


def _indexes_answer(table: Any, rows: Any) -> bool:
    """Whether a query that goes through every index can be run."""
    from lancedb.query import MatchQuery

    with suppress(OSError, RuntimeError, ValueError):
        indexed = {index.columns[0] for index in table.list_indices()}
        owner, position, at, words = values(rows.slice(0, 1), "scope", "position", "at", "words")[0]
        where = Where(owner, [position], (at, at + 1)).sql()
        table.count_rows(where)
        if "words" in indexed:
            table.search(MatchQuery(words or "word", "words")).select(["position", "_score"]).limit(1).to_arrow()
        if "vector" in indexed:
            query = table.search(rows["vector"][0].as_py(), vector_column_name="vector").distance_type("dot")
            query.nprobes(1_000_000).select(["position", "_distance"]).limit(1).to_arrow()
        return True
    return False
