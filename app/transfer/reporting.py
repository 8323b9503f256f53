"""What a transfer tells its user: how far it has come, where a fault is, and what it left out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from memshelf.base.errors import InputError

Progress = Callable[[int], object]  # called with each further number of rows or passages done


@contextmanager
def located_at(where: object) -> Iterator[None]:
    """Say where a fault in the input is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except OSError as error:
        raise InputError(f"{where}: {error.strerror or error}.") from None


def some_of(names: Sequence[object], most: int = 5) -> str:
    """The first few, for a message."""
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
