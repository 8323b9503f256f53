"""The store's database as SQLite, in a folder that may be moved, deleted or restored from a backup at any time."""

import threading
import time
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext

from memshelf.base.errors import StoreError
from memshelf.base.interrupts import interrupt_safe
from memshelf.base.store.forking import fork_guard
from memshelf.base.store.sqlite_files import DATABASE_FILE, WAIT_SECONDS, OpenFiles, connect, driver_of, file_id

_SCHEMA_VERSIONS = 2**32  # SQLite counts them in 32 bits


class SqliteDatabase:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # `OpenFiles` keeps the idle connections, so that none outlives the files that it has open.
        self._engine = create_engine(
            "sqlite:///memory.db", creator=partial(connect, folder), poolclass=NullPool, hide_parameters=True
        )
        event.listen(self._engine, "handle_error", _leave_open)
        self._files: OpenFiles | None = None
        self._replacements = 0  # how often the folder was found to hold other files than before
        self._reopening = threading.Lock()
        self._maintainers: dict[int, int] = {}  # for a thread, the generation that it maintains
        fork_guard.install()

    def create(self) -> None:
        """Make the folder and an empty database, unless they are there. Nothing else ever makes them."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing any handle on an open database drops SQLite's locks, so an existing file must not be touched.
        with suppress(FileExistsError):
            (self._folder / DATABASE_FILE).touch(mode=0o600, exist_ok=False)

    @interrupt_safe
    def read(self) -> Generator[Connection, None, None]:
        with fork_guard.using(self._folder):
            files = self._current_files()
            connection = files.take()
            try:
                if "files" not in connection.info:  # it is new, and has opened whatever is in the folder by now
                    self._confirm(files)
                    connection.info.update(files=files, replacements=self._replacements)
                self._note_generation(connection)
                yield connection
            except Exception:
                files.give_back(connection)
                raise
            except BaseException:  # Ctrl-C may have left it halfway through anything
                connection.close()
                raise
            files.give_back(connection)

    @interrupt_safe
    def snapshot(self) -> Generator[Connection, None, None]:
        with self.read() as connection, driver_of(connection) as driver:
            driver.execute("BEGIN")
            self._note_generation(connection)
            yield connection
            driver.rollback()

    @interrupt_safe
    def write(self) -> Generator[Connection, None, None]:
        with self.read() as connection:
            files: OpenFiles = connection.info["files"]
            with files.writing, driver_of(connection) as driver:  # the driver commits, or rolls back on any exception
                driver.execute("BEGIN IMMEDIATE")
                self._note_generation(connection)  # a backup may have been restored while we waited
                yield connection
                self._confirm(files)
            self._confirm(files, "The write was saved in the old files only, so look before you repeat it.")

    @interrupt_safe
    def maintainer(self, wait: bool) -> Generator[bool, None, None]:
        from filelock import FileLock, Timeout

        lock, thread = FileLock(self._folder / "maintainer.lock", mode=0o600), threading.get_ident()
        try:
            # Left to wait by itself, the lock would make the folder again if that were moved meanwhile.
            while True:
                with self.read() as connection, suppress(Timeout):
                    lock.acquire(blocking=False)
                    self._confirm(connection.info["files"])
                if lock.is_locked or not wait:
                    break
                time.sleep(0.05)
            if not lock.is_locked:
                yield False
                return
            try:
                self._maintainers[thread] = self.generation()
                yield True
            finally:
                self._maintainers.pop(thread, None)
        finally:
            lock.release()

    def confirm_maintainer(self) -> None:
        self.generation()

    def generation(self) -> int:
        with self.read() as connection:
            return int(connection.info["generation"])

    def scrub(self) -> None:
        with self.read() as connection:
            driver, thread = driver_of(connection), threading.get_ident()
            with connection.info["files"].writing:
                driver.execute("VACUUM")
            if thread in self._maintainers:
                self._maintainers[thread] += 1  # VACUUM counts as one change of the schema
            # A checkpoint holds up writers while it waits for readers, so it waits in short spells.
            driver.execute("PRAGMA busy_timeout=200")
            try:
                deadline = time.monotonic() + WAIT_SECONDS
                while driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                    if time.monotonic() > deadline:
                        raise StoreError(
                            f"The log of the store at {self._folder} is held by a reader, such as an export."
                        )
                    time.sleep(0.2)
            finally:
                driver.execute(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")

    def find_damage(self) -> str | None:
        with self.read() as connection:
            verdict = str(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar())
        return None if verdict == "ok" else " ".join(verdict.split())

    def rebuild_indexes(self) -> None:
        with self.write() as connection:
            connection.exec_driver_sql("REINDEX")

    def close(self) -> None:
        if self._files is not None:
            self._files.close()

    def advice(self, cause: object) -> str:
        if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return f"Its {DATABASE_FILE} is damaged: restore the folder from a backup."
        return "Check that its disk has room and you may write there."

    def _current_files(self) -> OpenFiles:
        """The files that are in the folder now, opened afresh if they are not the ones that were open."""
        files = self._files
        if files is not None and not files.is_closed and files.are_in_place():
            return files
        with self._reopening:
            if self._files is None or self._files.is_closed or not self._files.are_in_place():
                self._files = self._reopen(self._files)
            return self._files

    def _reopen(self, old: OpenFiles | None) -> OpenFiles:
        if old is not None:
            if old.left_their_log():
                raise StoreError(
                    f"In the store at {self._folder}, {DATABASE_FILE} was moved, deleted or replaced without its log. "
                    f"Put it back, or else take away {DATABASE_FILE}-wal and {DATABASE_FILE}-shm too."
                )
            if not old.are_as_closed():
                self._replacements += 1
            old.close()
        if (database_id := file_id(self._folder / DATABASE_FILE)) is None:
            raise StoreError(
                f"The store at {self._folder} was moved or deleted. Put it back, or open it where it is now."
            )
        # If the folder was moved here while open, SQLite would go on using the old path for some of its files.
        for other in list(fork_guard.open_files):
            if other.database_id == database_id and not other.are_in_place():
                other.close()
        files = OpenFiles(self._folder, self._engine)
        fork_guard.open_files.add(files)
        return files

    def _note_generation(self, connection: Connection) -> None:
        """A backup comes back either as new files, or through SQLite's backup API, which changes the schema version."""
        [(schema_version,)] = driver_of(connection).execute("PRAGMA schema_version").fetchall()
        generation = connection.info["replacements"] * _SCHEMA_VERSIONS + schema_version
        connection.info["generation"] = generation
        # What a maintainer has read from one generation must not decide what it deletes from the next.
        if self._maintainers.get(threading.get_ident(), generation) != generation:
            raise self._replaced("Try again.")

    def _confirm(self, files: OpenFiles, advice: str = "Nothing was changed. Try again.") -> None:
        if not files.are_in_place():
            raise self._replaced(advice)

    def _replaced(self, advice: str) -> StoreError:
        return StoreError(f"The store at {self._folder} was moved, deleted or replaced during this call. {advice}")


def _leave_open(context: ExceptionContext) -> None:
    """On Ctrl-C, SQLAlchemy would close the connection. SQLite puts that off, lock and all, while a cursor lives."""
    context.is_disconnect = False
