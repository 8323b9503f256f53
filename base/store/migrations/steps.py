"""The steps in order, and a throwaway store in which an old export takes them."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import OperationalError

from memshelf.base.errors import StoreError
from memshelf.base.store.layout import Layout
from memshelf.base.store.migrations import format_1
from memshelf.base.store.migrations.to_format_2 import step as to_format_2


class Step(NamedTuple):
    """It runs in the caller's transaction.

    What it writes depends only on the rows that it reads, never on the clock or on chance. That is how an import can
    tell that an upgraded store has all of an old export already.
    """

    old: Layout
    run: Callable[[Connection], None]


STEPS = {1: Step(format_1.LAYOUT, to_format_2.run)}  # by the format that each starts from


@contextmanager
def scratch_store(store_format: int) -> Iterator[Connection]:
    """An empty store of an old format. Its file has no name, so no one else can read it and a crash leaves nothing."""
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(""), poolclass=NullPool, hide_parameters=True)
    try:
        with closing(engine.connect()) as connection:
            STEPS[store_format].old.tables.create_all(connection)
            yield connection
    except OperationalError as error:
        raise StoreError(
            f"The export could not be upgraded: {error.orig}. Set TMPDIR to a folder with room for twice its rows."
        ) from error


def run_steps_from(connection: Connection, store_format: int) -> None:
    """All the steps that a scratch store of that format needs."""
    for start in range(store_format, max(STEPS) + 1):
        STEPS[start].run(connection)
