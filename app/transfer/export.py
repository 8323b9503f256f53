"""Writes a store, or some of its agents, as JSON Lines: a header, the rows, and an end line with their checksum."""

import gzip
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, select

from memshelf.archival.lance import LanceArchive
from memshelf.base import schema
from memshelf.base.clock import system_clock
from memshelf.base.errors import InputError, NotFoundError, suggest
from memshelf.base.scopes import agent_scope
from memshelf.base.store import Store
from memshelf.base.text import counted
from memshelf.blocks.snapshot import View, stored_definitions
from memshelf.transfer.files import located_at, new_private_file, some_of
from memshelf.transfer.rows import Row, checksum, read_rows, spell_checksum

MARK = "memshelf_export"
VERSION = 1

Progress = Callable[[int], object]

_encode = json.JSONEncoder(ensure_ascii=False).encode
_TICK = 1_000  # rows between reports of progress


@dataclass
class Contents:
    """What an export holds."""

    agents: list[str] = field(default_factory=list)
    rows: Counter[str] = field(default_factory=Counter)  # by table

    def count(self, row: Row, progress: Progress | None = None) -> None:
        self.rows[row["table"]] += 1
        if row["table"] == "scopes" and row["name"] == agent_scope(row["agent"]):
            self.agents.append(row["agent"])
        if progress and self.rows[row["table"]] % _TICK == 0:
            progress(_TICK)

    def __str__(self) -> str:
        tables = ", ".join(f"{name} {count:,}" for name, count in self.rows.items() if name != "scopes")
        return f"{counted(len(self.agents), 'agent')} ({some_of(self.agents)}): {tables or 'nothing stored'}"


def export(
    store: Store,
    archive: str | None,
    target: str | os.PathLike[str] | IO[bytes],
    *,
    agents: Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Contents:
    """Write the store as it is at one moment. `agents` keeps it to those, with their jobs and shared blocks."""
    if not isinstance(target, str | os.PathLike):
        return _write(store, archive, target, agents, progress)
    path = Path(target).expanduser()
    if path.exists() and not (overwrite and path.is_file()):
        raise InputError(f"{path} exists. Give another name{', or --force to replace it' * path.is_file()}.")
    with located_at(path), new_private_file(path) as file:
        packed = gzip.GzipFile(path.stem, "wb", 6, file) if path.suffix.lower() == ".gz" else nullcontext(file)
        with packed as output:
            return _write(store, archive, output, agents, progress)


def _write(
    store: Store,
    archive: str | None,
    file: IO[bytes] | gzip.GzipFile,
    agents: Sequence[str] | None,
    progress: Progress | None,
) -> Contents:
    def write(line: Row) -> None:
        file.write(f"{_encode(line)}\n".encode())

    contents, total, lance = Contents(), 0, LanceArchive(store, archive)
    with store.snapshot() as connection:
        scopes = sorted(connection.scalars(select(schema.scopes.c.name)) if agents is None else _of(connection, agents))
        write({MARK: VERSION, "store_format": schema.FORMAT, "at": system_clock().isoformat(timespec="seconds")})
        for row in read_rows(connection, lance, scopes):
            write(row)
            total += checksum(row)
            contents.count(row, progress)
    write({"end": contents.rows, "checksum": spell_checksum(total)})
    return contents


def _of(connection: Connection, agents: Iterable[str]) -> set[str]:
    names, owner = schema.scopes.c.name, schema.scopes.c.agent
    scopes: set[str] = set()
    for agent in agents:
        definitions = stored_definitions(connection, agent_scope(agent))
        if definitions is None:
            known = connection.scalars(select(owner).where(owner.is_not(None)).distinct())
            raise NotFoundError(f"The store has no agent {agent!r}. {suggest(agent, known)}")
        shared = View(agent, "", definitions).shared
        scopes.update(connection.scalars(select(names).where((owner == agent) | names.in_(shared))))
    return scopes
