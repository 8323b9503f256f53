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
    from memshelf.blocks.model.record import Record
    from memshelf.memory import Memory

__all__ = [
    "ConfigError",
    "DoesNotFitError",
    "InputError",
    "Memory",
    "MemshelfError",
    "ModelError",
    "NotFoundError",
    "Record",
    "StoreError",
]

# Loaded on demand, so that `import memshelf` and `memshelf --help` do not wait for SQLAlchemy.
_HOMES = {"Memory": "memshelf.memory", "Record": "memshelf.blocks.model.record"}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'memshelf' has no attribute {name!r}")
