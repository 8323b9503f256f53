"""Each agent's blocks as this process last read them, so that a `Memory` opened for each request need not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

from memshelf.base.store.database import Store
from memshelf.base.store.statements import Transaction
from memshelf.blocks.engine.snapshot import Snapshot, blank_snapshot, refresh
from memshelf.blocks.model.view import View

_AGENTS = 64  # for each store; the least recently opened are dropped


@dataclass
class LastReading:
    """Only a place to start from: it is checked against the store before it is used."""

    snapshot: Snapshot | None = None

    def refreshed(self, connection: Transaction, view: View) -> Snapshot:
        last, wanted = self.snapshot, view.definitions.as_json
        if last and last.is_adopted and last.view.job == view.job and last.view.definitions.as_json == wanted:
            # Whether it fits, and what was worked out from it, depend on the token counter of the one who read it.
            now = refresh(connection, replace(last, settled=False))
            if now.view.definitions.as_json == wanted:
                return now
        return refresh(connection, blank_snapshot(view))


_readings: WeakKeyDictionary[Store, Callable[[str], LastReading]] = WeakKeyDictionary()


def last_reading(store: Store, agent: str) -> LastReading:
    by_agent = _readings.get(store) or _readings.setdefault(store, lru_cache(_AGENTS)(lambda _: LastReading()))
    return by_agent(agent)
