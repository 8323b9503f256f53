"""The SQL store: SQLite in a folder, or PostgreSQL."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from memshelf.base.errors import InputError, StoreError
from memshelf.base.interrupts import interrupt_safe
from memshelf.base.parallel import ProcessLock
from memshelf.base.store import schema
from memshelf.base.store.postgres import SETUP_LOCK, PostgresDatabase, keep_no_samples, names_a_server
from memshelf.base.store.properties import get_property, set_property
from memshelf.base.store.sqlite import SqliteDatabase
from memshelf.base.store.sqlite_files import DATABASE_FILE

Place = str | os.PathLike[str]

_stores: "weakref.WeakValueDictionary[str, Store]" = weakref.WeakValueDictionary()
_opening = ProcessLock()


class NoStoreError(StoreError):
    """The place can be reached, and holds no store."""


def open_store(location: Place | None, *, create: bool = True) -> "Store":
    """The process's one `Store` for a folder or a PostgreSQL URL, so that all agents share its connections."""
    place = os.fspath(location or os.environ.get("MEMSHELF_STORE") or ".memshelf")
    if not names_a_server(place):
        place = str(Path(place).expanduser().resolve())
    with _opening():
        store = _stores.get(place)
        if store is None or store.was_removed():
            store = _stores[place] = Store(place, create=create)
        return store


class Store:
    """Every connection that it hands out has the current `generation` as `connection.info["generation"]`."""

    def __init__(self, place: str, *, create: bool = True) -> None:
        self._database: SqliteDatabase | PostgresDatabase
        self.folder = None if names_a_server(place) else Path(place)
        if self.folder is None:
            self._database = PostgresDatabase(place)
            self.name = self._database.name
        else:
            self._database = SqliteDatabase(self.folder)
            self.name = place
            with self._explained():
                if create:
                    self._database.create()
                elif self.was_removed():
                    raise self._absent()
        weakref.finalize(self, self._database.close)  # also at exit
        self._accepted: int | None = None  # the last generation whose format was checked
        self._accepting: set[int] = set()  # the threads that are checking a format
        self._accept(self.generation, create)

    @property
    def generation(self) -> int:
        """A number that changes whenever the data may have been swapped under this process, as by restoring a backup.

        Whatever is cached from the store must be keyed by it. On PostgreSQL it is always 0.
        """
        with self._explained():
            return self._database.generation()

    def was_removed(self) -> bool:
        return self.folder is not None and not (self.folder / DATABASE_FILE).exists()

    def read(self) -> AbstractContextManager[Connection]:
        """A connection on which each statement sees the latest commit."""
        return self._connection(self._database.read)

    def snapshot(self) -> AbstractContextManager[Connection]:
        """A connection on which all statements see the same commit."""
        return self._connection(self._database.snapshot)

    def write(self) -> AbstractContextManager[Connection]:
        """One durable transaction. Never nest two, and never call a model inside one."""
        return self._connection(self._database.write)

    @interrupt_safe
    def maintainer(self, *, wait: bool = True) -> Generator[bool, None, None]:
        """Be the one thread, of all processes, that may change the archive. Yields whether this one was chosen."""
        with self._explained(), self._database.maintainer(wait) as chosen:
            yield chosen

    def confirm_maintainer(self) -> None:
        """Fail if this thread was the maintainer but is no longer: the server restarted, or the data was swapped."""
        with self._explained():
            self._database.confirm_maintainer()

    def scrub(self) -> None:
        """Clear deleted rows out of the database's files. PostgreSQL only frees their space, and keeps its own log."""
        with self._explained():
            self._database.scrub()

    def find_damage(self) -> str | None:
        """The first fault that the database finds in its own files, if any."""
        with self._explained():
            return self._database.find_damage()

    def rebuild_indexes(self) -> None:
        with self._explained():
            self._database.rebuild_indexes()

    def close(self) -> None:
        """Close the connections. The next use opens new ones."""
        self._database.close()

    @interrupt_safe
    def _connection(
        self, connect: Callable[[], AbstractContextManager[Connection]]
    ) -> Generator[Connection, None, None]:
        """A connection to data whose format has been checked. A backup may be older or newer than what it replaces."""
        with self._explained():
            while True:
                with connect() as connection:
                    generation = connection.info["generation"]
                    if generation == self._accepted or threading.get_ident() in self._accepting:
                        yield connection
                        return
                self._accept(generation, create=False)

    def _accept(self, generation: int, create: bool) -> None:
        thread = threading.get_ident()
        try:
            self._accepting.add(thread)
            self._check_format(create)
            self._accepted = generation
        finally:
            self._accepting.discard(thread)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            advice = self._database.advice(cause)
            raise StoreError(f"The store at {self.name} failed: {' '.join(str(cause).split())}. {advice}") from error

    def _absent(self) -> NoStoreError:
        return NoStoreError(f"There is no store at {self.name}. Check the `store` setting.")

    def _check_format(self, create: bool) -> None:
        with self.read() as connection:
            found = _format_of(connection)
        if found is None and not create:
            raise self._absent()
        while found is None or found < schema.FORMAT:
            found = self._create_tables() if found is None else self._upgrade(found)
        if found > schema.FORMAT:
            raise StoreError(
                f"The store at {self.name} has format {found}, and this memshelf reads up to {schema.FORMAT}. "
                "Upgrade memshelf."
            )

    @interrupt_safe
    def _setting_up(self) -> Generator[Connection, None, None]:
        """A transaction in which no other process changes the tables. One may have done so while this one waited."""
        with self.write() as connection:
            if not self.folder:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({SETUP_LOCK})")
            yield connection

    def _create_tables(self) -> int | None:
        """Returns the format that the store has now."""
        with self._setting_up() as connection:
            if _format_of(connection) is None:
                schema.tables.create_all(connection)
                if not self.folder:
                    keep_no_samples(connection)
                set_property(connection, "format", str(schema.FORMAT))
            return _format_of(connection)

    def _upgrade(self, old: int) -> int | None:
        """Take one step, whole or not at all. Returns the format that the store has now."""
        from memshelf.base.store.migrations.steps import STEPS

        failed = f"The store at {self.name} has format {old} and could not be upgraded, so it is as it was."
        try:
            with self._setting_up() as connection:
                if _format_of(connection) == old:
                    STEPS[old].run(connection)
                    set_property(connection, "format", str(old + 1))
                return _format_of(connection)
        except InputError as error:
            raise StoreError(f"{failed} {error} Restore it from a backup.") from error
        except StoreError as error:
            raise StoreError(f"{failed} An upgrade needs the right to change its tables. {error}") from error


def _format_of(connection: Connection) -> int | None:
    found = get_property(connection, "format") if inspect(connection).has_table("facts") else None
    return None if found is None else int(found)
