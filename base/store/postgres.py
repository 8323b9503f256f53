"""The store's database on a PostgreSQL server."""

import os
import re
import threading
from collections import deque
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext, suppress

from sqlalchemy import URL, Connection, NullPool, Text, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from memshelf.base.errors import ConfigError, StoreError, needs_extra
from memshelf.base.interrupts import interrupt_safe
from memshelf.base.store import schema

# The keys of the advisory locks. Stores in different schemas of one database have different maintainers.
SETUP_LOCK = 0x6D656D00
_MAINTAINER_LOCK = f"{0x6D656D01}, 'facts'::regclass::oid::int"

_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '120s'"
_KEPT_CONNECTIONS = 8
# A server that has gone silent is given up on. The URL may set any of these itself.
_TIMEOUTS = {"connect_timeout": "10", "tcp_user_timeout": "30000", "keepalives_idle": "30", "keepalives_interval": "5"}
_LIKE_A_SERVER = re.compile(r"://|^postgres(ql)?(\+\w+)?:|(^|\s)(host|dbname|password)=", re.IGNORECASE)


def names_a_server(place: str) -> bool:
    """True also of a mistyped URL, whose password must not become the name of a folder."""
    return bool(_LIKE_A_SERVER.search(place))


class PostgresDatabase:
    def __init__(self, place: str) -> None:
        url = _checked_url(place)
        self.name = url.set(query={}).render_as_string()  # without the password
        with needs_extra("postgres"):
            self._engine = create_engine(
                url.set(drivername="postgresql+psycopg", query=_TIMEOUTS | dict(url.query)),
                isolation_level="AUTOCOMMIT",  # we begin our own transactions
                poolclass=NullPool,  # a Ctrl-C can leave SQLAlchemy's pool locked, so we keep the idle connections
                hide_parameters=True,
            )
        self._pid = os.getpid()
        self._idle: deque[Connection] = deque()
        self._maintainers: dict[int, Connection] = {}  # for a thread, the connection that holds its lock

    @interrupt_safe
    def read(self) -> Generator[Connection, None, None]:
        connection = self._take()
        driver = connection.info["driver"]
        try:
            yield connection
        except Exception:
            self._give_back(connection)
            raise
        except BaseException:  # after Ctrl-C, only hanging up is sure to free what the server has locked
            driver.close()
            raise
        self._give_back(connection)

    @interrupt_safe
    def snapshot(self) -> Generator[Connection, None, None]:
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @interrupt_safe
    def write(self) -> Generator[Connection, None, None]:
        with self._writer() as connection:
            connection.exec_driver_sql(_BEGIN_WRITE)
            try:
                yield connection
            except Exception:
                connection.rollback()
                raise
            connection.commit()

    @interrupt_safe
    def maintainer(self, wait: bool) -> Generator[bool, None, None]:
        thread = threading.get_ident()
        with self.read() as connection:
            take = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
            if connection.exec_driver_sql(f"SELECT {take}({_MAINTAINER_LOCK})").scalar() is False:
                yield False
                return
            try:
                self._maintainers[thread] = connection
                yield True
            finally:
                self._maintainers.pop(thread, None)
                if not connection.invalidated:
                    connection.exec_driver_sql(f"SELECT pg_advisory_unlock({_MAINTAINER_LOCK})")

    def confirm_maintainer(self) -> None:
        with self._writer() as connection:
            connection.exec_driver_sql("SELECT 1")

    def generation(self) -> int:
        return 0

    def scrub(self) -> None:
        with self.read() as connection:
            connection.exec_driver_sql(f"VACUUM (ANALYZE) {', '.join(schema.tables.tables)}")

    def find_damage(self) -> str | None:
        """The server's operator has tools for that."""
        return None

    def rebuild_indexes(self) -> None:
        """Never needed, since `find_damage` finds none."""

    def close(self) -> None:
        self._leave_inherited()
        with suppress(IndexError):
            while True:
                self._idle.pop().info["driver"].close()

    def advice(self, cause: object) -> str:
        return "Check that the server is up and lets you in."

    def _take(self) -> Connection:
        """An idle connection if it still answers, so that the first call after a restart succeeds; else a new one."""
        self._leave_inherited()
        with suppress(IndexError):
            connection = self._idle.pop()
            with suppress(self._engine.dialect.loaded_dbapi.Error):
                self._engine.dialect.do_ping(connection.info["driver"])
                return connection
            self.close()  # the others have most likely been lost too
        connection = self._engine.connect()
        connection.info.update(generation=self.generation(), driver=connection.connection.dbapi_connection)
        connection.detach()  # or collecting it in a forked child would hang up on the parent
        return connection

    def _give_back(self, connection: Connection) -> None:
        if connection.invalidated:
            return
        if len(self._idle) < _KEPT_CONNECTIONS:
            connection.rollback()
            self._idle.append(connection)
        else:
            connection.close()

    def _leave_inherited(self) -> None:
        """A forked child must neither use nor close its parent's connections."""
        if self._pid != os.getpid():
            self._idle, self._maintainers = deque(), {}
            self._pid = os.getpid()

    def _writer(self) -> AbstractContextManager[Connection]:
        """The maintainer writes on the connection that holds its lock, so it commits nothing once that is lost."""
        self._leave_inherited()
        holder = self._maintainers.get(threading.get_ident())
        if holder is None:
            return self.read()
        if holder.invalidated:
            raise StoreError(f"The connection to the store at {self.name} was lost. Try again.")
        return nullcontext(holder)


def keep_no_samples(connection: Connection) -> None:
    """PostgreSQL's planner keeps samples of each column, where a purge could not reach them. It needs only keys."""
    quoted = connection.dialect.identifier_preparer.quote
    for table in schema.tables.sorted_tables:
        for column in table.c:
            if isinstance(column.type, Text) and not column.primary_key and not column.index:
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ALTER {quoted(column.name)} SET STATISTICS 0")


def _checked_url(place: str) -> URL:
    """The URL, checked. No error quotes it, since any part of a malformed one may be the password."""
    if not place.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise ConfigError(
            "The store must be a folder or postgresql://user:password@host/database. Object storage is for `archive`."
        )
    try:
        url = make_url(place)
    except (ArgumentError, ValueError):
        url = None
    if url is None or place.count("@") > 1:
        raise ConfigError(
            "The store's URL cannot be read. Its form is postgresql://user:password@host:port/database, "
            "and an @ in the password is written %40."
        )
    return url
