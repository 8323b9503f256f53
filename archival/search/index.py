"""One scope's passages in memory, kept level with the store."""

import threading
from collections.abc import Sequence

from sqlalchemy import bindparam, select

from memshelf.archival.embedding.vectors import passage_vectors
from memshelf.archival.search.candidates import OlderPassages
from memshelf.archival.search.pool import Pool
from memshelf.archival.storage.cache import drop_cache, extend_cache, read_cache
from memshelf.archival.storage.draining import EXACT_CHUNKS, Upkeep, newest_beyond
from memshelf.archival.storage.reading import PAGE, WITH_TEXT
from memshelf.archival.storage.record import Content, Facts
from memshelf.base.store.schema import inbox, passages, scopes
from memshelf.language.terms import terms

RECENT_PASSAGES = 500  # what a large scope keeps in memory at first

_CHANGED = (
    WITH_TEXT.add_columns(inbox.c.vectors)
    .where(passages.c.scope == bindparam("scope"), passages.c.revision > bindparam("cursor"))
    .order_by(passages.c.revision)
)


class ScopeIndex:
    """Holds all of a small scope. Of a large one it holds the newest passages, and LanceDB finds the others."""

    def __init__(self, upkeep: Upkeep, scope: str, epoch: str, width: int) -> None:
        self._upkeep, self.scope, self.epoch = upkeep, scope, epoch
        self.pool = Pool(width)
        self.boundary = 0  # the pool holds the passages after this position
        self.cursor = 0  # and every change up to this revision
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

    def refresh(self, revision: int, scoring: threading.Lock) -> None:
        """Catch up with the scope's revision. `scoring` is held only while the pool changes."""
        with self._refreshing:
            if revision <= self.cursor:
                return
            self._upkeep.embed(self.scope)
            if not self.cursor:
                self._start()
            with self._upkeep.store.read() as connection:
                if self.pool.width:
                    self._upkeep.check_embedder(connection, self.pool.width)
                rows = connection.execute(_CHANGED, {"scope": self.scope, "cursor": self.cursor or self.boundary}).all()
            changed = [(Facts._make(row[:-2]), row[-2], row[-1]) for row in rows]
            new = [row for row in changed if row[0].id not in self.pool.rows and row[0].position > self.boundary]
            new.sort(key=lambda row: row[0].position)
            contents = self._contents(new)
            with scoring:
                for facts, _, _ in changed:
                    if facts.id in self.pool.rows:
                        self.pool.change(facts)
                self.pool.add((facts, contents[facts.id]) for facts, _, _ in new)
            self.cursor, self._first_size = revision, self._first_size or self._size()

    def _size(self) -> int:
        return max(len(self.pool), len(self.pool.vectors))

    def _start(self) -> None:
        if not self._upkeep.is_large(self.scope):
            return
        with self._upkeep.store.read() as connection:
            boundary = newest_beyond(connection, self.scope, RECENT_PASSAGES)
        if boundary := self._upkeep.drained_up_to(self.scope, boundary):
            self.older = OlderPassages(self._upkeep.store, self._upkeep.lance, self.scope, boundary, self.pool.width)
        self.boundary = boundary

    def _contents(self, rows: Sequence[tuple[Facts, str | None, bytes | None]]) -> dict[str, Content]:
        """The content of each passage: from its inbox row, else from the cache file, else from LanceDB."""
        upkeep = self._upkeep
        found = {
            facts.id: Content(text, " ".join(terms(text)), vectors or b"") for facts, text, vectors in rows if text
        }
        # Any that arrived since the scope was embedded, a moment ago.
        if upkeep.embedder and (late := [key for key, content in found.items() if not content.vectors]):
            for key, vectors in zip(
                late, passage_vectors(upkeep.embedder, [found[key].text for key in late])[0], strict=True
            ):
                found[key] = found[key]._replace(vectors=vectors)
        if len(found) < len(rows) and not self.boundary:
            found = read_cache(upkeep.store, self.scope, self.epoch) | found
        missing = [facts for facts, _, _ in rows if facts.id not in found]
        for start in range(0, len(missing), PAGE):
            page = missing[start : start + PAGE]
            fetched = {facts.id: content for facts, content in zip(page, upkeep.lance.contents(page), strict=True)}
            found |= fetched
            if not self.boundary:
                self._cache(fetched)
        return found

    def _cache(self, contents: dict[str, Content]) -> None:
        store = self._upkeep.store
        extend_cache(store, self.scope, self.epoch, contents)
        with store.read() as connection:
            if connection.scalar(select(scopes.c.epoch).where(scopes.c.name == self.scope)) != self.epoch:
                drop_cache(store, self.scope)  # a purge ran meanwhile
