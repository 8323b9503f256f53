"""What the storage modules share: two kinds of write, and reading a long result in pages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, CursorResult, Insert, Row, Select, Table, Update, tuple_

T = TypeVar("T")

# What code outside the storage modules calls a connection: it only ever hands one on.
Transaction = Connection

PAGE = 2_000

# An open connection, or a function such as `Store.read` that gives a new one for each page.
Reader = Connection | Callable[[], AbstractContextManager[Connection]]


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


class Prepared:
    """An INSERT or UPDATE that every edit runs. It goes to the driver as SQL, which halves the cost of running it.

    So no column gets its default, and values must be plain ones that need no conversion.
    """

    def __init__(self, statement: Insert | Update) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, Sequence[str] | None]] = {}  # by dialect and parameters

    def run(self, connection: Connection, *rows: Mapping[str, Any]) -> CursorResult[Any]:
        """All the rows must have the same keys."""
        if (key := (connection.dialect.name, *rows[0])) not in self._compiled:
            compiled = self._statement.compile(dialect=connection.dialect, column_keys=list(rows[0]))
            self._compiled[key] = str(compiled), compiled.positiontup
        sql, order = self._compiled[key]
        values: list[Any] = [*rows] if order is None else [tuple([row[name] for name in order]) for row in rows]
        return connection.exec_driver_sql(sql, values)


def pages(
    reader: Reader, query: Select[Any], key: Sequence[Column[Any]], *, size: int = PAGE, descending: bool = False
) -> Iterator[Sequence[Row[Any]]]:
    """The query's rows in order of `key`, which must be unique and selected.

    PostgreSQL's driver would fetch a whole result at once, so a long one is read in pages.
    """
    page = first = query.order_by(*[column.desc() if descending else column for column in key]).limit(size)
    while True:
        with nullcontext(reader) if isinstance(reader, Connection) else reader() as connection:
            rows = connection.execute(page).all()
        if rows:
            yield rows
        if len(rows) < size:
            return
        last = tuple(rows[-1]._mapping[column] for column in key)
        page = first.where(tuple_(*key) < last if descending else tuple_(*key) > last)


def batches(items: Iterable[T], size: int = PAGE) -> Iterator[list[T]]:
    """The items in lists that are short enough to be one statement's parameters."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
