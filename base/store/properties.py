"""Properties of the whole store, such as its format and its embedder. The one writer of their table."""

from sqlalchemy import Connection, bindparam, delete, select

from memshelf.base.store.schema import properties
from memshelf.base.store.statements import upsert

_VALUE = select(properties.c.value).where(properties.c.name == bindparam("name"))


def get_property(connection: Connection, name: str, *, hold: bool = False) -> str | None:
    """With `hold`, nobody can change it until this transaction ends."""
    value: str | None = connection.scalar(_VALUE.with_for_update(read=True) if hold else _VALUE, {"name": name})
    return value


def set_property(connection: Connection, name: str, value: str | None) -> None:
    if value is None:
        connection.execute(delete(properties).filter_by(name=name))
    else:
        row = upsert(connection, properties).values(name=name, value=value)
        connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def claim_property(connection: Connection, name: str, value: str) -> str | None:
    """Set it unless another writer has. Returns the value that stands, and holds it as `get_property` does."""
    connection.execute(upsert(connection, properties).on_conflict_do_nothing(), {"name": name, "value": value})
    return get_property(connection, name, hold=True)


def lock_property(connection: Connection, name: str) -> None:
    """Wait for every transaction that holds it, and keep new ones waiting."""
    connection.execute(_VALUE.with_for_update(), {"name": name})
