"""All that some owners have, in every table at once: for an export, a restore, or the purge of a whole agent.

Every table with an `owner` column is covered, so a new one needs no code here.
"""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection, Table, delete, select
from sqlalchemy.exc import DataError, IntegrityError

from memshelf.base.errors import InputError
from memshelf.base.store import schema
from memshelf.base.store.layout import Layout
from memshelf.base.store.statements import pages

Row = dict[str, Any]

CURRENT = Layout(
    schema.FORMAT,
    schema.tables,
    owners_table="owners",
    owner_column="owner",
    records_table="records",
    inbox_table=schema.inbox.name,
    conversations_table=schema.conversations.name,
    archive_counter="archive_revision",
)


def read_pages(connection: Connection, name: str, owner: str) -> Iterator[list[Row]]:
    """The owner's rows of one table.

    Archived records come last, in order of arrival, and with a `text`: None unless it is in the inbox.
    """
    table = CURRENT.owned_tables[name]
    query = select(table).where(_owner_column(table) == owner)
    key = [column for column in table.primary_key if column.name != "owner"]
    parts = [(query, key)]
    if table is schema.records:
        position, inbox = table.c.position, schema.inbox
        archived = query.add_columns(inbox.c.text).where(position.is_not(None))
        archived = archived.outerjoin(inbox, (inbox.c.owner == table.c.owner) & (inbox.c.id == table.c.id))
        parts = [(query.where(position.is_(None)), key), (archived, [position])]
    for part, order in parts:
        names = part.selected_columns.keys()
        yield from ([dict(zip(names, row, strict=True)) for row in page] for page in pages(connection, part, order))


def insert_rows(connection: Connection, table: Table, rows: list[Row]) -> None:
    try:
        connection.execute(table.insert(), rows)
    except IntegrityError:
        raise InputError(
            f"It has two rows of {table.name} with one key, or the store has just gained one of them."
        ) from None
    except DataError:
        raise InputError(f"It has a value that is too large for {table.name}.") from None


def delete_owners(connection: Connection, owners: Collection[str]) -> None:
    for table in reversed(CURRENT.owned_tables.values()):
        connection.execute(delete(table).where(_owner_column(table).in_(owners)))


def _owner_column(table: Table) -> Any:
    return table.c[CURRENT.owner_key(table.name)]
