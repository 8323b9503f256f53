"""Each block's size over time. However long the history is, it comes down to a fixed number of points."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from memshelf.base.store.statements import Transaction
from memshelf.blocks.engine.storage.history_table import actions_over_time, span_of

STEPS = 200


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


def read_timeline(connection: Transaction, owners: Sequence[str]) -> Timeline:
    start, end, changes = span_of(connection, owners)
    if not changes:
        return Timeline(0.0, 0.0, 0, {})
    step = (end - start) / STEPS or 1.0
    steps: defaultdict[str, defaultdict[int, Point]] = defaultdict(lambda: defaultdict(Point))
    for owner in owners:
        for label, at, size, actions in actions_over_time(connection, owner):
            point = steps[label][int((at - start) / step)]
            point.at, point.size, point.peak, point.changes = at, size, max(point.peak, size), point.changes + 1
            for kind in {action["kind"] for action in actions if action["label"] == label}:
                point.actions[kind] += 1
    points = {label: [found[index] for index in sorted(found)] for label, found in steps.items()}
    return Timeline(start, end, changes, points)
