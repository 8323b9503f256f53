"""One owner's passages in memory, kept level with the store."""

import threading
from collections.abc import Sequence

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.embedding.vectors import passage_vectors
from memshelf.archival.search.candidates import OlderPassages
from memshelf.archival.search.pool import Pool
from memshelf.archival.storage.cache import drop_cache, extend_cache, read_cache, read_epoch
from memshelf.archival.storage.draining import EXACT_CHUNKS, Drainer, content_of
from memshelf.archival.storage.record import Content, StoredRecord
from memshelf.archival.storage.record_queries import changed_since, position_before_last
from memshelf.base.store.owners import Version
from memshelf.base.store.statements import batches

RECENT_PASSAGES = 500  # what a large archive keeps in memory at first


class OwnerIndex:
    """Holds all of a small archive. Of a large one it holds the newest passages, and LanceDB finds the others."""

    def __init__(self, drainer: Drainer, owner: str, version: Version, width: int) -> None:
        self._drainer, self.owner, self.first_version = drainer, owner, version
        self.pool = Pool(width)
        self.boundary = 0  # the pool holds the passages after this position
        self.cursor = 0  # and every change up to this archive revision
        self.older: OlderPassages | None = None  # the passages up to the boundary
        self._first_size = 0
        self._refreshing = threading.Lock()

    def is_outgrown(self, revision: int) -> bool:
        """Whether starting again would be better than catching up."""
        if not self.cursor or revision <= self.cursor:
            return False
        most = 4 * RECENT_PASSAGES if self.boundary else EXACT_CHUNKS
        # The first size may be over the mark, while the inbox is long.
        return self._size() + revision - self.cursor > max(most, self._first_size + RECENT_PASSAGES)

    def refresh(self, revision: int, embedder: Embedder | None, scoring: threading.Lock) -> None:
        """Catch up with the archive's revision. `scoring` is held only while the pool changes."""
        with self._refreshing:
            if revision <= self.cursor:
                return
            self._drainer.embed(embedder, self.owner)
            if not self.cursor:
                self._start()
            with self._drainer.store.read() as connection:
                if self.pool.width:
                    self._drainer.check_embedder(connection, self.pool.width)
                changed = changed_since(connection, self.owner, self.cursor or self.boundary)
            new = [row for row in changed if row[0].id not in self.pool.rows and row[0].position > self.boundary]
            new.sort(key=lambda row: row[0].position)
            contents = self._contents(new, embedder)
            with scoring:
                for record, _ in changed:
                    if record.id in self.pool.rows:
                        self.pool.change(record)
                self.pool.add((record, contents[record.id]) for record, _ in new)
            self.cursor, self._first_size = revision, self._first_size or self._size()

    def _size(self) -> int:
        return max(len(self.pool), len(self.pool.vectors))

    def _start(self) -> None:
        drainer = self._drainer
        if not drainer.is_large(self.owner):
            return
        with drainer.store.read() as connection:
            boundary = position_before_last(connection, self.owner, RECENT_PASSAGES)
        if boundary := drainer.drained_up_to(self.owner, boundary):
            self.older = OlderPassages(drainer.store, drainer.lance, self.owner, boundary, self.pool.width)
        self.boundary = boundary

    def _contents(
        self, rows: Sequence[tuple[StoredRecord, bytes | None]], embedder: Embedder | None
    ) -> dict[str, Content]:
        """The content of each passage: from its inbox row, else from the cache file, else from LanceDB."""
        found = {record.id: content_of(record.text, vectors or b"") for record, vectors in rows if record.text}
        # Any that arrived since the inbox was embedded, a moment ago.
        if embedder and (late := [id for id, content in found.items() if not content.vectors]):
            for id, vectors in zip(late, passage_vectors(embedder, [found[id].text for id in late])[0], strict=True):
                found[id] = found[id]._replace(vectors=vectors)
        if len(found) < len(rows) and not self.boundary:
            found = read_cache(self._drainer.store, self.owner, self.first_version.epoch) | found
        for page in batches([record for record, _ in rows if record.id not in found]):
            contents = self._drainer.lance.contents(page)
            fetched = {record.id: content for record, content in zip(page, contents, strict=True)}
            found |= fetched
            if not self.boundary:
                self._cache(fetched)
        return found

    def _cache(self, contents: dict[str, Content]) -> None:
        store, epoch = self._drainer.store, self.first_version.epoch
        extend_cache(store, self.owner, epoch, contents)
        if read_epoch(store, self.owner) != epoch:
            drop_cache(store, self.owner)  # a purge ran meanwhile
