"""A disposable copy of a small archive's content, so that a process's first search need not load LanceDB.

The file is a run of checksummed frames, and is only ever appended to. A damaged one is deleted and fills again.
"""

import hashlib
import json
import os
import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from memshelf.archival.storage.record import Content
from memshelf.base.store.database import Store
from memshelf.base.store.owners import read_epochs, read_versions

_HEADER = struct.Struct("<QQI")  # the sizes of the listing and the vectors, and their checksum


def read_epoch(store: Store, owner: str) -> str | None:
    """The epoch that the owner's cache file is named for. None if the owner was purged."""
    with store.read() as connection:
        version = read_versions(connection, [owner]).get(owner)
    return version and version.epoch


def read_cache(store: Store, owner: str, epoch: str) -> dict[str, Content]:
    found: dict[str, Content] = {}
    if store.folder is None:
        return found
    path = _path(store.folder, owner, epoch)
    with suppress(OSError):
        rest = memoryview(path.read_bytes())
        while len(rest) >= _HEADER.size:
            listed, size, checksum = _HEADER.unpack_from(rest)
            frame = rest[_HEADER.size :][: listed + size]
            if not listed or zlib.crc32(frame) != checksum:
                break
            start = listed
            for passage_id, text, words, length in json.loads(bytes(frame[:listed])):
                found[passage_id] = Content(text, words, frame[start : start + length])
                start += length
            rest = rest[_HEADER.size + len(frame) :]
        if rest:
            path.unlink()
            return {}
    return found


def extend_cache(store: Store, owner: str, epoch: str, contents: Mapping[str, Content]) -> None:
    if store.folder is None:
        return
    listing = json.dumps([[key, text, words, len(vectors)] for key, (text, words, vectors) in contents.items()])
    frame = b"".join([listing.encode(), *(content.vectors for content in contents.values())])
    path = _path(store.folder, owner, epoch)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if not path.exists():
            drop_cache(store, owner)  # those of earlier epochs
        with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_HEADER.pack(len(listing), len(frame) - len(listing), zlib.crc32(frame)) + frame)


def drop_cache(store: Store, owner: str) -> None:
    """Delete the owner's files, of every epoch."""
    if store.folder is not None:
        pattern = _path(store.folder, owner, "*")
        for path in pattern.parent.glob(pattern.name):
            path.unlink(missing_ok=True)


def drop_stale_caches(store: Store) -> None:
    """Delete the files of every epoch that has ended. They hold text, so a purge must call this."""
    if store.folder is not None:
        paths = list(store.folder.glob("cache/*"))
        with store.read() as connection:
            epochs = set(read_epochs(connection).values())
        for path in paths:
            if path.suffix[1:] not in epochs:
                path.unlink(missing_ok=True)


def _path(folder: Path, owner: str, epoch: str) -> Path:
    return folder / "cache" / f"{hashlib.blake2b(owner.encode(), digest_size=12).hexdigest()}.{epoch}"
