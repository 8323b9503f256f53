"""The history as callers see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memshelf.base.clock import to_datetime
from memshelf.base.text import counted
from memshelf.blocks.engine.storage.history_table import HistoryRow
from memshelf.blocks.model.block import Status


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
    def of(cls, row: HistoryRow) -> "Change":
        removed, added = ([entry.text for _, entry in side] for side in (row.delta.removed, row.delta.added))
        when = row.revision, row.label, to_datetime(row.at), row.agent, row.cause
        return cls(*when, row.characters, removed, added, row.delta.became, row.delta.actions)


def describe_action(action: Mapping[str, Any], label: str) -> str:
    """In words, as seen from the block with that label, which gave the entries or took them."""
    moved = counted(len(action["ids"]), "entry", "entries")
    if action["kind"] == "park":
        what = "left the prompt"
    elif action["kind"] == "promote":
        what = f"{moved} from the archive"
    elif action["to"] == label:
        what = f"{moved} from {action['label']}"
    else:
        what = f"{moved} to {action['to'] or 'the archive'}"
    return f"{action['kind']}: {what} ({action['reason']})"
