"""Adds files to the archive. All are read and checked first, so a bad one changes nothing."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from memshelf.archival.storage.record import StoredRecord
from memshelf.archival.storage.record_queries import read_records
from memshelf.archival.storage.record_table import add_passages
from memshelf.base.errors import InputError
from memshelf.base.store.statements import batches
from memshelf.base.text import check_tags, counted
from memshelf.blocks.api.archive import new_passage
from memshelf.blocks.definitions.validation import setting_name
from memshelf.blocks.engine.core import Core
from memshelf.memory import Memory
from memshelf.transfer.disk import files_in, read_text
from memshelf.transfer.files.columns import ParsedPassage, ReadOptions, passages_in_rows
from memshelf.transfer.files.documents import passages_in_markdown, passages_in_text
from memshelf.transfer.files.tables import csv_rows, json_rows
from memshelf.transfer.reporting import Progress, located_at, some_of

MOST_TOTAL_BYTES = 200_000_000  # of all the files in one call
MOST_PASSAGES = 1_000_000

FORMATS = {
    ".txt": "text",
    ".text": "text",
    ".rst": "text",
    ".log": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
}

Source = str | os.PathLike[str] | IO[bytes]


@dataclass
class Batch:
    """Passages that have been read and checked, and what the user should know about their files."""

    passages: list[StoredRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    typed: set[str] = field(default_factory=set)  # ids of those given by hand, which come back if they were hidden


@dataclass(frozen=True)
class Added:
    ids: list[str]  # of every passage in the files, in order
    new: int
    notes: list[str]

    def __str__(self) -> str:
        distinct = len(set(self.ids))
        others = {"there already": distinct - self.new, "the same as another": len(self.ids) - distinct}
        parts = [f"{count:,} {what}" for what, count in others.items() if count]
        return "; ".join([f"Added {counted(self.new, 'passage')}", *parts]) + "."


def add_files(memory: Memory, *sources: Source, tags: str | Iterable[str] | None = None, **options: Any) -> Added:
    """Add files and folders to the archive. `options` takes the fields of `ReadOptions`."""
    return store_batch(
        memory.core, read_sources(memory.core, sources, ReadOptions(**options), {"tags": check_tags(tags)})
    )


def read_sources(core: Core, sources: Iterable[Source], options: ReadOptions, given: dict[str, Any]) -> Batch:
    """`given` holds `insert`'s arguments for passages that have none of their own. Its tags go on all."""
    batch = Batch()
    for source, name in _files(sources, batch.notes):
        notes: list[str] = []
        with located_at(name if isinstance(source, Path) else "The input"):
            for parsed in _parse(source, options, notes):
                with located_at(parsed.where):
                    batch.passages.append(_passage(core, parsed, name, given))
                if len(batch.passages) > MOST_PASSAGES:
                    raise InputError(f"This makes over {MOST_PASSAGES:,} passages. Add less at a time.")
        batch.notes += [f"{name}: {note}" if name else note for note in notes]
    return batch


def store_batch(core: Core, batch: Batch, progress: Progress | None = None) -> Added:
    """Short transactions keep other writers going. If this is cut off, running it again adds the rest."""
    core.open()
    new, owner = 0, core.view.own
    for some in batches(batch.passages):
        ids = {passage.id for passage in some}
        with core.store.write() as connection:
            found = {record.id: record for record in read_records(connection, [owner], ids)}
            # A repeat only brings its new tags. What was forgotten or superseded since the last run stays so.
            wanted = [
                passage if known is None else known._replace(tags=passage.tags)
                for passage in some
                if (known := None if passage.id in batch.typed else found.get(passage.id)) is None
                or not (known.withdrawn or set(passage.tags) <= set(known.tags))
            ]
            add_passages(connection, owner, wanted, core.now())
        new += len(ids - found.keys())
        if progress:
            progress(len(some))
    core.archive.nudge([owner])
    return Added([passage.id for passage in batch.passages], new, batch.notes)


def _files(sources: Iterable[Source], notes: list[str]) -> Sequence[tuple[Path | IO[bytes], str]]:
    found: list[tuple[Path | IO[bytes], str]] = []
    size = 0
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            found.append((source, ""))
            continue
        with located_at(path := Path(source).expanduser()):
            files = [path]
            if path.is_dir():
                every, links = files_in(path)
                files = [file for file in every if file.suffix.lower() in FORMATS]
                if others := sorted({*every, *links} - {*files}):
                    names = some_of([file.relative_to(path) for file in others])
                    notes.append(f"{path}: Left out as links or other kinds of file: {names}.")
            size += sum(file.stat().st_size for file in files)
            if size > MOST_TOTAL_BYTES:
                raise InputError(f"The files come to over {MOST_TOTAL_BYTES:,} bytes. Add less at a time.")
        found += [(file, str(file)) for file in files]
    return found


def _parse(source: Path | IO[bytes], options: ReadOptions, notes: list[str]) -> Iterator[ParsedPassage]:
    suffix = source.suffix.lower() if isinstance(source, Path) else ""
    kind = options.format or (FORMATS.get(suffix) if suffix else "text")
    if kind not in FORMATS.values():
        advice = "Give it to `memshelf import`." if suffix == ".af" else "If it is one of those, give --format."
        raise InputError(f"Only text, Markdown, JSON, JSON Lines and CSV can be added. {advice}")
    text = read_text(source, options.encoding)
    if not text.strip():
        notes.append("It is empty.")
    if kind in ("text", "markdown"):
        return passages_in_text(text) if kind == "text" else passages_in_markdown(text, options)
    if kind == "csv":
        rows = csv_rows(text, replace(options, separator=options.separator or {".tsv": "\t"}.get(suffix)), notes)
    else:
        rows = json_rows(text, lines=kind == "jsonl")
    return passages_in_rows(rows, options, notes)


def _passage(core: Core, item: ParsedPassage, name: str, given: dict[str, Any]) -> StoredRecord:
    arguments = given | item.arguments
    arguments["tags"] = [*item.arguments.get("tags", ()), *given.get("tags", ())]
    # The file's name is no part of the id, so that a folder can be moved and added again.
    source = {"source": name.encode(errors="replace").decode()} if name else {}
    passage = new_passage(core, **arguments | {"metadata": source | arguments.get("metadata", {})})
    passage = passage._replace(file=source.get("source"))
    if not item.details:
        return passage
    identity = json.dumps(
        [passage.id, {setting_name(key): value for key, value in item.details.items()}], sort_keys=True
    )
    return passage._replace(id=hashlib.blake2b(identity.encode(), digest_size=8).hexdigest())
