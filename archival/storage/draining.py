"""Emptying the inbox: embed what waits there, then move it to LanceDB in batches."""

import random
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import groupby
from weakref import WeakValueDictionary

from memshelf.archival.embedding.embedders import Embedder, LocalModel
from memshelf.archival.storage import inbox
from memshelf.archival.storage.cache import drop_cache, extend_cache, read_epoch
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.record import Content, StoredRecord
from memshelf.archival.storage.record_queries import position_before_last
from memshelf.base.background import is_stopping
from memshelf.base.errors import ConfigError
from memshelf.base.store.database import Store
from memshelf.base.store.owners import busy_owners
from memshelf.base.store.properties import claim_property, get_property
from memshelf.base.store.statements import Transaction
from memshelf.language.terms import terms

Progress = Callable[[int], object]

EXACT_CHUNKS = 150_000  # an archive with no more than this is cached, and searched exactly from memory
EMBEDDER_PROPERTY = "embedder"
NO_EMBEDDER = "none"

_EMBED_BATCH = 128
_DRAIN_BATCH = 10_000
_BATCH_CHARACTERS = 1_000  # on average; a batch of longer passages is cut short


class Drainer:
    """Serves all the agents whose embedders have one name. It holds none of them: each call brings its own."""

    def __init__(self, store: Store, lance: LanceArchive, embedder_name: str | None) -> None:
        self.store, self.lance, self._embedder_name = store, lance, embedder_name
        self.draining = threading.Lock()
        self._embedding: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()  # by owner

    def waiting(self, most: int | None = None) -> int:
        with self.store.read() as connection:
            return inbox.count_waiting(connection, most)

    def owners_with_unembedded(self) -> list[str]:
        """In random order, so that processes seldom embed the same one."""
        with self.store.read() as connection:
            owners = inbox.owners_with_unembedded(connection)
        return random.SystemRandom().sample(owners, len(owners))

    def check_embedder(self, connection: Transaction, width: int, *, record: bool = False) -> None:
        """Refuse to mix two models' vectors. The first to store any is recorded as the store's."""
        ours = describe_embedder(self._embedder_name, width)
        recorded = get_property(connection, EMBEDDER_PROPERTY, hold=record)
        if recorded is None and record:
            recorded = claim_property(connection, EMBEDDER_PROPERTY, ours)
        if recorded not in (None, ours):
            raise ConfigError(
                f"The archive was embedded with {recorded}, and is now opened with {ours}. Name that one in the "
                "definitions, or run `memshelf reindex` to embed the stored text with this one."
            )

    def embed_waiting(self, embedder: Embedder | None, owners: Iterable[str], progress: Progress | None = None) -> None:
        """A host's embedder may send text anywhere, so it gets only these owners'. A local model does the store's."""
        if isinstance(embedder, LocalModel):
            owners = self.owners_with_unembedded()
        for owner in owners:
            self.embed(embedder, owner, progress)

    def embed(self, embedder: Embedder | None, owner: str, progress: Progress | None = None) -> None:
        """Give vectors to the owner's texts that wait for them."""
        if embedder is None:
            return
        after, turn = "", self._embedding.setdefault(owner, threading.Lock())
        while not is_stopping():
            with turn:  # a search and the worker share the work and do not repeat it
                done = self._embed_batch(embedder, owner, after)
            if progress and done:
                progress(len(done))
            if len(done) < _EMBED_BATCH:
                return
            after = done[-1]

    def drain(self, *, wait: bool) -> None:
        """Move what is embedded to LanceDB and tidy it. Without `wait`, leave that to a maintainer already at work."""
        with self.store.maintainer(wait=wait) as chosen:
            moved = 0
            # Only what is waiting now: to chase a busy writer would make a file for every few passages.
            goal = self.waiting() if chosen else 0
            while moved < goal and not is_stopping():
                with self.draining:
                    count = self._drain_batch()
                if not count:
                    break
                moved += count
            if chosen and not is_stopping() and (moved or (wait and self._may_need_indexes())):
                self.lance.tidy()

    def is_large(self, owner: str) -> bool:
        """Whether its archive is too large to search from memory. LanceDB is loaded only if SQL cannot tell."""
        with self.store.read() as connection:
            if not (position := position_before_last(connection, owner, EXACT_CHUNKS // 8)):
                return False
            if position_before_last(connection, owner, EXACT_CHUNKS):
                return True
        return self._oldest_waiting(owner) > position and self.lance.chunks(owner) > EXACT_CHUNKS

    def drained_up_to(self, owner: str, position: int) -> int:
        """Make LanceDB searchable up to a position of a large archive, and return how far it really is."""
        if self._oldest_waiting(owner) <= position - _DRAIN_BATCH:  # too many to search from memory
            self.drain(wait=True)
        return min(position, self._oldest_waiting(owner) - 1)

    def _oldest_waiting(self, owner: str) -> int:
        with self.store.read() as connection:
            return inbox.oldest_position(connection, owner)

    def _may_need_indexes(self) -> bool:
        """A maintainer may have been killed after its last drain, while it built them."""
        with self.store.read() as connection:
            busy = busy_owners(connection, EXACT_CHUNKS // 8)
        return any(self._oldest_waiting(owner) == sys.maxsize and self.is_large(owner) for owner in busy)

    def _embed_batch(self, embedder: Embedder, owner: str, after: str) -> list[str]:
        with self.store.read() as connection:
            texts = inbox.unembedded(connection, owner, after, _EMBED_BATCH)
        if texts:
            from memshelf.archival.embedding.vectors import passage_vectors

            vectors, width = passage_vectors(embedder, list(texts.values()))
            with self.store.write() as connection:
                self.check_embedder(connection, width, record=True)
                inbox.set_vectors(connection, owner, dict(zip(texts, vectors, strict=True)))
        return list(texts)

    def _drain_batch(self) -> int:
        batch, width = self._next_batch()
        if not batch:
            return 0
        self.lance.add(batch, width)
        for owner, group in groupby(batch if self.store.folder else [], lambda pair: pair[0].owner):
            if (epoch := read_epoch(self.store, owner)) and not self.is_large(owner):
                extend_cache(self.store, owner, epoch, {record.id: content for record, content in group})
            else:
                drop_cache(self.store, owner)
        with self.store.write() as connection:
            inbox.remove_drained(connection, [record for record, _ in batch])
        return len(batch)

    def _next_batch(self) -> tuple[list[tuple[StoredRecord, Content]], int]:
        """Passages that are ready to move, and their vectors' width."""
        batch, room = [], _DRAIN_BATCH * _BATCH_CHARACTERS
        has_model = self._embedder_name is not None
        with self.store.read() as connection:
            recorded = get_property(connection, EMBEDDER_PROPERTY)
            if not has_model and recorded not in (None, NO_EMBEDDER):
                return [], 0  # these wait for the store's own model
            with closing(inbox.oldest_first(connection, _DRAIN_BATCH, embedded=has_model)) as ready:
                for record, vectors in ready:
                    batch.append((record, content_of(record.text, vectors)))
                    if (room := room - len(record.text)) < 0:
                        break
        width = width_of(recorded)
        if batch:
            with self.store.write() as connection:
                self.check_embedder(connection, width, record=True)
        return batch, width


def content_of(text: str, vectors: bytes) -> Content:
    return Content(text, " ".join(terms(text)), vectors)


def describe_embedder(name: str | None, width: int) -> str:
    """The embedder as the store records it."""
    return NO_EMBEDDER if name is None else f"{name} ({width} dimensions)"


def width_of(recorded: str | None) -> int:
    return 0 if recorded is None or recorded == NO_EMBEDDER else int(recorded.rpartition("(")[2].split()[0])
