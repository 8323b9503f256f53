"""Keeps SQLite safe across a fork, by closing every connection first.

A child that inherits an open one believes that it holds its parent's file locks, and takes none of its own. Once the
parent ends, another process would delete the log that the child is writing to.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from sqlalchemy import Engine

from memshelf.base.errors import StoreError

_PATIENCE = 30.0  # seconds that a fork waits for other threads' transactions


class _Gate:
    def __init__(self) -> None:
        self.engines: WeakSet[Engine] = WeakSet()
        self._inherited: set[Path] = set()
        self._reset()

    @contextmanager
    def using(self, folder: Path) -> Iterator[None]:
        """Hold off any fork while a connection to the folder's database is in use."""
        if folder in self._inherited:
            raise StoreError(
                f"This process was forked during a transaction on the store at {folder}, so it cannot use that store "
                'safely. Fork at another time, or start processes with the "spawn" method.'
            )
        user, changed, users = (threading.get_ident(), folder), self._changed, self._users
        with changed:
            while self._forking and not any(thread == user[0] for thread, _ in users):
                changed.wait()
            users.append(user)
        try:
            yield
        finally:
            with changed:
                users.remove(user)
                if self._forking:
                    changed.notify_all()

    def before_fork(self) -> None:
        forker = threading.get_ident()
        self._changed.acquire()  # until the fork is over
        self._forking += 1
        self._changed.wait_for(lambda: all(thread == forker for thread, _ in self._users), _PATIENCE)
        for engine in list(self.engines):
            engine.pool.dispose()

    def in_parent(self) -> None:
        self._forking -= 1
        self._changed.notify_all()
        self._changed.release()

    def in_child(self) -> None:
        self._inherited |= {folder for _, folder in self._users}
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._users: list[tuple[int, Path]] = []  # a thread and a folder for each connection in use
        self._forking = 0


gate = _Gate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gate.before_fork, after_in_parent=gate.in_parent, after_in_child=gate.in_child)
