"""Users' files: finding them, reading them as text or JSON, and writing private ones."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from memshelf.base.decoding import decode, with_unix_line_ends
from memshelf.base.errors import InputError

MOST_BYTES = 100_000_000  # of one file that is read whole
MOST_FILES = 100_000  # in a folder
MOST_DEPTH = 100  # of JSON

EXPORT_MARK = "memshelf_export"  # the key in an export's first line, which tells it from other JSON


def read_text(source: Path | IO[bytes], encoding: str | None = None) -> str:
    """The text of a file or of an open stream, with Unix line ends."""
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"It is over {MOST_BYTES:,} bytes. Cut it into smaller files.")
    advice = (
        "Correct that byte or, if the file has another encoding, add it by itself with --encoding cp1252 or the like."
    )
    return with_unix_line_ends(decode(data, encoding, advice=advice))


def parse_json(text: str | bytes, *, one_line: bool = False) -> Any:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        place = f"column {error.colno}" if one_line else f"line {error.lineno}, column {error.colno}"
        raise InputError(f"This is not JSON ({error.msg}: {place}, at {error.doc[error.pos :][:20]!r}).") from None
    except ValueError as error:
        raise InputError(f"This is not JSON ({error!s:.100}).") from None
    except RecursionError:
        raise InputError("The JSON is nested too deeply.") from None
    return data


def check_depth(data: Any) -> None:
    level = [data]
    for _ in range(MOST_DEPTH + 1):
        nested = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not (level := [value for each in nested for value in each]):
            return
    raise InputError(f"The JSON is nested over {MOST_DEPTH} levels deep.")


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The plain files at any depth, and the links, which are not followed. Hidden names are passed over."""
    files: list[Path] = []
    others: list[Path] = []
    waiting = [folder]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    is_plain = entry.is_file(follow_symlinks=False)
                    (waiting if entry.is_dir(follow_symlinks=False) else files if is_plain else others).append(
                        Path(entry.path)
                    )
        if len(files) + len(others) > MOST_FILES:
            raise InputError(f"It holds over {MOST_FILES:,} files. Give its subfolders one at a time.")
    return sorted(files), sorted(others)


@contextmanager
def new_private_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that takes its name only once it is whole and on the disk."""
    handle, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
    if os.name == "posix":  # the new name must outlive a power cut too
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
