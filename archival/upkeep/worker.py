"""The background thread that keeps the inbox short. It starts when there is work, and ends when there is none."""

import atexit
import logging
import threading
import time

from memshelf.archival.storage.draining import Upkeep
from memshelf.base.errors import MemshelfError

BATCH = 256  # LanceDB takes this many rows for the price of one

_DELAY = 2.0  # seconds; a process that ends sooner loads neither the model nor LanceDB
_PATIENCE = 300.0  # after which even a few passages are moved
_RETRY = 30.0  # after a failure
_EXIT_WAIT = 20.0  # work that is cut off after this is safely repeated by the next process

_log = logging.getLogger("memshelf")


class Worker:
    def __init__(self, upkeep: Upkeep) -> None:
        self._upkeep = upkeep
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._nudged = False

    def nudge(self) -> None:
        with self._lock:
            self._nudged = True
            if self._thread is None and not self._upkeep.stopping.is_set():
                thread = threading.Thread(target=self._run, name="memshelf-archive", daemon=True)
                try:
                    thread.start()
                except RuntimeError:  # the interpreter is shutting down; the inbox keeps the passages
                    return
                self._thread = thread
                atexit.register(self.stop)

    def stop(self, wait: float = _EXIT_WAIT) -> None:
        self._upkeep.stopping.set()
        if thread := self._thread:
            thread.join(wait)

    def _run(self) -> None:
        upkeep = self._upkeep
        due, failed = time.monotonic() + _PATIENCE, False
        while not upkeep.stopping.wait(_DELAY) and not upkeep.store.was_removed():
            overdue = time.monotonic() >= due
            if not overdue and (failed or not self._nudged):
                continue
            self._nudged = failed = False
            try:
                upkeep.embed()
                if overdue or upkeep.waiting(BATCH) == BATCH:
                    upkeep.drain(wait=False)
                finished = overdue or not upkeep.waiting(1)
            except Exception as error:  # the next search or maintain() meets the same fault, and reports it
                _log.info("The archive's upkeep is put off: %s", error, exc_info=not isinstance(error, MemshelfError))
                failed, finished = True, False
            if overdue or failed:
                due = time.monotonic() + (_RETRY if failed else _PATIENCE)
            with self._lock:
                if finished and not self._nudged:
                    self._thread = None
                    atexit.unregister(self.stop)
                    return
        self._thread = None
