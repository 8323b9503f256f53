"""The archive as one `Memory` uses it. Each call names the owners that it is for."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.storage.draining import Progress
from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.lance import MissingPassageError, resolve_location
from memshelf.archival.storage.record import StoredRecord
from memshelf.archival.storage.record_queries import passage_pages, read_passages
from memshelf.archival.upkeep.rebuild import Track, finish_purge, purge_is_unfinished, reindex
from memshelf.archival.upkeep.runtime import Runtime, get_runtime
from memshelf.archival.upkeep.worker import BATCH
from memshelf.base.errors import ConfigError, ModelError, StoreError
from memshelf.base.store.database import Place, Store
from memshelf.base.store.owners import Version

if TYPE_CHECKING:
    from memshelf.archival.embedding.vectors import Floats
    from memshelf.archival.search.ranking import Found

Result = TypeVar("Result")

_OVERFULL = 8 * BATCH  # an inbox this long is drained by `close`, since no process has lived long enough to do it
_CLOSE_WAIT = 3.0  # seconds, for a batch that the worker is writing


class Archive:
    def __init__(self, store: Store, location: Place | None, embedder: Embedder | None) -> None:
        self._store, self._embedder = store, embedder
        self.location = resolve_location(store, location)
        self._written: set[str] = set()  # the owners that this object has archived text for

    @property
    def runtime(self) -> Runtime:
        return get_runtime(self._store, self.location, None if self._embedder is None else self._embedder.name)

    def search(
        self,
        owners: Mapping[str, Version],
        unarchived: Sequence[StoredRecord],
        query: str,
        now: datetime,
        wanted: Filter,
        top_k: int,
    ) -> "list[Found]":
        searcher = self.runtime.searcher
        return _past_a_purge(lambda: searcher.search(self._embedder, owners, unarchived, query, now, wanted, top_k))

    def get(self, owners: Sequence[str], ids: Collection[str]) -> list[StoredRecord]:
        """Those passages, hidden ones too, with their text."""
        with self._store.read() as connection:
            listed = read_passages(connection, owners, ids)
        return self.with_text(listed)

    def passages(self, owner: str, wanted: Filter) -> Iterator[list[StoredRecord]]:
        """Pages of the owner's passages that pass the filter, in order of arrival, with their text."""
        return map(self.with_text, passage_pages(self._store.read, owner, wanted))

    def with_text(self, listed: Sequence[StoredRecord]) -> list[StoredRecord]:
        """The records, with the text that the inbox lacked. Any that a purge has taken meanwhile are left out."""
        try:
            return self.runtime.lance.with_text(listed)
        except MissingPassageError:
            with self._store.read() as connection:
                owners, ids = list({record.owner for record in listed}), [record.id for record in listed]
                left = {record.key: record for record in read_passages(connection, owners, ids)}
            return self.runtime.lance.with_text([left[record.key] for record in listed if record.key in left])

    def embed(self, texts: Sequence[str]) -> "Floats | None":
        """A unit vector for each text, or None with `embedder: none`."""
        if self._embedder is None:
            return None
        import numpy as np

        from memshelf.archival.embedding.recent import recent_vectors

        return recent_vectors(self._embedder, texts) if texts else np.zeros((0, 0), np.float32)

    def nudge(self, owners: Collection[str]) -> None:
        """Tell the background worker that these owners' text has joined the inbox."""
        self._written.update(owners)
        self.runtime.worker.nudge(owners, self._embedder)

    def maintain(self, owners: Iterable[str], progress: Progress | None = None) -> None:
        """Embed what waits, move it to LanceDB, and keep up the files and indexes. With no model, it all waits on."""
        drainer = self.runtime.drainer
        if purge_is_unfinished(self._store):
            with self._store.maintainer():
                finish_purge(self._store, drainer.lance)
        with suppress(ModelError):
            drainer.embed_waiting(self._embedder, owners, progress)
            drainer.drain(wait=True)

    def reindex(self, track: Track | None = None) -> int:
        """Embed the whole store's passages with this embedder, if they have another's vectors. Returns how many."""
        drainer = self.runtime.drainer
        with self._store.maintainer():
            count = reindex(self._store, drainer.lance, self._embedder, track)
        for owner in drainer.owners_with_unembedded() if count else ():
            drainer.embed(self._embedder, owner)
        drainer.drain(wait=True)
        return count

    def close(self) -> None:
        written, self._written = self._written, set()
        if not written or self._store.was_removed():
            return
        drainer = self.runtime.drainer
        # The passages are safe in the inbox, and the next search or maintain() reports any fault.
        with suppress(ModelError, ConfigError, StoreError):
            if drainer.waiting(_OVERFULL) == _OVERFULL:
                drainer.embed_waiting(self._embedder, written)
                drainer.drain(wait=False)
        if drainer.draining.acquire(timeout=_CLOSE_WAIT):  # the caller may be about to copy or delete the folder
            drainer.draining.release()


def _past_a_purge(read: Callable[[], Result]) -> Result:
    """A purge may take a passage between the reading of its row and of its text. A second try does not list it."""
    try:
        return read()
    except MissingPassageError:
        return read()
