"""What an export needs to know of a format's tables, whether that is today's format or an older one."""

from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import MetaData, Table


@dataclass(frozen=True, eq=False)
class Layout:
    format: int
    tables: MetaData
    owners_table: str
    owner_column: str
    records_table: str
    inbox_table: str
    conversations_table: str
    archive_counter: str  # the column of an owner that numbers the changes to its archive

    @cached_property
    def owned_tables(self) -> dict[str, Table]:
        """By name, with the owners' own first."""
        owned = [table for table in self.tables.sorted_tables if self.owner_column in table.c]
        return {table.name: table for table in [self.tables.tables[self.owners_table], *owned]}

    def owner_key(self, table: object) -> str:
        """The column of that table that names a row's owner."""
        return "name" if table == self.owners_table else self.owner_column
