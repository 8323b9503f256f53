"""Runs a function again and again in the background."""

import atexit
import logging
import threading
from collections.abc import Callable
from typing import Self


class Cycle:
    def __init__(self, work: Callable[[], object], seconds: float) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(work, seconds), name="memshelf-cycle", daemon=True)
        self._thread.start()
        atexit.register(self.stop)  # a daemon thread must not be inside native code when Python ends

    def stop(self) -> None:
        """End the cycle, after the run that is under way."""
        self._stopped.set()
        atexit.unregister(self.stop)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _run(self, work: Callable[[], object], seconds: float) -> None:
        while not self._stopped.wait(min(seconds, threading.TIMEOUT_MAX)):
            try:
                work()
            except Exception:
                logging.getLogger("memshelf").exception("Maintenance failed, and will be tried again.")
