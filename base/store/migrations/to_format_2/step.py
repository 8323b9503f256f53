"""The step itself. LanceDB and the cache files stay as they are, so every owner keeps its name, epoch and positions."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from memshelf.base.errors import InputError
from memshelf.base.store.migrations.to_format_2 import old_processes, sharing, tables, texts
from memshelf.base.store.migrations.to_format_2.rewriting import Rewriter


def run(connection: Connection) -> None:
    tables.lock_old_tables(connection)
    tables.add_new_tables(connection)

    holders = sharing.read_holders(connection)
    for holder in holders:
        with _decoding(holder):
            sharing.note_definitions(connection, holder)
    sharing.add_shares(connection, holders)

    rewriter = Rewriter(connection)
    for holder in holders:
        with _decoding(holder):
            found = texts.survey(connection, holder)
            texts.add_records(connection, holder, found)
            rewriter.rewrite(holder, found)
    rewriter.note_changes_of_owner()

    tables.alter_old_tables(connection)
    old_processes.put_up_views(connection)


@contextmanager
def _decoding(holder: sharing.Holder) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"A block of {holder.name}, its history or its definitions cannot be decoded.") from error
