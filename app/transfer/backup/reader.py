"""Reads an export, and checks all of it before any of it goes near a store."""

import gzip
import io
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from memshelf.base.errors import InputError
from memshelf.base.store.layout import Layout
from memshelf.base.store.whole_owners import CURRENT, Row
from memshelf.transfer.backup.edited import EditedRows
from memshelf.transfer.backup.export import VERSION, Contents
from memshelf.transfer.backup.rows import (
    MOST_LINE_BYTES,
    checksum,
    compared_under,
    exported_tables,
    owner_of,
    spell_checksum,
    to_stored,
)
from memshelf.transfer.disk import EXPORT_MARK, parse_json
from memshelf.transfer.reporting import Progress, located_at

_HEADER_BYTES = 1_000


def is_export(path: Path) -> bool:
    with _opened(path) as file:
        start = file.read(_HEADER_BYTES).lstrip().split(b"\n")[0]
    # Without the NULs, one that an editor saved as UTF-16 is known too, and is refused for the right reason.
    return f'"{EXPORT_MARK}"'.encode() in start.replace(b"\0", b"")


@dataclass
class Backup:
    """An export on disk. With `edited`, each row's meaning is checked in place of the checksum."""

    path: Path
    edited: bool = False
    contents: Contents = field(default_factory=Contents)
    owners: dict[str, Row] = field(default_factory=dict)
    checksums: Counter[str] = field(default_factory=Counter)  # by `compared_under`
    layout: Layout = field(init=False)  # of the store that it was exported from

    def __post_init__(self) -> None:
        with closing(self._lines()) as lines:
            self.layout = self._layout_in(next(lines, (0, {}))[1])

    def check(self, progress: Progress | None = None) -> None:
        layout, meaning = self.layout, _edited_rows(self.layout) if self.edited else None
        for number, row in self._numbered_rows():
            with located_at(f"{self.path}, line {number:,}"):
                stored, owner = to_stored(row, layout), owner_of(row, layout)
                if row["table"] == layout.owners_table:
                    self.owners[owner] = row
                elif owner not in self.owners:
                    raise InputError(f"No row of {layout.owners_table} above this one has the name {owner!r:.80}.")
                if meaning:
                    meaning.check(row["table"], stored)
            self.contents.count(row, progress)
        if meaning:
            with located_at(self.path):
                meaning.finish()

    def rows(self) -> Iterator[Row]:
        """Those that `check` saw. If the file has changed since, it raises, at the end if not before."""
        for _, row in self._numbered_rows():
            if row.get("table") not in exported_tables(self.layout) or self.layout.owner_key(row["table"]) not in row:
                raise self._changed()
            yield row

    def _numbered_rows(self) -> Iterator[tuple[int, Row]]:
        """Each row with its line. It raises at the end unless the file is whole."""
        lines, sums, count = self._lines(), Counter[str](), 0
        next(lines, None)  # the header
        for number, row in lines:
            if "end" in row:
                self._check_end(row, sums, count, next(lines, None))
                return
            yield number, row
            sums[compared_under(row, self.layout)] += checksum(row)
            count += 1
        raise InputError(f"{self.path} is cut short: it stops after {count:,} rows, with no end line. Export it again.")

    def _layout_in(self, header: Row) -> Layout:
        version, store_format = header.get(EXPORT_MARK), header.get("store_format")
        if type(version) is not int or type(store_format) is not int or store_format < 1:
            raise InputError(f"{self.path} does not start with the line that `memshelf export` writes first.")
        if version > VERSION or store_format > CURRENT.format:
            raise InputError(f"{self.path} was exported by a newer memshelf. Upgrade memshelf.")
        if store_format == CURRENT.format:
            return CURRENT
        from memshelf.base.store.migrations.steps import STEPS

        return STEPS[store_format].old

    def _changed(self) -> InputError:
        return InputError(f"{self.path} changed while it was being imported. Import it again.")

    def _check_end(self, end: Row, sums: Counter[str], count: int, more: tuple[int, Row] | None) -> None:
        if more:
            raise InputError(f"{self.path}, line {more[0]:,}: This follows the end line. Give one export a file.")
        if self.checksums and sums != self.checksums:
            raise self._changed()
        if not self.edited and end.get("checksum") != spell_checksum(sum(sums.values())):
            raise InputError(
                f"{self.path} is damaged or was edited: its {count:,} rows do not match its checksum. "
                "Export it again or, if the change is yours, give --edited."
            )
        self.checksums = sums

    def _lines(self) -> Generator[tuple[int, Row], None, None]:
        with _opened(self.path) as file:
            lines = io.TextIOWrapper(file, "utf-8-sig")
            for number, line in enumerate(iter(partial(lines.readline, MOST_LINE_BYTES), ""), 1):
                if not line.isspace():
                    yield number, self._parse(number, line)

    def _parse(self, number: int, line: str) -> Row:
        try:
            if len(line) >= MOST_LINE_BYTES:
                raise InputError(f"It is over {MOST_LINE_BYTES:,} characters long.")
            row: Any = parse_json(line, one_line=True)
            if not isinstance(row, dict):
                raise InputError("This is not a JSON object.")
        except InputError as error:
            raise InputError(f"{self.path}, line {number:,}: {error} The export is damaged.") from None
        return row


def _edited_rows(layout: Layout) -> EditedRows:
    if layout.format != 1:
        return EditedRows(layout)
    from memshelf.transfer.backup.edited_format_1 import EditedRowsOfFormat1

    return EditedRowsOfFormat1(layout)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8, so it is damaged or was saved in another encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
