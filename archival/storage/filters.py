"""Which passages a search may return. Filters apply before the best are chosen."""

import json
from dataclasses import dataclass
from math import inf

from sqlalchemy import ColumnElement, Text, and_, func, literal, or_

from memshelf.base.store.schema import passages


@dataclass(frozen=True)
class Filter:
    now: float
    tags: tuple[str, ...] = ()
    all_tags: bool = False
    author: str | None = None
    start: float = -inf
    end: float = inf

    @property
    def narrows(self) -> bool:
        return self != Filter(self.now, all_tags=self.all_tags)

    def sql(self) -> ColumnElement[bool]:
        """The filter on the `passages` table. `Pool.allowed` is the same filter in memory."""
        column = passages.c
        conditions = [~column.forgotten, or_(column.expires.is_(None), column.expires > self.now)]
        if self.tags:
            # Not LIKE, which ignores case in SQLite. Only a tag's opening quote can follow a space.
            listed = literal(" ") + func.substr(column.tags, 2, type_=Text)
            held = [func.replace(listed, f" {json.dumps(tag)}", "") != listed for tag in self.tags]
            conditions.append(and_(*held) if self.all_tags else or_(*held))
        if self.author is not None:
            conditions.append(column.author == self.author)
        if self.start > -inf:
            conditions.append(column.at >= self.start)
        if self.end < inf:
            conditions.append(column.at <= self.end)
        return and_(*conditions)
