"""Embedded memory for LLM agents: it fits, nothing is lost, it is found."""

from importlib import import_module
from typing import TYPE_CHECKING

from memshelf.base.errors import (
    ConfigError,
    DoesNotFitError,
    InputError,
    MemshelfError,
    ModelError,
    NotFoundError,
    StoreError,
)

if TYPE_CHECKING:
    from memshelf.memory import Memory

__all__ = [
    "ConfigError",
    "DoesNotFitError",
    "InputError",
    "Memory",
    "MemshelfError",
    "ModelError",
    "NotFoundError",
    "StoreError",
]


def __getattr__(name: str) -> object:
    # Loaded on demand, so that `import memshelf` and `memshelf --help` do not wait for SQLAlchemy.
    if name == "Memory":
        return import_module("memshelf.memory").Memory
    raise AttributeError(f"module 'memshelf' has no attribute {name!r}")
