"""A search from end to end: bring each scope up to date, gather its passages, and rank them together."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import bindparam, exists, select

from memshelf.archival.embedding.vectors import passage_vectors, unit_vectors
from memshelf.archival.search.index import ScopeIndex
from memshelf.archival.search.pool import Pool
from memshelf.archival.search.query import read_query
from memshelf.archival.search.ranking import Found, rank
from memshelf.archival.storage.draining import Upkeep
from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.record import Content, Facts, Passage
from memshelf.base.store.schema import links, scopes
from memshelf.language.terms import terms

_INDEX_BYTES = 512_000_000  # for all of a store's scopes; the least recently searched are dropped
_MOST_INDEXES = 2_000
_LOOSE_TEXTS = 5_000  # unarchived passages whose vectors are remembered

_STATE = select(scopes.c.epoch, scopes.c.passage_revision, exists().where(links.c.scope == scopes.c.name)).where(
    scopes.c.name == bindparam("scope")
)


class Searcher:
    def __init__(self, upkeep: Upkeep) -> None:
        self._upkeep = upkeep
        self._width = 0  # of the embedder's vectors
        self._indexes: OrderedDict[str, ScopeIndex] = OrderedDict()
        self._loose: dict[str, Content] = {}
        self._last_loose: tuple[list[Passage], Pool] | None = None  # most searches bring the same ones again
        self._lock = threading.Lock()  # over the indexes and their pools; never held for a model or the disk

    def search(
        self, names: Sequence[str], text: str, now: datetime, wanted: Filter, top_k: int, also: Sequence[Passage]
    ) -> tuple[list[Found], bool]:
        """The best passages of the named scopes, and whether those scopes hold any links."""
        with self._upkeep.store.read() as connection:
            states = {name: row for name in names if (row := connection.execute(_STATE, {"scope": name}).first())}
        if not also and not any(revision for _, revision, _ in states.values()):
            return [], False
        embedder = self._upkeep.embedder
        if embedder and not self._width:
            self._width = unit_vectors(embedder, ["width"], query=True).shape[1]
        indexes = [self._index(name, epoch, revision) for name, (epoch, revision, _) in states.items()]
        pools = [index.pool for index in indexes] + ([self._loose_pool(also)] if also else [])
        large = [index.older for index in indexes if index.older]
        with self._lock:
            query = read_query(text, pools + [older.statistics for older in large], now)
        if embedder:
            query.vector = unit_vectors(embedder, [query.topic], query=True)[0]
        pools += [older.candidates(query, wanted, top_k) for older in large]
        with self._lock:
            found = rank(pools, query, wanted, top_k, [passage.id for passage in also])
        return found, any(has_links for _, _, has_links in states.values())

    def _index(self, scope: str, epoch: str, revision: int) -> ScopeIndex:
        with self._lock:
            index = self._indexes.get(scope)
            if index is not None and index.epoch != epoch:
                self._loose, self._last_loose = {}, None
            if index is None or index.epoch != epoch or index.is_outgrown(revision):
                index = self._indexes[scope] = ScopeIndex(self._upkeep, scope, epoch, self._width)
            self._indexes.move_to_end(scope)
        if revision > index.cursor:
            index.refresh(revision, self._lock)
            with self._lock:
                held = sum(each.pool.bytes for each in self._indexes.values())
                while len(self._indexes) > 1 and (held > _INDEX_BYTES or len(self._indexes) > _MOST_INDEXES):
                    held -= self._indexes.popitem(last=False)[1].pool.bytes
        return index

    def _loose_pool(self, passages: Sequence[Passage]) -> Pool:
        if (last := self._last_loose) and last[0] == list(passages):
            return last[1]
        embedder, known = self._upkeep.embedder, self._loose
        if len(known) > _LOOSE_TEXTS:
            known = self._loose = {}
        if new := list({passage.text for passage in passages if passage.text not in known}):
            vectors = passage_vectors(embedder, new)[0] if embedder else [b""] * len(new)
            known |= {text: Content(text, " ".join(terms(text)), each) for text, each in zip(new, vectors, strict=True)}
        pool = Pool(self._width)
        pool.add((Facts.of(passage, position), known[passage.text]) for position, passage in enumerate(passages))
        self._last_loose = list(passages), pool
        return pool
