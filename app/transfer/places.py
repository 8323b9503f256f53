"""Which store and archive a transfer works on."""

import os

from memshelf.archival.lance import LanceArchive
from memshelf.base.store import Store, open_store

Place = str | os.PathLike[str]


def open_places(store: Place | None, archive: Place | None, *, create: bool) -> tuple[Store, LanceArchive]:
    """With the defaults that `Memory` has."""
    opened = open_store(store or os.environ.get("MEMSHELF_STORE") or ".memshelf", create=create)
    return opened, LanceArchive(opened, os.fspath(archive or os.environ.get("MEMSHELF_ARCHIVE", "")) or None)
