"""What a process keeps for one store's archive: the LanceDB table, the worker and the search indexes.

It outlives each `Memory`, so that opening one for every request stays cheap. It holds only what the store holds,
never anything of one `Memory`, such as its embedder.
"""

import os
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from memshelf.archival.storage.draining import Drainer
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.upkeep.worker import Worker
from memshelf.base.store.database import Store

if TYPE_CHECKING:
    from memshelf.archival.search.searcher import Searcher

_MOST_RUNTIMES = 8


class Runtime:
    def __init__(self, store: Store, location: str, embedder_name: str | None) -> None:
        self.lance = LanceArchive(store, location)
        self.drainer = Drainer(store, self.lance, embedder_name)
        self.worker = Worker(self.drainer)

    @cached_property
    def searcher(self) -> "Searcher":
        from memshelf.archival.search.searcher import Searcher  # loads numpy

        return Searcher(self.drainer)


@dataclass
class _Process:
    lock: threading.Lock = field(default_factory=threading.Lock)
    runtimes: OrderedDict[tuple[Store, str, str | None], Runtime] = field(default_factory=OrderedDict)


# By process id. A forked child has none of its parent's threads, and must not free its LanceDB handles.
_processes: dict[int, _Process] = {}


def get_runtime(store: Store, location: str, embedder_name: str | None) -> Runtime:
    process = _processes.get(os.getpid()) or _processes.setdefault(os.getpid(), _Process())
    key, runtimes = (store, location, embedder_name), process.runtimes
    with process.lock:
        if key not in runtimes:
            runtimes[key] = Runtime(*key)
            if len(runtimes) > _MOST_RUNTIMES:
                runtimes.popitem(last=False)  # its worker ends when its work does
        runtimes.move_to_end(key)
        return runtimes[key]
