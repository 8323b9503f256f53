"""A text as callers get it, from a block, the archive, a search or an action."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from math import sqrt
from typing import Any, Literal

from memshelf.archival.storage.record import State, StoredRecord
from memshelf.base.clock import DAY, to_datetime
from memshelf.blocks.model.block import Block

Tier = Literal["open", "parked", "archive"]


@dataclass(frozen=True)
class Source:
    """Where a text came from. What does not apply is None, or empty."""

    file: str | None = None
    block: str | None = None  # the block that it was written in, or archived from
    conversation: str | None = None
    messages: tuple[int, ...] = ()  # the numbers of those that it was written from, in that conversation


@dataclass(frozen=True)
class Record:
    id: str
    text: str
    owner: str  # "agent:NAME" or "shared:LABEL"
    state: State
    tier: Tier
    block: str | None  # where it is or, in the archive, where it was
    source: Source
    at: datetime
    author: str | None
    conversation: str | None
    tags: list[str]
    metadata: dict[str, Any]
    importance: float
    pinned: bool
    expires: datetime | None
    forgotten: bool
    superseded: datetime | None  # when it stopped being current
    superseded_by: str | None
    score: float = 0.0  # in a block, its worth to the monitor; from a search, how well it matches in that search
    signals: dict[str, float] = field(default_factory=dict)  # each signal's part of a search's score
    links: list[str] = field(default_factory=list)
    linked: list["Record"] = field(default_factory=list)  # for a hit, those of its links that are visible

    @classmethod
    def of(cls, stored: StoredRecord, now: float, block: Block | None = None, **found: Any) -> "Record":
        """`block` is the one that holds it, if any. `found` gives the last four fields."""
        if block is not None:
            found.setdefault("score", score_of(stored, now))
        return cls(
            id=stored.id,
            text=stored.shown_text,
            owner=stored.owner,
            state=stored.state(now),
            tier="archive" if block is None else "parked" if block.status == "parked" else "open",
            block=stored.block if block is None else block.label,
            source=Source(stored.file, stored.block, stored.conversation, stored.messages),
            at=to_datetime(stored.at),
            author=stored.author,
            conversation=stored.conversation,
            tags=list(stored.tags),
            metadata=json.loads(stored.metadata),
            importance=stored.weight,
            pinned=stored.pinned,
            expires=None if stored.expires is None else to_datetime(stored.expires),
            forgotten=stored.forgotten,
            superseded=None if stored.superseded is None else to_datetime(stored.superseded),
            superseded_by=stored.superseded_by,
            **found,
        )


def score_of(entry: StoredRecord, now: float) -> float:
    """Importance × recency × use. The lowest leaves its block first."""
    idle = max(now - entry.used_at, 0.0)
    # Uses for each idle minute, so that old favourites give way when the work moves on. The root keeps
    # their order, and keeps a few recalls from outweighing importance.
    use = 1 + sqrt(sqrt(entry.uses / (1 + idle / 60)))
    return entry.weight / (1 + idle / DAY) * use
