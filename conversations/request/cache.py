"""Work that one request leaves for the next. It belongs to the store, since a host may open a `Memory` for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from memshelf.base.store.database import Store
from memshelf.base.tokens import TokenCounter

_FRAMES = 64
_TEXTS = 512


class SizedMessage(NamedTuple):
    """A message of the log as a request shows it, and its size."""

    position: int
    turn: int
    role: str
    whole_passage: str | None  # the id of its passage, unless it had to be cut
    text_ids: tuple[str, ...]  # of the stored texts that it shows: its own, and those that memory tools name in it
    tokens: int
    json: str  # a list of bodies; as text, so that the caller of `request` cannot change what is cached


@dataclass
class FrameMessages:
    """The messages of the last request that was saved with one frame."""

    messages: Sequence[SizedMessage] = ()


class RequestCache:
    def __init__(self) -> None:
        # For texts that are in request after request, such as the tools' declarations.
        self.tokens: Callable[[TokenCounter, str], int] = lru_cache(_TEXTS)(lambda count, text: count(text))
        # Gives the same holder for the same key, until that is among the least recently used.
        self.of_frame: Callable[[tuple[object, ...]], FrameMessages] = lru_cache(_FRAMES)(lambda _: FrameMessages())


_caches: WeakKeyDictionary[Store, RequestCache] = WeakKeyDictionary()


def cache_of(store: Store) -> RequestCache:
    """The store's own cache, which is freed with it."""
    return _caches.get(store) or _caches.setdefault(store, RequestCache())
