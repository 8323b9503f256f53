"""Tells a process of the old release that is still running why it can no longer use the store.

It checked the format only when it opened the store. Views now stand in place of the tables that its calls start at,
and fail with a message. They fail only as they run, so they hinder no later ALTER TABLE, VACUUM or dump.
"""

from collections.abc import Iterator

from sqlalchemy import Connection, Dialect, Table

from memshelf.base.store.migrations import format_1
from memshelf.base.store.migrations.to_format_2.tables import RENAMED

_MESSAGE = "This store was upgraded by a newer memshelf. Upgrade memshelf and restart this program"

_RAISING_FUNCTIONS = [
    # IMMUTABLE makes the planner call it, even for a query in which it sees that no row could match.
    f"CREATE OR REPLACE FUNCTION store_was_upgraded() RETURNS boolean IMMUTABLE LANGUAGE plpgsql "
    f"AS $$ BEGIN RAISE '{_MESSAGE}'; END $$",
    f"CREATE OR REPLACE FUNCTION refuse_old_write() RETURNS trigger LANGUAGE plpgsql "
    f"AS $$ BEGIN RAISE '{_MESSAGE}'; END $$",
]


def put_up_views(connection: Connection) -> None:
    on_server = connection.dialect.name == "postgresql"
    statements = [*_RAISING_FUNCTIONS] if on_server else []
    for table in (format_1.tables.tables[name] for name in ["scopes", "passages", *RENAMED]):
        statements += _for_postgres(table, connection.dialect) if on_server else _for_sqlite(table)
    for statement in statements:
        connection.exec_driver_sql(statement)


def _for_postgres(table: Table, dialect: Dialect) -> Iterator[str]:
    """The columns keep their types, or a prepared statement would fail over that instead."""
    name = table.name
    columns = ", ".join(f'CAST(NULL AS {column.type.compile(dialect)}) AS "{column.name}"' for column in table.c)
    yield f"CREATE VIEW {name} AS SELECT {columns} WHERE store_was_upgraded()"
    yield (
        f"CREATE TRIGGER {name}_refuses INSTEAD OF INSERT OR UPDATE OR DELETE ON {name} "
        "FOR EACH ROW EXECUTE FUNCTION refuse_old_write()"
    )


def _for_sqlite(table: Table) -> Iterator[str]:
    """Only a trigger may RAISE. But a JSON path that makes no sense is an error too, and is quoted in it."""
    name, failure = table.name, f"json_extract('{{}}', '{_MESSAGE}')"
    columns = ", ".join(f'{failure} AS "{column.name}"' for column in table.c)
    yield f"CREATE VIEW {name} AS SELECT {columns} WHERE {failure}"
    for verb in "insert", "update", "delete":
        yield (
            f"CREATE TRIGGER {name}_refuses_{verb} INSTEAD OF {verb.upper()} ON {name} "
            f"BEGIN SELECT RAISE(ABORT, '{_MESSAGE}'); END"
        )
