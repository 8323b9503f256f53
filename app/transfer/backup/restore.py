"""Puts a checked export into a store, in one transaction."""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import Connection, delete, select
from sqlalchemy.exc import DataError, IntegrityError

from memshelf.archival.storage.lance import LanceArchive
from memshelf.base.clock import system_clock
from memshelf.base.errors import InputError
from memshelf.base.store import schema
from memshelf.base.store.database import Store
from memshelf.base.store.owners import is_shared, new_epoch
from memshelf.transfer.backup.export import Contents
from memshelf.transfer.backup.reader import Backup
from memshelf.transfer.backup.rows import Row, checksum, exported_tables, read_rows, scope_of, to_stored, without_llm
from memshelf.transfer.reporting import Progress

_BATCH = 2_000
_BATCH_CHARACTERS = 8_000_000


def restore(store: Store, lance: LanceArchive, backup: Backup, progress: Progress | None = None) -> Contents:
    """Add what the store lacks, and return that. If it has another version of anything, nothing changes."""
    added = Contents()
    with store.write() as connection:
        there = _already_there(connection, lance, backup)
        inserts = _Inserts(connection)
        try:
            for _, row in backup.rows():
                stored = to_stored(without_llm(row))
                if scope_of(row) not in there:
                    inserts.add(row["table"], stored)
                    added.count(row, progress)
            inserts.flush()
        except IntegrityError:
            raise InputError(
                f"{backup.path} has two rows of {inserts.table} with one key, or the store has just gained one of them."
            ) from None
        except DataError:
            raise InputError(f"{backup.path} has a value that is too large for {inserts.table}.") from None
    return added


def _already_there(connection: Connection, lance: LanceArchive, backup: Backup) -> set[str]:
    """The scopes that the store has exactly as the file does. Unused ones are cleared away, and others refused."""
    names = set(connection.scalars(select(schema.scopes.c.name)))
    same = set()
    for scope in sorted(names & backup.scopes.keys(), reverse=True):  # the order in which writers take their locks
        connection.execute(select(schema.scopes.c.name).where(schema.scopes.c.name == scope).with_for_update())
        if sum(map(checksum, read_rows(connection, lance, [scope]))) == backup.checksums[scope]:
            same.add(scope)
        elif (not is_shared(scope) or names <= backup.scopes.keys()) and _is_unused(
            read_rows(connection, lance, [scope]), backup.scopes[scope]
        ):
            for table in reversed(exported_tables().values()):
                connection.execute(delete(table).where(table.c["name" if table is schema.scopes else "scope"] == scope))
        else:
            agent = backup.scopes[scope]["agent"]
            owner = f"the shared block {scope.partition(':')[2]!r}" if agent is None else f"the agent {agent!r}"
            raise InputError(
                f"The store already has {owner}, with other contents, and an import overwrites nothing. "
                f"Import into another --store{'' if agent is None else ' or, from Letta, as another --agent'}."
            )
    return same


def _is_unused(rows: Iterator[Row], wanted: Row) -> bool:
    """Whether the scope was only ever opened, with the file's own definitions, and so holds nothing of its own."""
    scope = next(rows)
    is_new = scope["revision"] <= 1 and not scope["passage_revision"] and scope["definitions"] == wanted["definitions"]
    return is_new and all(row["table"] == "blocks" or row.get("cause") == "define" for row in rows)


class _Inserts:
    """Rows gathered into batches. A passage's text goes to the inbox, to be embedded like any new one's."""

    def __init__(self, connection: Connection) -> None:
        self.table = ""
        self._connection = connection
        self._waiting: defaultdict[str, list[Row]] = defaultdict(list)
        self._characters = 0
        self._now = system_clock().timestamp()

    def add(self, table: str, row: Row) -> None:
        self._characters += sum([len(value) for value in row.values() if type(value) is str])
        self._waiting[table].append(row)
        if table == "scopes":
            row["epoch"] = new_epoch()
        elif table == "passages":
            text = {"scope": row["scope"], "id": row["id"], "queued_at": self._now, "text": row.pop("text")}
            self._waiting[schema.inbox.name].append(text)
        if len(self._waiting[table]) >= _BATCH or self._characters > _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        for name, rows in self._waiting.items():
            self.table = name
            self._connection.execute(schema.tables.tables[name].insert(), rows)
        self._waiting.clear()
        self._characters = 0
