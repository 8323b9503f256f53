"""Keeps SQLite safe across a fork, by closing every connection first.

A child that inherits an open one believes that it holds its parent's file locks, and takes none of its own. Once the
parent ends, another process would delete the log that the child is writing to.
"""

import os
import threading
import time
from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path
from weakref import WeakSet

from memshelf.base.errors import StoreError
from memshelf.base.interrupts import interrupt_safe
from memshelf.base.store.sqlite_files import OpenFiles

_WAIT_SECONDS = 30.0  # that a fork waits for other threads' transactions


class _ForkGuard:
    def __init__(self) -> None:
        self.open_files: WeakSet[OpenFiles] = WeakSet()
        self._is_installed = False
        self._unusable: set[Path] = set()  # folders whose connections this process inherited while they were in use
        self._forking = threading.Lock()  # held throughout a fork
        self._uses: dict[object, tuple[int, Path]] = {}  # a thread and a folder for each connection in use

    def install(self) -> None:
        """Python cannot remove a fork hook, so a process gets this one only when it opens a SQLite store."""
        if self._is_installed or not hasattr(os, "register_at_fork"):
            return
        with self._forking:
            if not self._is_installed:
                os.register_at_fork(before=self._before, after_in_parent=self._in_parent, after_in_child=self._in_child)
                self._is_installed = True

    @interrupt_safe
    def using(self, folder: Path) -> Generator[None, None, None]:
        """Hold off any fork while a connection to the folder's database is in use."""
        if folder in self._unusable:
            raise StoreError(
                f"This process was forked during a transaction on the store at {folder}, so it cannot use that store "
                'safely. Fork at another time, or start processes with the "spawn" method.'
            )
        use, thread = object(), threading.get_ident()
        try:
            # A fork waits for the threads that have a connection, so those must not wait for the fork.
            with nullcontext() if thread in self._threads() else self._forking:
                self._uses[use] = thread, folder
            yield
        finally:
            self._uses.pop(use, None)

    def _threads(self) -> set[int]:
        return {thread for thread, _ in self._uses.copy().values()}

    def _before(self) -> None:
        self._forking.acquire()
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._threads() - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(0.001)
        for files in list(self.open_files):
            files.close()

    def _in_parent(self) -> None:
        self._forking.release()

    def _in_child(self) -> None:
        self._unusable |= {folder for _, folder in self._uses.values()}
        self._uses.clear()
        self._forking.release()


fork_guard = _ForkGuard()
