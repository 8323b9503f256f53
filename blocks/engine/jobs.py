"""Which job's task state a `Memory` shows to its model."""

import threading
from contextvars import ContextVar
from weakref import WeakKeyDictionary

# Never changed in place, since tasks and threads that were started from a context share its values.
_chosen: ContextVar["WeakKeyDictionary[CurrentJob, str] | None"] = ContextVar("memshelf_jobs", default=None)


class CurrentJob:
    """Each thread or async task has the job that it chose, so that none can change another's.

    One that chose none, such as a framework's worker thread, has the job of the thread that opened the memory.
    """

    def __init__(self) -> None:
        self._opener = threading.current_thread()
        self._openers_job = ""

    def get(self) -> str:
        chosen = _chosen.get()
        return chosen.get(self, self._openers_job) if chosen else self._openers_job

    def choose(self, job: str) -> None:
        _chosen.set(WeakKeyDictionary({**(_chosen.get() or {}), self: job}))
        if threading.current_thread() is self._opener:
            self._openers_job = job
