"""A SQLite database's files as this process opened them, and its connections to them.

A connection follows its files when they are moved or deleted, and SQLite goes on writing to them without a word.
So we remember which files they were, to compare them with those that are in the folder now.
"""

import os
import sqlite3
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, Engine

DATABASE_FILE = "memory.db"
WAIT_SECONDS = 120  # for another writer

_KEPT_CONNECTIONS = 8

FileId = tuple[int, int]


def connect(folder: Path, mode: str = "rw") -> sqlite3.Connection:
    """A connection that autocommits. It never creates the database."""
    uri = f"{(folder / DATABASE_FILE).as_uri()}?mode={mode}"
    connection = sqlite3.connect(uri, uri=True, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA synchronous=FULL")
    return connection


def driver_of(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def file_id(path: str | Path) -> FileId | None:
    """None if there is no such file. No other file can get the id of one that is held open."""
    try:
        status = os.stat(path)  # noqa: PTH116 (this runs for every query, and pathlib doubles its cost)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


class OpenFiles:
    def __init__(self, folder: Path, engine: Engine) -> None:
        from filelock import FileLock

        self.writing = threading.Lock()  # SQLite has one writer and makes the others poll; threads queue here instead
        self.is_closed = False
        self._engine = engine
        self._database, self._log = str(folder / DATABASE_FILE), str(folder / f"{DATABASE_FILE}-wal")
        self._idle: deque[Connection] = deque()
        self._as_closed: object = None

        self.database_id = file_id(self._database)
        first = engine.connect()
        try:
            # SQLite does not wait for its turn to change the journal mode, so two first openers need a lock.
            with FileLock(folder / "setup.lock", mode=0o600):
                driver_of(first).execute("PRAGMA journal_mode=WAL")
            driver_of(first).execute("PRAGMA schema_version").fetchall()  # the first read makes the log
            # This one holds the files open, whichever others come and go.
            self._keeper = connect(folder, "ro")
            self._keeper.execute("PRAGMA schema_version").fetchall()
        except BaseException:
            first.close()
            raise
        self._log_id = file_id(self._log)
        self._idle.append(first)

    def are_in_place(self) -> bool:
        return file_id(self._database) == self.database_id and file_id(self._log) == self._log_id

    def left_their_log(self) -> bool:
        """Whether the database has gone but its log has not. SQLite would apply that log to any that took its place."""
        log_stayed = not self.is_closed and file_id(self._log) == self._log_id
        return log_stayed and file_id(self._database) != self.database_id

    def are_as_closed(self) -> bool:
        """Whether the database is the one that `close` left. Its id is not enough, since a new file may reuse that."""
        return self._as_closed is not None and self._as_closed == self._last_change()

    def take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._engine.connect()

    def give_back(self, connection: Connection) -> None:
        if self.is_closed or len(self._idle) >= _KEPT_CONNECTIONS:
            connection.close()
        else:
            self._idle.append(connection)

    def close(self) -> None:
        """Close the idle connections now, and the others when they are given back."""
        if self.is_closed:
            return
        self.is_closed = True
        # The last connection to close copies the log into the database, unless it is read-only as the keeper is.
        # That would spoil a backup that has been copied over the database.
        in_place = False
        with suppress(OSError):
            in_place = self.are_in_place()
        if in_place:
            self._keeper.close()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
        self._keeper.close()
        if in_place:
            self._as_closed = self._last_change()

    def _last_change(self) -> object:
        with suppress(OSError):
            return file_id(self._database), Path(self._database).stat().st_ctime_ns
        return None
