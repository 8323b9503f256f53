"""Which passages a search may return. Filters apply before the best are chosen."""

import operator
from dataclasses import dataclass
from functools import reduce
from math import inf
from typing import Any, Protocol


class Columns(Protocol):
    """Many records at once: SQL expressions, or numpy arrays. Both compare, and combine with & and |."""

    @property
    def at(self) -> Any: ...
    def is_visible(self, now: float) -> Any: ...
    def is_named(self, column: str, name: str) -> Any: ...
    def has_tag(self, tag: str) -> Any: ...


@dataclass(frozen=True)
class Filter:
    now: float
    tags: tuple[str, ...] = ()
    all_tags: bool = False
    author: str | None = None
    roles: tuple[str, ...] = ()
    start: float = -inf
    end: float = inf

    @property
    def narrows(self) -> bool:
        return self != Filter(self.now, all_tags=self.all_tags)

    def passed_by(self, columns: Columns) -> Any:
        conditions = [columns.is_visible(self.now)]
        if self.tags:
            conditions.append(reduce(operator.and_ if self.all_tags else operator.or_, map(columns.has_tag, self.tags)))
        if self.author is not None:
            conditions.append(columns.is_named("author", self.author))
        if self.roles:
            conditions.append(reduce(operator.or_, [columns.is_named("role", role) for role in self.roles]))
        if self.start > -inf:
            conditions.append(columns.at >= self.start)
        if self.end < inf:
            conditions.append(columns.at <= self.end)
        return reduce(operator.and_, conditions)
