"""Connecting to SQLite and to PostgreSQL. Both engines autocommit, and the store begins its own transactions."""

import re
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, Text, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from memshelf.base.errors import ConfigError, needs_extra
from memshelf.base.store import schema
from memshelf.base.store.forking import gate

WAIT_SECONDS = 120  # for another writer
DATABASE_FILE = "memory.db"

_KEPT_CONNECTIONS = 8
# A server that has gone silent is given up on. The URL may set any of these itself.
_PATIENCE = {"connect_timeout": "10", "tcp_user_timeout": "30000", "keepalives_idle": "30", "keepalives_interval": "5"}
_LIKE_A_SERVER = re.compile(r"://|^postgres(ql)?(\+\w+)?:|(^|\s)(host|dbname|password)=", re.IGNORECASE)


def names_a_server(place: str) -> bool:
    """True also of a mistyped URL, whose password must not become the name of a folder."""
    return bool(_LIKE_A_SERVER.search(place))


def sqlite_engine(folder: Path) -> Engine:
    from filelock import FileLock

    path = folder / DATABASE_FILE
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous=FULL")
        return connection

    # SQLite does not wait for its turn to change the journal mode, so two first openers need a lock.
    with FileLock(folder / "setup.lock", mode=0o600):
        if not path.exists():
            path.touch(mode=0o600)
        first = connect()
        first.execute("PRAGMA journal_mode=WAL")
        first.close()
    engine = create_engine("sqlite:///memory.db", creator=connect, max_overflow=-1, hide_parameters=True)
    gate.engines.add(engine)
    return engine


def postgres_url(place: str) -> URL:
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


def postgres_engine(url: URL) -> Engine:
    with needs_extra("postgres"):
        return create_engine(
            url.set(drivername="postgresql+psycopg", query=_PATIENCE | dict(url.query)),
            isolation_level="AUTOCOMMIT",
            pool_size=_KEPT_CONNECTIONS,
            max_overflow=-1,  # a thread may hold two, so with a cap threads could wait for each other for ever
            pool_pre_ping=True,  # the first call after a restart succeeds
            hide_parameters=True,
        )


def keep_no_samples(connection: Connection) -> None:
    """PostgreSQL's planner keeps samples of each column, where a purge could not reach them. It needs only keys."""
    quoted = connection.dialect.identifier_preparer.quote
    for table in schema.tables.sorted_tables:
        for column in table.c:
            if isinstance(column.type, Text) and not column.primary_key and not column.index:
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ALTER {quoted(column.name)} SET STATISTICS 0")
