"""A passage as callers see it, and the two halves in which it is stored."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from memshelf.base.clock import to_datetime
from memshelf.base.quantities import PRIORITIES
from memshelf.base.store.schema import passages


@dataclass(frozen=True)
class Passage:
    id: str
    text: str
    tags: list[str]
    at: datetime
    author: str | None = None
    block: str | None = None  # the block that it left, if any
    conversation: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    importance: float = PRIORITIES["medium"]
    expires: datetime | None = None
    forgotten: bool = False
    links: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Hit(Passage):
    score: float = 0.0  # comparable within one search only
    signals: dict[str, float] = field(default_factory=dict)  # each signal's part of the score
    linked: list[Passage] = field(default_factory=list)


class Facts(NamedTuple):
    """The half that stays in SQL, as it is stored."""

    scope: str
    id: str
    position: int
    at: float
    author: str | None = None
    block: str | None = None
    conversation: str | None = None
    tags: str = "[]"
    metadata: str = "{}"
    importance: float = PRIORITIES["medium"]
    expires: float | None = None
    forgotten: bool = False

    @classmethod
    def of(cls, passage: Passage, position: int) -> "Facts":
        """The facts of a passage that is in no scope."""
        expires = passage.expires.timestamp() if passage.expires else None
        origin = passage.author, passage.block, passage.conversation
        labels = json.dumps(passage.tags), json.dumps(passage.metadata)
        return cls(
            "",
            passage.id,
            position,
            passage.at.timestamp(),
            *origin,
            *labels,
            passage.importance,
            expires,
            passage.forgotten,
        )

    def hidden_from(self) -> float:
        """The time from which searches and listings leave the passage out."""
        return float("-inf") if self.forgotten else float("inf") if self.expires is None else self.expires

    def passage(self, text: str, links: list[str]) -> Passage:
        return Passage(
            self.id,
            text,
            json.loads(self.tags),
            to_datetime(self.at),
            self.author,
            self.block,
            self.conversation,
            json.loads(self.metadata),
            self.importance,
            None if self.expires is None else to_datetime(self.expires),
            self.forgotten,
            links,
        )


FACT_COLUMNS = [passages.c[name] for name in Facts._fields]


class Content(NamedTuple):
    """The half that never changes, and that moves from the inbox to LanceDB."""

    text: str
    words: str  # its terms, with spaces between them
    vectors: bytes | memoryview  # float32, one vector for each chunk; empty with no embedder
