"""The SQL store: SQLite in a folder, or PostgreSQL."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import URL, Connection, Engine, Table, create_engine, func, inspect, make_url, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from memshelf.base import schema
from memshelf.base.errors import StoreError, needs_extra

_WAIT_SECONDS = 120
_SETUP_LOCK = 0x6D656D00  # a PostgreSQL advisory lock's key

_stores: "WeakValueDictionary[str, Store]" = WeakValueDictionary()
_opening = threading.Lock()


def open_store(location: str | os.PathLike[str]) -> "Store":
    """The process's one `Store` for a folder or a PostgreSQL URL, so that all agents share its connections."""
    place = os.fspath(location)
    if "://" not in place:
        place = str(Path(place).expanduser().resolve())
    with _opening:
        store = _stores.get(place)
        if store is None or store.was_removed():
            store = _stores[place] = Store(place)
        return store


def insert(connection: Connection, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


class Store:
    def __init__(self, place: str) -> None:
        self.folder = None if "://" in place else Path(place)
        self.name = place if self.folder else _postgres_url(place).set(query={}).render_as_string()
        self._pid = os.getpid()
        self._turn = self._new_turn()
        with self._explained():
            self._engine = _sqlite_engine(self.folder) if self.folder else _postgres_engine(place)
        self._check_format()

    def was_removed(self) -> bool:
        return self.folder is not None and not (self.folder / "memory.db").exists()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees the latest commit."""
        if self._pid != os.getpid():  # a forked child must not use its parent's connections or lock
            self._pid, self._turn = os.getpid(), self._new_turn()
            self._engine.dispose(close=False)
        with self._explained(), self._engine.connect() as connection:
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
        with self.read() as connection, self._turn:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.folder else "BEGIN")
            try:
                yield connection
            except BaseException:
                connection.rollback()
                raise
            connection.commit()

    def _new_turn(self) -> AbstractContextManager[Any]:
        # SQLite has one writer and makes the others poll. Threads queue here instead.
        return threading.Lock() if self.folder else nullcontext()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            advice = "its disk has room and you may write there" if self.folder else "the server is up and lets you in"
            raise StoreError(f"The store at {self.name} failed: {cause}. Check that {advice}.") from error

    def _check_format(self) -> None:
        stored_format = select(schema.facts.c.value).where(schema.facts.c.name == "format")
        with self.read() as connection:
            found = connection.scalar(stored_format) if inspect(connection).has_table("facts") else None
        if found is None:
            with self.write() as connection:
                if not self.folder:
                    connection.execute(select(func.pg_advisory_xact_lock(_SETUP_LOCK)))
                schema.tables.create_all(connection)
                row = {"name": "format", "value": str(schema.FORMAT)}
                connection.execute(insert(connection, schema.facts).on_conflict_do_nothing(), row)
        elif int(found) > schema.FORMAT:
            raise StoreError(
                f"The store at {self.name} has format {found}, and this memshelf reads up to {schema.FORMAT}. "
                "Upgrade memshelf."
            )


def _sqlite_engine(folder: Path) -> Engine:
    from filelock import FileLock

    path = folder / "memory.db"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous=FULL")
        return connection

    # SQLite does not wait for its turn to change the journal mode, so two first openers need a lock.
    with FileLock(folder / "setup.lock", mode=0o600):
        if not path.exists():
            path.touch(mode=0o600)
        first = connect()
        first.execute("PRAGMA journal_mode=WAL")
        first.close()
    return create_engine("sqlite:///memory.db", creator=connect, max_overflow=-1, hide_parameters=True)


def _postgres_url(place: str) -> URL:
    if not place.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise StoreError("The store must be a folder or a postgresql:// URL. Object storage is for `archive`.")
    return make_url(place).set(drivername="postgresql+psycopg")


def _postgres_engine(place: str) -> Engine:
    with needs_extra("postgres"):
        return create_engine(_postgres_url(place), isolation_level="AUTOCOMMIT", hide_parameters=True)
