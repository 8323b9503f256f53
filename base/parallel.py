"""Threads and locks that work at any time in a process's life, and in a forked child."""

# LanceDB and the model hub import this, and we import them late. It cannot be loaded once the main thread has returned.
import concurrent.futures.thread  # noqa: F401
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def run_all(functions: Sequence[Callable[[], T]], *, threads: int = 8) -> list[T]:
    """Call the functions side by side, and return their results in order. A failure stops the rest, and is raised.

    `ThreadPoolExecutor` refuses work once the main thread has returned, though other threads may run on for days.
    """
    waiting = deque(enumerate(functions))
    results: dict[int, T] = {}
    failures: list[BaseException] = []

    def work() -> None:
        while not failures:
            try:
                index, function = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = function()
            except BaseException as failure:
                failures.append(failure)

    helpers = []
    try:
        with suppress(RuntimeError):  # when Python will start no more threads, this one does their share
            for _ in range(min(threads, len(functions)) - 1):
                helper = threading.Thread(target=work, name="memshelf-parallel")
                helper.start()
                helpers.append(helper)
        work()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.join()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(functions))]


class ProcessLock:
    """Call it for this process's lock. A plain one that a child inherits while it is held would never be released."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())
