"""Runs a function again and again in the background."""

import atexit
import logging
import threading
from collections.abc import Callable
from typing import Self

from memshelf.base.errors import MemshelfError

logger = logging.getLogger("memshelf")

_EXIT_WAIT = 20.0  # seconds; work that is cut off after this is safely repeated by the next process

_this_thread = threading.local()


def is_stopping() -> bool:
    """Whether this is the thread of a loop that was told to stop. Long work asks between its batches."""
    return hasattr(_this_thread, "stopped") and bool(_this_thread.stopped.is_set())


class Loop:
    """Waits, runs the step, and repeats until it is stopped. A step that fails is logged and tried again."""

    def __init__(self, name: str, step: Callable[[], object], seconds: float) -> None:
        self._name, self._stopped = name, threading.Event()
        self._thread = threading.Thread(target=self._run, args=(step, seconds), name=f"memshelf-{name}", daemon=True)
        self._thread.start()
        atexit.register(self.stop, _EXIT_WAIT)  # a daemon thread must not be inside native code when Python ends

    def stop(self, wait: float | None = None) -> None:
        """End the loop, after the step that is under way."""
        self._stopped.set()
        atexit.unregister(self.stop)
        if threading.current_thread() is not self._thread:
            self._thread.join(wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _run(self, step: Callable[[], object], seconds: float) -> None:
        _this_thread.stopped, logged = self._stopped, None
        while not self._stopped.wait(min(seconds, threading.TIMEOUT_MAX)):
            try:
                step()
            except Exception as error:
                if str(error) != logged:  # a lasting fault is told once
                    message, is_ours = (
                        "Background %s failed, and will be tried again: %s",
                        isinstance(error, MemshelfError),
                    )
                    logger.warning(message, self._name, error, exc_info=not is_ours)
                logged = str(error)
