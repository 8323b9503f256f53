"""Reads format 1's owners, blocks and history, a page at a time."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import chain, groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from memshelf.base.store.migrations.format_1 import Delta, Entry, blocks, decode_delta, decode_entries, history
from memshelf.base.store.statements import pages

SHARED = "shared:"

_PAGE = 200  # each row may hold all of a block's text


class OldBlock(NamedTuple):
    owner: str
    label: str
    holds_state: bool
    entries: list[Entry]


class OldChange(NamedTuple):
    """A row of the history."""

    label: str
    undoable: bool
    delta: Delta


@dataclass
class OldWrite:
    """One write's rows in the history of one owner."""

    owner: str
    revision: int
    at: float
    agent: str
    cause: str
    changes: list[OldChange]
    name: str = ""  # the same in every owner that it moved an entry between; empty if it moved none

    @cached_property
    def actions(self) -> list[dict[str, Any]]:
        return [action for change in self.changes for action in change.delta.actions]

    @cached_property
    def crossing(self) -> dict[str, Any] | None:
        """Its move to or from another owner's block. Only `entries.move` made those, so there is at most one."""
        labels = {change.label for change in self.changes}
        moves = (action for action in self.actions if action["kind"] == "move")
        return next((action for action in moves if not {action["label"], action["to"]} <= labels), None)

    @property
    def gave(self) -> list[str]:
        """The ids that it moved to another owner."""
        is_source = self.crossing and any(change.label == self.crossing["label"] for change in self.changes)
        return self.crossing["ids"] if self.crossing and is_source else []

    @property
    def took(self) -> list[str]:
        """The ids that it moved here from another owner."""
        return self.crossing["ids"] if self.crossing and not self.gave else []


def read_blocks(connection: Connection, owner: str) -> Iterator[OldBlock]:
    """In an order of Python's, since each database sorts text its own way."""
    for label in sorted(connection.scalars(select(blocks.c.label).filter_by(scope=owner))):
        row = connection.execute(select(blocks).filter_by(scope=owner, label=label)).one()
        holds_state = json.loads(row.header)["settings"].get("kind") == "state"
        yield OldBlock(owner, label, holds_state, decode_entries(row.entries))


def read_writes(connection: Connection, owner: str) -> Iterator[OldWrite]:
    """Oldest first."""
    query, key = select(history).filter_by(scope=owner), [history.c.revision, history.c.label]
    rows = chain.from_iterable(pages(connection, query, key, size=_PAGE))
    repeats: Counter[str] = Counter()  # a clock that stands still can give two moves one time
    for revision, group in groupby(rows, lambda row: row.revision):
        together = sorted(group, key=lambda row: row.label)
        changes = [OldChange(row.label, row.undoable, decode_delta(row.delta)) for row in together]
        write = OldWrite(owner, revision, together[0].at, together[0].agent, together[0].cause, changes)
        if write.crossing:
            repeats[move := _digest(write.at, write.agent, write.crossing)] += 1
            write.name = _digest(move, repeats[move])
        elif any(action["to"] for action in write.actions):
            write.name = _digest(owner, revision)
        yield write


def _digest(*parts: object) -> str:
    return blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()
