"""The background thread that keeps the inbox short. It starts when there is work, and ends when there is none."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.storage.draining import Drainer
from memshelf.base.background import Loop

BATCH = 256  # LanceDB takes this many rows for the price of one

_DELAY = 2.0  # seconds; a process that ends sooner loads neither the model nor LanceDB
_PATIENCE = 300.0  # after which even a few passages are moved
_RETRY = 30.0  # after a failure


class Worker:
    def __init__(self, drainer: Drainer) -> None:
        self._drainer = drainer
        self._lock = threading.Lock()
        self._loop: Loop | None = None
        self._waiting: dict[str, Embedder | None] = {}  # the owners that have new text, each with its writer's embedder
        self._drain_at = self._retry_at = 0.0

    def nudge(self, owners: Iterable[str], embedder: Embedder | None) -> None:
        with self._lock:
            self._waiting |= dict.fromkeys(owners, embedder)
            if self._loop is None:
                self._drain_at = time.monotonic() + _PATIENCE
                with suppress(RuntimeError):  # the interpreter is shutting down; the inbox keeps the passages
                    self._loop = Loop("archiving", self._step, _DELAY)

    def stop(self) -> None:
        """After the batch in hand. The next nudge starts it again."""
        with self._lock:
            self._end_loop()

    def _step(self) -> None:
        now = time.monotonic()
        if self._drainer.store.was_removed():
            self.stop()
        elif now >= self._retry_at and (self._waiting or now >= self._drain_at):
            self._work(is_overdue=now >= self._drain_at)

    def _work(self, *, is_overdue: bool) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, {}
        try:
            for embedder in {id(each): each for each in waiting.values()}.values():
                self._drainer.embed_waiting(embedder, [owner for owner in waiting if waiting[owner] is embedder])
            if is_overdue or self._drainer.waiting(BATCH) == BATCH:
                self._drainer.drain(wait=False)
            is_finished = is_overdue or not self._drainer.waiting(1)
        except Exception:
            if self._drainer.store.was_removed():  # as a temporary one is; the next step ends the loop
                return
            with self._lock:
                self._waiting = waiting | self._waiting
            self._retry_at = time.monotonic() + _RETRY
            raise
        if is_overdue:
            self._drain_at = time.monotonic() + _PATIENCE
        with self._lock:
            if is_finished and not self._waiting:
                self._end_loop()

    def _end_loop(self) -> None:
        if self._loop is not None:
            self._loop.stop(wait=0)
        self._loop = None
