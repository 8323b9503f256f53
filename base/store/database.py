"""The SQL store: SQLite in a folder, or PostgreSQL."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from memshelf.base.errors import StoreError
from memshelf.base.store import schema
from memshelf.base.store.engines import (
    DATABASE_FILE,
    WAIT_SECONDS,
    keep_no_samples,
    names_a_server,
    postgres_engine,
    postgres_url,
    sqlite_engine,
)
from memshelf.base.store.forking import gate
from memshelf.base.store.properties import get_property, set_property

Place = str | os.PathLike[str]

# The keys of PostgreSQL's advisory locks. Stores in different schemas of one database have different maintainers.
_SETUP_LOCK = 0x6D656D00
_MAINTAINER_LOCK = f"{0x6D656D01}, 'facts'::regclass::oid::int"

_BEGIN_ON_SERVER = f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{WAIT_SECONDS}s'"

_stores: "WeakValueDictionary[str, Store]" = WeakValueDictionary()
_opening: dict[int, threading.Lock] = {}  # by process, since a child may inherit its parent's lock while it is held


class NoStoreError(StoreError):
    """The place can be reached, and holds no store."""


def open_store(location: Place | None, *, create: bool = True) -> "Store":
    """The process's one `Store` for a folder or a PostgreSQL URL, so that all agents share its connections."""
    place = os.fspath(location or os.environ.get("MEMSHELF_STORE") or ".memshelf")
    if not names_a_server(place):
        place = str(Path(place).expanduser().resolve())
    with _opening.setdefault(os.getpid(), threading.Lock()):
        store = _stores.get(place)
        if store is None or store.was_removed():
            store = _stores[place] = Store(place, create=create)
        return store


class Store:
    def __init__(self, place: str, *, create: bool = True) -> None:
        self.folder = None if names_a_server(place) else Path(place)
        self.name = place if self.folder else postgres_url(place).set(query={}).render_as_string()
        # Changes whenever the data may have been swapped under this process, as by restoring a backup. Whatever is
        # cached from the store is keyed by it. A connection in use has it as `connection.info["generation"]`.
        self.generation = 0
        self._begin_process()
        with self._in_use(), self._explained():
            if not create and self.was_removed():
                raise self._absent()
            self._engine = sqlite_engine(self.folder) if self.folder else postgres_engine(postgres_url(place))
        self._check_format(create)

    def was_removed(self) -> bool:
        return self.folder is not None and not (self.folder / DATABASE_FILE).exists()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees the latest commit."""
        if self._pid != os.getpid():  # a forked child must not use its parent's connections or locks
            self._begin_process()
            self._engine.dispose(close=False)
        with self._in_use(), self._explained(), self._engine.connect() as connection:
            connection.info["generation"] = self.generation
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection on which all statements see the same commit."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN" if self.folder else "BEGIN ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One durable transaction. Never nest two, and never call a model inside one."""
        with self._writer() as connection, self._turn:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.folder else _BEGIN_ON_SERVER)
            try:
                yield connection
            except BaseException:
                connection.rollback()
                raise
            connection.commit()

    @contextmanager
    def maintainer(self, *, wait: bool = True) -> Iterator[bool]:
        """Be the one thread, of all processes, that may change the archive. Yields whether this one was chosen."""
        with self._file_lock(self.folder, wait) if self.folder else self._advisory_lock(wait) as chosen:
            yield chosen

    def confirm_maintainer(self) -> None:
        """Fail if this thread was the maintainer but the server has let go of its lock, as a restart does."""
        with self._writer() as connection:
            connection.exec_driver_sql("SELECT 1")

    def scrub(self) -> None:
        """Clear deleted rows out of the database's files. PostgreSQL only frees their space, and keeps its own log."""
        with self.read() as connection:
            if self.folder is None:
                connection.exec_driver_sql(f"VACUUM (ANALYZE) {', '.join(schema.tables.tables)}")
                return
            with self._turn:
                connection.exec_driver_sql("VACUUM")
            # A checkpoint holds up writers while it waits for readers, so it waits in short spells.
            connection.detach()  # from the pool, whose connections wait longer
            connection.exec_driver_sql("PRAGMA busy_timeout=200")
            deadline = time.monotonic() + WAIT_SECONDS
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                if time.monotonic() > deadline:
                    raise StoreError(f"The log of the store at {self.name} is held by a reader, such as an export.")
                time.sleep(0.2)

    def _in_use(self) -> AbstractContextManager[None]:
        return gate.using(self.folder) if self.folder else nullcontext()

    def _begin_process(self) -> None:
        self._pid = os.getpid()
        # SQLite has one writer and makes the others poll. Threads queue here instead.
        self._turn: AbstractContextManager[Any] = threading.Lock() if self.folder else nullcontext()
        self._lock_holders: dict[int, Connection] = {}  # by thread

    @contextmanager
    def _writer(self) -> Iterator[Connection]:
        """The maintainer writes on the connection that holds its lock, so it commits nothing once that is lost."""
        holder = self._lock_holders.get(threading.get_ident()) if self._pid == os.getpid() else None
        if holder is not None and holder.invalidated:
            raise StoreError(f"The connection to the store at {self.name} was lost. Try again.")
        with self._explained(), self.read() if holder is None else nullcontext(holder) as connection:
            yield connection

    @contextmanager
    def _file_lock(self, folder: Path, wait: bool) -> Iterator[bool]:
        from filelock import FileLock, Timeout

        lock = FileLock(folder / "maintainer.lock", mode=0o600)
        try:
            with self._explained(), suppress(Timeout):
                lock.acquire(blocking=wait)
            yield lock.is_locked
        finally:
            lock.release()

    @contextmanager
    def _advisory_lock(self, wait: bool) -> Iterator[bool]:
        with self.read() as connection:
            take = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
            if connection.exec_driver_sql(f"SELECT {take}({_MAINTAINER_LOCK})").scalar() is False:
                yield False
                return
            self._lock_holders[threading.get_ident()] = connection
            try:
                yield True
            finally:
                self._lock_holders.pop(threading.get_ident(), None)
                if not connection.invalidated:
                    connection.exec_driver_sql(f"SELECT pg_advisory_unlock({_MAINTAINER_LOCK})")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                advice = f"Its {DATABASE_FILE} is damaged: restore the folder from a backup."
            elif self.folder:
                advice = "Check that its disk has room and you may write there."
            else:
                advice = "Check that the server is up and lets you in."
            raise StoreError(f"The store at {self.name} failed: {' '.join(str(cause).split())}. {advice}") from error

    def _absent(self) -> NoStoreError:
        return NoStoreError(f"There is no store at {self.name}. Check the `store` setting.")

    def _check_format(self, create: bool) -> None:
        with self.read() as connection:
            found = get_property(connection, "format") if inspect(connection).has_table("facts") else None
        if found is None:
            if not create:
                raise self._absent()
            with self.write() as connection:
                if not self.folder:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})")
                schema.tables.create_all(connection)
                if not self.folder:
                    keep_no_samples(connection)
                set_property(connection, "format", str(schema.FORMAT))
        elif int(found) > schema.FORMAT:
            raise StoreError(
                f"The store at {self.name} has format {found}, and this memshelf reads up to {schema.FORMAT}. "
                "Upgrade memshelf."
            )
