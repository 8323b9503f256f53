"""What all of a process's agents share for one store: the LanceDB table, the worker and the search indexes."""

import os
import threading
from collections import OrderedDict
from functools import cached_property
from typing import TYPE_CHECKING

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.storage.draining import Upkeep
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.upkeep.worker import Worker
from memshelf.base.store.database import Store

if TYPE_CHECKING:
    from memshelf.archival.search.searcher import Searcher

_MOST_SHELVES = 8

_shelves: OrderedDict[tuple[Store, str | None, str | None], "Shelf"] = OrderedDict()
_lock = threading.Lock()


class Shelf:
    def __init__(self, store: Store, location: str | None, embedder: Embedder | None) -> None:
        self.lance = LanceArchive(store, location)
        self.upkeep = Upkeep(store, self.lance, embedder)
        self.worker = Worker(self.upkeep)

    @cached_property
    def searcher(self) -> "Searcher":
        from memshelf.archival.search.searcher import Searcher  # loads numpy

        return Searcher(self.upkeep)


def get_shelf(store: Store, location: str | None, embedder: Embedder | None) -> Shelf:
    """The shelf outlives each `Archive`, so that opening one for every request stays cheap."""
    key = store, location, None if embedder is None else embedder.name
    with _lock:
        if key not in _shelves:
            _shelves[key] = Shelf(store, location, embedder)
            if len(_shelves) > _MOST_SHELVES:
                _shelves.popitem(last=False)[1].worker.stop(wait=0)
        _shelves.move_to_end(key)
        _shelves[key].upkeep.embedder = embedder
        return _shelves[key]


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, and may have inherited their locks."""
    global _lock, _shelves
    _inherited.append(_shelves)  # never freed: LanceDB's handles belong to the parent's runtime
    _lock, _shelves = threading.Lock(), OrderedDict()


_inherited: list[object] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
