"""Keeps LanceDB able to write after the main thread has returned, while a server's other threads run on.

LanceDB prepares each write in its event loop's thread pool, and from that moment Python's pools refuse all work.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def outlive_main_thread() -> None:
    """It does nothing while the main thread runs, so it never replaces a pool that is still of use to the host."""
    if not threading.main_thread().is_alive():
        from lancedb.background_loop import LOOP

        LOOP.run(_replace_pool())


async def _replace_pool() -> None:
    asyncio.get_running_loop().set_default_executor(_CallingThread())


class _CallingThread(ThreadPoolExecutor):  # asyncio accepts no other base class
    def submit(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(function(*arguments, **options))
        return future
