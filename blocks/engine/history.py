"""The history: what each write changed in each block."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Row, select

from memshelf.base.clock import to_datetime
from memshelf.base.store.schema import history
from memshelf.blocks.model.block import Block, Status
from memshelf.blocks.model.entries import Entry

Placed = tuple[int, Entry]

_RECORDED = Entry._fields.index("uses")  # the fields before this one; mere use is no change


class Delta(NamedTuple):
    """Entries with their places before or after a write, and the block's status on each side."""

    removed: list[Placed]
    added: list[Placed]
    was: Status
    became: Status
    actions: list[dict[str, Any]]

    @classmethod
    def between(cls, before: Block | None, after: Block, actions: list[dict[str, Any]]) -> "Delta":
        old, new = before.entries if before else (), after.entries
        same = _unchanged(old, new)
        removed = [(index, entry) for index, entry in enumerate(old) if entry.id not in same]
        added = [(index, entry) for index, entry in enumerate(new) if entry.id not in same]
        return cls(removed, added, before.status if before else "deleted", after.status, actions)

    @classmethod
    def from_json(cls, text: str) -> "Delta":
        data = from_json(text)
        for side in ("removed", "added"):
            data[side] = [(index, Entry.from_json(row)) for index, row in data[side]]
        return cls(**data)

    def to_json(self) -> str:
        return to_json(self._asdict()).decode()

    @property
    def changes_block(self) -> bool:
        return bool(self.removed or self.added) or self.was != self.became

    def reverted(self, entries: Sequence[Entry]) -> tuple[Entry, ...]:
        replaced = {entry.id for _, entry in (*self.added, *self.removed)}
        result = [entry for entry in entries if entry.id not in replaced]
        for index, entry in self.removed:
            result.insert(index, entry)
        return tuple(result)


def _unchanged(old: Sequence[Entry], new: Sequence[Entry]) -> set[str]:
    """The ids of the entries that are on both sides, alike and in the same order."""
    known = {entry.id: entry for entry in old}
    after = [
        entry.id
        for entry in new
        if (twin := known.get(entry.id)) is entry or (twin and twin[:_RECORDED] == entry[:_RECORDED])
    ]
    same = set(after)
    before = [entry.id for entry in old if entry.id in same]
    return same if before == after else {one for one, other in zip(before, after, strict=True) if one == other}


@dataclass(frozen=True)
class Change:
    """One write's effect on one block. `actions` says where removed text went."""

    revision: int
    label: str
    at: datetime
    agent: str
    cause: str
    characters: int
    removed: list[str]
    added: list[str]
    status: Status
    actions: list[dict[str, Any]]

    @classmethod
    def from_row(cls, row: Row[Any]) -> "Change":
        delta = Delta.from_json(row.delta)
        removed, added = ([entry.text for _, entry in side] for side in (delta.removed, delta.added))
        at = to_datetime(row.at)
        return cls(
            row.revision,
            row.label,
            at,
            row.agent,
            row.cause,
            row.characters,
            removed,
            added,
            delta.became,
            delta.actions,
        )


def read_history(connection: Connection, scopes: Sequence[str], label: str | None, limit: int | None) -> list[Change]:
    """The latest changes, newest first."""
    rows: list[Row[Any]] = []
    for scope in scopes:
        newest_first = history.c.revision.desc(), history.c.label.desc()
        query = select(history).where(history.c.scope == scope).order_by(*newest_first).limit(limit)
        rows += connection.execute(query if label is None else query.where(history.c.label == label))
    if len(scopes) > 1:
        rows.sort(key=lambda row: row.at, reverse=True)
    return [Change.from_row(row) for row in rows[:limit]]
