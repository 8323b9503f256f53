"""Errors, split by who can fix them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class MemshelfError(Exception):
    """The base of every error that memshelf raises on purpose. The failed call changed nothing."""


class InputError(MemshelfError, ValueError):
    """The caller, often a model, can fix this by calling differently."""


class NotFoundError(InputError, KeyError):
    """No block, entry or passage has that name."""

    __str__ = Exception.__str__  # KeyError would print the message in quotes


class DoesNotFitError(InputError):
    """A limit or the budget would be passed, and nothing more may be moved."""


class ConfigError(MemshelfError, ValueError):
    """The developer can fix this in the definitions or the installation."""


class StoreError(MemshelfError):
    """The operator can fix this: the disk, the database or the object storage failed."""


class ModelError(MemshelfError):
    """The embedding model or the LLM cannot be used."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the likeliest choice, or else lists some."""
    known = list(choices)
    if close := get_close_matches(name[:100].lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else ''}."


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the line that installs what is missing."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            f"This needs the {extra} extra ({error}). In memshelf's source folder, run: pip install '.[{extra}]'"
        ) from error
