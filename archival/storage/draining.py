"""Emptying the inbox: embed what waits there, then move it to LanceDB in batches."""

import random
import sys
import threading
from collections.abc import Callable
from itertools import groupby
from weakref import WeakValueDictionary

from sqlalchemy import Connection, bindparam, delete, func, select, update

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.storage.cache import drop_cache, extend_cache
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.reading import IN_INBOX
from memshelf.archival.storage.record import FACT_COLUMNS, Content, Facts
from memshelf.base.errors import ConfigError
from memshelf.base.store.database import Store
from memshelf.base.store.properties import claim_property, get_property
from memshelf.base.store.schema import inbox, passages, scopes
from memshelf.language.terms import terms

Progress = Callable[[int], object]

EXACT_CHUNKS = 150_000  # a scope with no more than this is cached, and searched exactly from memory
EMBEDDER_PROPERTY = "embedder"
NO_EMBEDDER = "none"

_EMBED_BATCH = 128
_DRAIN_BATCH = 10_000
_BATCH_CHARACTERS = 1_000  # on average; a batch of longer passages is cut short

_ROW = (inbox.c.scope == bindparam("in_scope")) & (inbox.c.id == bindparam("with_id"))
_UNEMBEDDED = (
    select(inbox.c.id, inbox.c.text)
    .where(inbox.c.scope == bindparam("scope"), inbox.c.id > bindparam("after"), inbox.c.vectors.is_(None))
    .order_by(inbox.c.id)
    .limit(_EMBED_BATCH)
)
_SET_VECTORS = update(inbox).where(_ROW, inbox.c.vectors.is_(None))  # so it never waits for a row that is draining


class Upkeep:
    def __init__(self, store: Store, lance: LanceArchive, embedder: Embedder | None) -> None:
        self.store, self.lance, self.embedder = store, lance, embedder
        self.stopping = threading.Event()  # set at exit: the batch in hand is the last
        self.draining = threading.Lock()
        self._embedding: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()  # by scope

    def waiting(self, most: int | None = None) -> int:
        """How many passages are in the inbox, counting no further than `most`."""
        with self.store.read() as connection:
            return connection.scalar(select(func.count()).select_from(select(inbox.c.id).limit(most).subquery())) or 0

    def check_embedder(self, connection: Connection, width: int, *, record: bool = False) -> None:
        """Refuse to mix two models' vectors. The first to store any is recorded as the store's."""
        ours = describe_embedder(self.embedder, width)
        recorded = get_property(connection, EMBEDDER_PROPERTY, hold=record)
        if recorded is None and record:
            recorded = claim_property(connection, EMBEDDER_PROPERTY, ours)
        if recorded not in (None, ours):
            raise ConfigError(
                f"The archive was embedded with {recorded}, and is now opened with {ours}. Name that one in the "
                "definitions, or run `memshelf reindex` to embed the stored text with this one."
            )

    def embed(self, scope: str | None = None, progress: Progress | None = None) -> None:
        """Give vectors to the passages that wait for them, in one scope or in all."""
        if self.embedder is None:
            return
        if scope is None:
            with self.store.read() as connection:
                names = connection.scalars(select(inbox.c.scope).where(inbox.c.vectors.is_(None)).distinct()).all()
            for name in random.SystemRandom().sample(names, len(names)):  # so that processes seldom do the same one
                self.embed(name, progress)
            return
        after, turn = "", self._embedding.setdefault(scope, threading.Lock())
        while True:
            with turn:  # a search and the worker share the work and do not repeat it
                done = self._embed_batch(self.embedder, scope, after)
            if progress and done:
                progress(len(done))
            if len(done) < _EMBED_BATCH or self._interrupted():
                return
            after = done[-1]

    def drain(self, *, wait: bool) -> None:
        """Move what is embedded to LanceDB and tidy it. Without `wait`, leave that to a maintainer already at work."""
        with self.store.maintainer(wait=wait) as chosen:
            moved = 0
            # Only what is waiting now: to chase a busy writer would make a file for every few passages.
            goal = self.waiting() if chosen else 0
            while moved < goal and not self._interrupted():
                with self.draining:
                    count = self._drain_batch()
                if not count:
                    break
                moved += count
            if chosen and not self._interrupted() and (moved or (wait and self._may_need_indexes())):
                self.lance.tidy()

    def is_large(self, scope: str) -> bool:
        """Whether the scope is too large to search from memory. LanceDB is loaded only if SQL cannot tell."""
        with self.store.read() as connection:
            if not (position := newest_beyond(connection, scope, EXACT_CHUNKS // 8)):
                return False
            if newest_beyond(connection, scope, EXACT_CHUNKS):
                return True
        return self._oldest_waiting(scope) > position and self.lance.chunks(scope) > EXACT_CHUNKS

    def drained_up_to(self, scope: str, position: int) -> int:
        """Make LanceDB searchable up to a position of a large scope, and return how far it really is."""
        if self._oldest_waiting(scope) <= position - _DRAIN_BATCH:  # too many to search from memory
            self.drain(wait=True)
        return min(position, self._oldest_waiting(scope) - 1)

    def _oldest_waiting(self, scope: str) -> int:
        oldest = select(func.min(passages.c.position + 0)).select_from(inbox.join(passages, IN_INBOX))
        with self.store.read() as connection:
            return connection.scalar(oldest.where(inbox.c.scope == scope)) or sys.maxsize

    def _may_need_indexes(self) -> bool:
        """A maintainer may have been killed after its last drain, while it built them."""
        with self.store.read() as connection:
            busy = connection.scalars(select(scopes.c.name).where(scopes.c.passage_revision > EXACT_CHUNKS // 8)).all()
        return any(self._oldest_waiting(scope) == sys.maxsize and self.is_large(scope) for scope in busy)

    def _interrupted(self) -> bool:
        return self.stopping.is_set() and threading.current_thread().daemon

    def _embed_batch(self, embedder: Embedder, scope: str, after: str) -> list[str]:
        with self.store.read() as connection:
            rows = connection.execute(_UNEMBEDDED, {"scope": scope, "after": after}).all()
        if rows:
            from memshelf.archival.embedding.vectors import passage_vectors

            vectors, width = passage_vectors(embedder, [row.text for row in rows])
            with self.store.write() as connection:
                self.check_embedder(connection, width, record=True)
                keys = ({"in_scope": scope, "with_id": row.id} for row in rows)
                connection.execute(
                    _SET_VECTORS, [{**key, "vectors": each} for key, each in zip(keys, vectors, strict=True)]
                )
        return [row.id for row in rows]

    def _drain_batch(self) -> int:
        batch, width = self._next_batch()
        if not batch:
            return 0
        self.lance.add(batch, width)
        for scope, group in groupby(batch if self.store.folder else [], lambda pair: pair[0].scope):
            with self.store.read() as connection:
                epoch = connection.scalar(select(scopes.c.epoch).where(scopes.c.name == scope))
            if epoch and not self.is_large(scope):
                extend_cache(self.store, scope, epoch, {each.id: content for each, content in group})
            else:
                drop_cache(self.store, scope)
        with self.store.write() as connection:
            keys = [{"in_scope": each.scope, "with_id": each.id} for each, _ in batch]
            connection.execute(delete(inbox).where(_ROW), keys)
        return len(batch)

    def _next_batch(self) -> tuple[list[tuple[Facts, Content]], int]:
        """Passages that are ready to move, oldest first so that neighbours lie together, and their vectors' width."""
        ready = select(*FACT_COLUMNS, inbox.c.text, inbox.c.vectors).select_from(passages.join(inbox, IN_INBOX))
        ready = ready.where(inbox.c.vectors.is_not(None)) if self.embedder else ready
        batch, room = [], _DRAIN_BATCH * _BATCH_CHARACTERS
        with self.store.read() as connection:
            recorded = get_property(connection, EMBEDDER_PROPERTY)
            if self.embedder is None and recorded not in (None, NO_EMBEDDER):
                return [], 0  # these wait for the store's own model
            # The "+ 0" keeps the planner from walking every passage of the archive by its position.
            with connection.execute(ready.order_by(inbox.c.scope, passages.c.position + 0).limit(_DRAIN_BATCH)) as rows:
                for *columns, text, vectors in rows:
                    batch.append((Facts(*columns), Content(text, " ".join(terms(text)), vectors or b"")))
                    if (room := room - len(text)) < 0:
                        break
        width = width_of(recorded)
        if batch:
            with self.store.write() as connection:
                self.check_embedder(connection, width, record=True)
        return batch, width


def newest_beyond(connection: Connection, scope: str, count: int) -> int:
    """The position of the newest passage that is not among the scope's last `count`; 0 if there is none."""
    positions = select(passages.c.position).where(passages.c.scope == scope).order_by(passages.c.position.desc())
    return connection.scalar(positions.offset(count).limit(1)) or 0


def describe_embedder(embedder: Embedder | None, width: int) -> str:
    """The embedder as the store records it."""
    return f"{embedder.name} ({width} dimensions)" if embedder else NO_EMBEDDER


def width_of(recorded: str | None) -> int:
    return 0 if recorded is None or recorded == NO_EMBEDDER else int(recorded.rpartition("(")[2].split()[0])
