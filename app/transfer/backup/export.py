"""Writes a store, or some of its agents, as JSON Lines: a header, the rows, and an end line with their checksum."""

import gzip
import json
import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from memshelf.archival.storage.lance import LanceArchive
from memshelf.base.clock import system_clock
from memshelf.base.errors import InputError, NotFoundError, StoreError, suggest
from memshelf.base.store.access import agent_owner
from memshelf.base.store.database import Place, Store, open_store
from memshelf.base.store.owners import list_agents, owners_of, read_epochs
from memshelf.base.store.statements import Transaction
from memshelf.base.store.whole_owners import CURRENT, Row
from memshelf.base.text import counted
from memshelf.blocks.engine.snapshot import stored_view
from memshelf.transfer.backup.rows import checksum, read_rows, spell_checksum
from memshelf.transfer.disk import EXPORT_MARK, new_private_file
from memshelf.transfer.reporting import Progress, located_at, some_of

VERSION = 1

_encode = json.JSONEncoder(ensure_ascii=False).encode
_COMPRESSION = 4
_TICK = 1_000  # rows between reports of progress


@dataclass
class Contents:
    """What an export holds."""

    agents: list[str] = field(default_factory=list)
    rows: Counter[str] = field(default_factory=Counter)  # by table

    def count(self, row: Row, progress: Progress | None = None) -> None:
        self.rows[row["table"]] += 1
        if row["table"] == "owners" and row["name"] == agent_owner(row["agent"]):
            self.agents.append(row["agent"])
        if progress and self.rows[row["table"]] % _TICK == 0:
            progress(_TICK)

    def __str__(self) -> str:
        tables = ", ".join(f"{name} {count:,}" for name, count in self.rows.items() if name != "owners")
        return f"{counted(len(self.agents), 'agent')} ({some_of(self.agents)}): {tables or 'nothing stored'}"


def export_memory(
    target: Place | IO[bytes],
    store: Place | None = None,
    *,
    archive: Place | None = None,
    agents: Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Contents:
    """Write the store as it is at one moment. Others may write meanwhile.

    Args:
        target: A path, compressed if it ends in .gz, or a file that is open for bytes.
        store: As for `Memory`.
        archive: As for `Memory`.
        agents: Only these, with their jobs and shared blocks. By default, the whole store.
        overwrite: Replace the file if it exists, once the new one is whole.
        progress: Called with each further number of rows written.
    """
    opened = open_store(store, create=False)
    lance = LanceArchive(opened, archive)
    contents = Contents()
    with _output(target, overwrite) as file, closing(_lines(opened, lance, agents)) as lines:
        for line in lines:
            file.write(f"{_encode(line)}\n".encode())
            if "table" in line:
                contents.count(line, progress)
    return contents


@contextmanager
def _output(target: Place | IO[bytes], overwrite: bool) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    with located_at(path := Path(target).expanduser()):
        if path.exists() and not (overwrite and path.is_file()):
            raise InputError(f"It exists. Give another name{', or --force to replace it' * path.is_file()}.")
        with new_private_file(path) as file:
            is_packed = path.suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", _COMPRESSION, file) if is_packed else nullcontext(file) as output:
                yield output


def _lines(store: Store, lance: LanceArchive, agents: Sequence[str] | None) -> Generator[Row, None, None]:
    count = total = 0
    with store.snapshot() as connection:
        epochs = read_epochs(connection)
        owners = sorted(epochs if agents is None else _readable_by(connection, agents))
        yield {EXPORT_MARK: VERSION, "store_format": CURRENT.format, "at": system_clock().isoformat(timespec="seconds")}
        try:
            for row in read_rows(connection, lance, owners):
                yield row
                count, total = count + 1, total + checksum(row)
        except StoreError:
            with store.read() as now:
                if epochs.items() <= read_epochs(now).items():
                    raise
            raise StoreError(
                "A purge, a move or a reindex changed the archive during the export. Export it again."
            ) from None
    yield {"end": count, "checksum": spell_checksum(total)}


def _readable_by(connection: Transaction, agents: Iterable[str]) -> set[str]:
    owners: set[str] = set()
    for agent in [agents] if isinstance(agents, str) else agents:
        if (view := stored_view(connection, agent)) is None:
            raise NotFoundError(f"The store has no agent {agent!r}. {suggest(agent, list_agents(connection))}")
        owners.update(view.access.readable, owners_of(connection, agent))
    return owners
