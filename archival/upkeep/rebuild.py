"""Replaces the LanceDB table with a fresh one. This is how text is erased, damage left behind and a model changed.

Deleting rows would leave their text in LanceDB's data, index and transaction files. A table that never held it has
none. The old table serves searches until one SQL transaction names the new one, so a kill at any point does no harm.
Only the maintainer may call these functions.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from typing import Any

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.storage import inbox
from memshelf.archival.storage.cache import drop_stale_caches
from memshelf.archival.storage.draining import EMBEDDER_PROPERTY, content_of, describe_embedder, width_of
from memshelf.archival.storage.lance import TABLE_PROPERTY, LanceArchive, family_of
from memshelf.archival.storage.lance_rows import to_rows, values
from memshelf.archival.storage.record import StoredRecord
from memshelf.archival.storage.record_queries import count_passages, drained
from memshelf.base.errors import StoreError
from memshelf.base.store.database import Store
from memshelf.base.store.owners import lock_owners, renew_epochs
from memshelf.base.store.properties import get_property, set_property

Track = Callable[[int, int], object]  # how many passages are done, and out of how many

PURGE_PROPERTY = "unfinished purge"  # set with the deletion, and cleared once the files are clean

_COPIED_AT_ONCE = 10_000  # rows
_PROBED_FROM = 100  # rows that cannot be read
_EMBEDDED_AT_ONCE = 1_000  # the most work that a kill can waste


class Tally:
    """Ticks off a table's rows against the passages that have left the inbox. It holds hashes, to stay small."""

    def __init__(self, store: Store) -> None:
        self.listed = {hash((record.owner, record.id, record.position, 0)) for record in drained(store.read)}
        self.found = 0  # passages
        self.repeated = 0  # rows
        self._seen: set[int] = set()

    def keep(self, rows: Any) -> Any:
        """The rows that belong to a listed passage and have not been seen before."""
        wanted = []
        for owner, passage_id, position, part in values(rows, "scope", "id", "position", "part"):
            key = hash((owner, passage_id, position, part))
            wanted.append(key not in self._seen and hash((owner, passage_id, position, 0)) in self.listed)
            self.repeated += key in self._seen
            self._seen.add(key)
            self.found += wanted[-1] and not part
        return rows.filter(wanted)

    def lacks(self, record: StoredRecord) -> bool:
        key = hash((record.owner, record.id, record.position, 0))
        return key in self.listed and key not in self._seen


def table_pages(table: Any, size: int = _COPIED_AT_ONCE, *, salvage: LanceArchive | None = None) -> Iterator[Any]:
    """All the table's rows, read without its indexes. With `salvage`, all that can be read while it is reachable."""

    def read(offsets: range) -> Iterator[Any]:
        try:
            yield table.take_offsets(list(offsets)).to_arrow()
        except (OSError, RuntimeError, ValueError):
            if not salvage:
                raise
            if len(offsets) > _PROBED_FROM:
                salvage.tables()  # an outage fails here, and is not taken for damage
            if half := len(offsets) // 2:
                yield from read(offsets[:half])
                yield from read(offsets[half:])

    every = range(table.count_rows())
    for start in every[::size]:
        yield from read(every[start : start + size])


def copy_table(store: Store, lance: LanceArchive, track: Track | None = None, *, salvage: bool = False) -> None:
    """Leave one table, which holds only what the store lists. With `salvage`, the old one may be damaged or gone."""
    if (old := lance.table_name()) is None:
        return
    tally, source = Tally(store), None
    with suppress(StoreError) if salvage else nullcontext():
        source = lance.open(old)
    with store.read() as connection:
        width = width_of(get_property(connection, EMBEDDER_PROPERTY))
    drop_spare_tables(lance)
    target = lance.create(name := family_of(old) + secrets.token_hex(4), width)
    with lance.explained():
        for rows in () if source is None else table_pages(source, salvage=lance if salvage else None):
            if len(kept := tally.keep(rows)):
                target.add(kept)
            if track:
                track(tally.found, len(tally.listed))
        if salvage and tally.found < len(tally.listed):
            raise RuntimeError("some rows that could be read a moment ago now cannot")
        lance.tidy(target)
    with store.write() as connection:
        set_property(connection, TABLE_PROPERTY, name)
    drop_spare_tables(lance)


def drop_spare_tables(lance: LanceArchive, *, but: str | None = None) -> None:
    for name in set(lance.tables()) - {lance.table_name(), but}:
        lance.drop(name)
    lance.forget_handle()


def purge_is_unfinished(store: Store) -> bool:
    with store.read() as connection:
        return get_property(connection, PURGE_PROPERTY) is not None


def finish_purge(store: Store, lance: LanceArchive, track: Track | None = None) -> None:
    """Clear what a purge has deleted out of every file, unless that is done."""
    if not purge_is_unfinished(store):
        return
    try:
        drop_stale_caches(store)
        store.scrub()
        copy_table(store, lance, track)
    except (StoreError, OSError) as error:
        raise StoreError(
            f"The purged text is out of the memory, but not yet out of every file. {error} "
            "The next purge, doctor or maintain finishes the work."
        ) from None
    with store.write() as connection:
        set_property(connection, PURGE_PROPERTY, None)


def reindex(store: Store, lance: LanceArchive, embedder: Embedder | None, track: Track | None = None) -> int:
    """Make this embedder the store's. Returns how many passages had another's vectors."""
    width = _embedded(embedder, ["width"])[1]
    wanted = describe_embedder(embedder.name if embedder else None, width)
    with store.read() as connection:
        recorded = get_property(connection, EMBEDDER_PROPERTY)
    if recorded in (None, wanted):
        drop_spare_tables(lance)
        return 0
    name = _embed_table(store, lance, embedder, wanted, track)
    with store.write() as connection:
        set_property(
            connection, EMBEDDER_PROPERTY, wanted
        )  # first, since this waits for those who are storing old vectors
        set_property(connection, TABLE_PROPERTY, name)
        lock_owners(connection, None)
        renew_epochs(connection, None)
        inbox.clear_vectors(connection)
        count = count_passages(connection, None)
    drop_stale_caches(store)
    drop_spare_tables(lance)
    return count


def _embed_table(
    store: Store, lance: LanceArchive, embedder: Embedder | None, wanted: str, track: Track | None
) -> str | None:
    """Fill a table with the new embedder's vectors, going on from where an earlier try stopped. Returns its name."""
    width = width_of(wanted)
    if (old := lance.table_name()) is None:
        return None
    name = family_of(old) + hashlib.blake2b(f"{old} {wanted}".encode(), digest_size=4).hexdigest()
    source, tally = lance.open(old), Tally(store)
    drop_spare_tables(lance, but=name)
    try:
        target = lance.open(name)
    except StoreError:
        if name in lance.tables() and lance.folder:  # killed while it was being created
            lance.drop(name)
        target = lance.create(name, width)
    with lance.explained():
        for rows in table_pages(target):
            tally.keep(rows)
        for rows in table_pages(source, _EMBEDDED_AT_ONCE):
            if track:
                track(tally.found, len(tally.listed))
            found = values(tally.keep(rows), "scope", "id", "position", "at", "text")
            if todo := [(StoredRecord(*key), text) for *key, text in found if text is not None]:
                vectors = _embedded(embedder, [text for _, text in todo])[0]
                contents = [
                    (record, content_of(text, each)) for (record, text), each in zip(todo, vectors, strict=True)
                ]
                target.add(to_rows(contents, width))
        if track:
            track(tally.found, len(tally.listed))
        lance.tidy(target)
    return name


def _embedded(embedder: Embedder | None, texts: list[str]) -> tuple[list[bytes], int]:
    from memshelf.archival.embedding.vectors import passage_vectors

    return passage_vectors(embedder, texts) if embedder else ([b""] * len(texts), 0)
