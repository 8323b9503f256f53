"""Context managers that clean up wherever a Ctrl-C lands.

Python can raise KeyboardInterrupt on entering any function, `__exit__` included. The generator behind a
`contextlib.contextmanager` then stays suspended, with its locks, for as long as the traceback is kept, which in a
notebook may be for ever. A `with` statement drops its `__exit__` however it ends, so we close the generator then.

The generator's own clean-up can be interrupted too. Let it release locks by `with` on objects that are written in C,
such as `threading.Lock` and `sqlite3.Connection`, or by the first call in a `finally`.
"""

import weakref
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def interrupt_safe(function: Callable[P, Generator[T, None, None]]) -> Callable[P, AbstractContextManager[T]]:
    """Use it in place of `contextlib.contextmanager`."""
    make_manager = contextmanager(function)

    @wraps(function)
    def make_safe_manager(*arguments: P.args, **options: P.kwargs) -> Any:
        return _SafeManager(make_manager(*arguments, **options))

    return make_safe_manager


class _WatchedExit:
    """Gives each `with` statement an `__exit__` that only the statement holds, and watches for it to be dropped."""

    def __get__(self, manager: "_SafeManager | None", _: type) -> Callable[..., bool | None]:
        if manager is None:  # `ExitStack` takes the method from the class
            return _SafeManager.leave
        leave = partial(manager.leave)
        generator = manager.inner.gen
        manager.watch = weakref.ref(leave, lambda _: generator.close())
        return leave


class _SafeManager:
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.watch: object = None

    def __enter__(self) -> Any:
        return self.inner.__enter__()

    __exit__ = _WatchedExit()

    def leave(self, *failure: object) -> bool | None:
        handled: bool | None = self.inner.__exit__(*failure)
        self.watch = None  # the generator has ended, and Python would swallow a Ctrl-C that landed in the callback
        return handled
