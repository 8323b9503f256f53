"""The `history` table: what each write changed in each block."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Row, Select, delete, func, insert, select, update

from memshelf.base.store.schema import history
from memshelf.base.store.statements import Prepared, pages
from memshelf.blocks.engine.storage.delta import Delta

_INSERT = Prepared(insert(history))
_NEWEST_FIRST = select(history).order_by(history.c.revision.desc(), history.c.label.desc())


class HistoryRow(NamedTuple):
    owner: str
    revision: int
    label: str
    at: float
    agent: str
    cause: str
    characters: int  # of the block, after the write
    undoable: bool  # whether an undo that names no revision may take it
    delta: Delta

    @property
    def key(self) -> dict[str, object]:
        return {"owner": self.owner, "revision": self.revision, "label": self.label}


def add_row(connection: Connection, row: HistoryRow) -> None:
    _INSERT.run(connection, row._asdict() | {"delta": row.delta.to_json(row.owner)})


def rewrite_row(connection: Connection, row: HistoryRow) -> None:
    changed = {"agent": row.agent, "undoable": row.undoable, "delta": row.delta.to_json(row.owner)}
    connection.execute(update(history).filter_by(**row.key).values(changed))


def relabel_rows(connection: Connection, owner: str, label: str, new_label: str) -> None:
    connection.execute(update(history).filter_by(owner=owner, label=label).values(label=new_label))


def delete_row(connection: Connection, row: HistoryRow) -> None:
    connection.execute(delete(history).filter_by(**row.key))


def latest_rows(connection: Connection, owners: Sequence[str], limit: int | None, **equal: object) -> list[HistoryRow]:
    """Newest first. `equal` gives values that columns must have, such as the label."""
    rows = [
        row for owner in owners for row in _read(connection, _NEWEST_FIRST.filter_by(owner=owner, **equal).limit(limit))
    ]
    if len(owners) > 1:
        rows.sort(key=lambda row: row.at, reverse=True)
    return rows[:limit]


def all_rows(connection: Connection, owner: str, **equal: object) -> Iterator[HistoryRow]:
    """Oldest first."""
    for page in pages(
        connection, select(history).filter_by(owner=owner, **equal), [history.c.revision, history.c.label]
    ):
        yield from map(_decoded, page)


def actions_over_time(connection: Connection, owner: str) -> Iterator[tuple[str, float, int, list[dict[str, Any]]]]:
    """Each change's label, time, characters and actions, oldest first. It is far quicker than reading whole rows."""
    for page in pages(connection, select(history).filter_by(owner=owner), [history.c.revision, history.c.label]):
        yield from ((row.label, row.at, row.characters, from_json(row.delta)["actions"]) for row in page)


def span_of(connection: Connection, owners: Sequence[str]) -> tuple[float, float, int]:
    """The times of the first and the last change, and how many there are."""
    span = select(func.min(history.c.at), func.max(history.c.at), func.count()).where(history.c.owner.in_(owners))
    first, last, count = connection.execute(span).one()
    return first or 0.0, last or 0.0, count


def latest_sizes(connection: Connection, owner: str, label: str, limit: int) -> list[tuple[float, int]]:
    """The time and the block's characters after each of the latest changes that stand, newest first."""
    query = select(history.c.at, history.c.characters).filter_by(owner=owner, label=label, undoable=True)
    return [(at, size) for at, size in connection.execute(query.order_by(history.c.revision.desc()).limit(limit))]


def _read(connection: Connection, query: Select[Any]) -> list[HistoryRow]:
    return [_decoded(row) for row in connection.execute(query)]


def _decoded(row: Row[Any]) -> HistoryRow:
    return HistoryRow._make([*row[:-1], Delta.from_json(row.delta, row.owner)])
