"""Users' files: finding them, reading them as text or JSON, and writing private ones."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from memshelf.base.errors import InputError

MOST_BYTES = 100_000_000  # of one file that is read whole
MOST_FILES = 100_000  # in a folder
MOST_DEPTH = 100  # of JSON

# For a few lines in an old code page, a weak guess is often wrong, unless it is the commonest one.
_LEAST_CONFIDENCE, _COMMONEST = 0.1, "windows-1252"


@contextmanager
def located_at(where: object) -> Iterator[None]:
    """Say where a fault in the input is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except OSError as error:
        raise InputError(f"{where}: {error.strerror or error}.") from None


def read_text(path: Path, encoding: str | None = None, notes: list[str] | None = None) -> str:
    with path.open("rb") as file:
        return decode(file, encoding, notes)


def decode(file: IO[bytes], encoding: str | None = None, notes: list[str] | None = None) -> str:
    """The file's text, with Unix line ends. A guessed encoding is named in `notes`."""
    data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"It is over {MOST_BYTES:,} bytes. Cut it into smaller files.")
    used = encoding or _detected(data)
    try:
        text = data.decode(used)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"It cannot be read as {used} ({error}). Save it as UTF-8, or give --encoding.") from None
    if notes is not None and not encoding and not text.isascii() and not used.lower().startswith("utf"):
        notes.append(f"It is not Unicode, and was read as {used}. --encoding overrides that.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _detected(data: bytes) -> str:
    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True)
    if guess["encoding"] is None:
        raise InputError("It holds control characters, so it does not look like text. If it is, give --encoding utf-8.")
    if guess["confidence"] < _LEAST_CONFIDENCE and guess["encoding"].lower() != _COMMONEST:
        raise InputError("It is not UTF-8, and its encoding is unclear. Give one, such as --encoding cp1252.")
    return guess["encoding"]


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
        if not (level := [item for each in nested for item in each]):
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


def some_of(items: list[Any], most: int = 5) -> str:
    """The first few, for a message."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")
