"""A search from end to end: bring each owner's index up to date, gather its passages, and rank them together."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from datetime import datetime

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.embedding.vectors import passage_vectors, unit_vectors
from memshelf.archival.search.index import OwnerIndex
from memshelf.archival.search.pool import Pool
from memshelf.archival.search.query import read_query
from memshelf.archival.search.ranking import Found, rank
from memshelf.archival.storage.draining import Drainer, content_of
from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.record import Content, StoredRecord
from memshelf.base.store.owners import Version

_INDEX_BYTES = 512_000_000  # for all of a store's owners; the least recently searched are dropped
_MOST_INDEXES = 2_000
_UNARCHIVED_TEXTS = 5_000  # whose vectors are remembered


class Searcher:
    def __init__(self, drainer: Drainer) -> None:
        self._drainer = drainer
        self._width = 0  # of the embedder's vectors
        self._indexes: OrderedDict[str, OwnerIndex] = OrderedDict()
        self._unarchived: dict[str, Content] = {}  # by text
        self._last_pool: tuple[list[StoredRecord], Pool] | None = None  # most searches bring the same entries again
        self._lock = threading.Lock()  # over the indexes and their pools; never held for a model or the disk

    def search(
        self,
        embedder: Embedder | None,
        owners: Mapping[str, Version],
        unarchived: Sequence[StoredRecord],
        text: str,
        now: datetime,
        wanted: Filter,
        top_k: int,
    ) -> list[Found]:
        """The best among the owners' archives and the records that are only in blocks."""
        if not unarchived and not any(version.archive_revision for version in owners.values()):
            return []
        if embedder and not self._width:
            self._width = unit_vectors(embedder, ["width"], query=True).shape[1]
        indexes = [self._index(embedder, owner, version) for owner, version in owners.items()]
        pools = [index.pool for index in indexes] + ([self._pool_of(embedder, unarchived)] if unarchived else [])
        large = [index.older for index in indexes if index.older]
        with self._lock:
            query = read_query(text, pools + [older.statistics for older in large], now)
        if embedder:
            query.vector = unit_vectors(embedder, [query.topic], query=True)[0]
        pools += [older.candidates(query, wanted, top_k) for older in large]
        with self._lock:
            return rank(pools, query, wanted, top_k)

    def _index(self, embedder: Embedder | None, owner: str, version: Version) -> OwnerIndex:
        revision = version.archive_revision
        with self._lock:
            index = self._indexes.get(owner)
            if index is not None and not version.continues(index.first_version):  # as after a purge
                index, self._unarchived, self._last_pool = None, {}, None
            if index is None or index.is_outgrown(revision):
                index = self._indexes[owner] = OwnerIndex(self._drainer, owner, version, self._width)
            self._indexes.move_to_end(owner)
        if revision > index.cursor:
            index.refresh(revision, embedder, self._lock)
            with self._lock:
                held = sum(each.pool.bytes for each in self._indexes.values())
                while len(self._indexes) > 1 and (held > _INDEX_BYTES or len(self._indexes) > _MOST_INDEXES):
                    held -= self._indexes.popitem(last=False)[1].pool.bytes
        return index

    def _pool_of(self, embedder: Embedder | None, records: Sequence[StoredRecord]) -> Pool:
        if (last := self._last_pool) and last[0] == list(records):
            return last[1]
        known = self._unarchived
        if len(known) > _UNARCHIVED_TEXTS:
            known = self._unarchived = {}
        if new := list({record.text for record in records if record.text not in known}):
            vectors = passage_vectors(embedder, new)[0] if embedder else [b""] * len(new)
            known |= {text: content_of(text, each) for text, each in zip(new, vectors, strict=True)}
        pool = Pool(self._width)
        pool.add((record, known[record.text]) for record in records)
        self._last_pool = list(records), pool
        return pool
