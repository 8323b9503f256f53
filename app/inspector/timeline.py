"""Each block's size over time. However long the history is, it comes down to a fixed number of points."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic_core import from_json
from sqlalchemy import Connection, func, select

from memshelf.base.store.schema import history

STEPS = 200
_PAGE = 2_000  # revisions


@dataclass
class Point:
    """The changes to one block within one step of time."""

    at: float = 0.0  # of the last of them
    size: int = 0  # characters after it
    peak: int = 0
    changes: int = 0
    actions: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Timeline:
    start: float
    end: float
    changes: int
    points: dict[str, list[Point]]  # by label


def read_timeline(connection: Connection, scopes: Sequence[str]) -> Timeline:
    column = history.c
    span = select(func.min(column.at), func.max(column.at), func.count()).where(column.scope.in_(scopes))
    start, end, changes = connection.execute(span).one()
    if not changes:
        return Timeline(0.0, 0.0, 0, {})
    step = (end - start) / STEPS or 1.0
    steps: defaultdict[str, defaultdict[int, Point]] = defaultdict(lambda: defaultdict(Point))
    for scope in scopes:
        for label, at, size, delta in _rows(connection, scope):
            point = steps[label][int((at - start) / step)]
            point.at, point.size, point.peak, point.changes = at, size, max(point.peak, size), point.changes + 1
            for kind in {action["kind"] for action in from_json(delta)["actions"] if action["label"] == label}:
                point.actions[kind] += 1
    points = {label: [found[index] for index in sorted(found)] for label, found in steps.items()}
    return Timeline(start, end, changes, points)


def _rows(connection: Connection, scope: str) -> Iterator[tuple[str, float, int, str]]:
    """A page at a time, since a PostgreSQL driver would hold the whole result."""
    column = history.c
    query = select(column.label, column.at, column.characters, column.delta).where(column.scope == scope)
    last = connection.scalar(select(func.max(column.revision)).where(column.scope == scope)) or 0
    for first in range(0, last + 1, _PAGE):
        page = query.where(column.revision.between(first, first + _PAGE - 1)).order_by(column.revision)
        yield from connection.execute(page).all()
