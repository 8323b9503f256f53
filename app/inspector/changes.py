"""The latest changes as diffs, each removed entry with the place that it went to."""

from collections.abc import Iterable
from typing import Any

from memshelf.archival.storage.record import StoredRecord
from memshelf.base.store.statements import Transaction
from memshelf.base.text import passage_about
from memshelf.blocks.api.changes import describe_action
from memshelf.blocks.engine.storage.history_table import HistoryRow, latest_rows
from memshelf.blocks.model.view import View

LATEST = 500
LATEST_OF_A_BLOCK = 20  # so that a busy block cannot push a quiet one's changes off the page
_ENTRIES_SHOWN = 25  # of each side of a change
_LONGEST_TEXT = 1_000


def clipped(text: str) -> str:
    return passage_about(text, "", _LONGEST_TEXT)


def read_changes(connection: Transaction, view: View, labels: Iterable[str]) -> list[dict[str, Any]]:
    """Newest first."""
    rows = [row for owner in view.owners for row in latest_rows(connection, [owner], LATEST)]
    for label in labels:
        for undoable in True, False:  # in two halves, which is how the index is ordered
            rows += latest_rows(
                connection, [view.block_owner(label)], LATEST_OF_A_BLOCK, label=label, undoable=undoable
            )
    found = {(row.owner, row.revision, row.label): _diff(row) for row in rows}
    return sorted(found.values(), key=lambda change: (-change["at"], -change["revision"], change["label"]))


def _diff(row: HistoryRow) -> dict[str, Any]:
    delta = row.delta
    moves = {id: action for action in delta.actions for id in action["ids"]}
    staying = {entry.id for _, entry in delta.added}

    def destination(entry: StoredRecord) -> str | None:
        if entry.id in staying:
            return "stays in the block"
        if entry.id in moves:
            return f"to {moves[entry.id]['to'] or 'the archive'}"
        return None  # only the history has it

    return {
        "revision": row.revision,
        "label": row.label,
        "at": row.at,
        "agent": row.agent,
        "cause": row.cause,
        "size": row.characters,
        "status": delta.became if delta.became != delta.was else None,
        "removed": [
            {"text": clipped(entry.text), "went": destination(entry)} for _, entry in delta.removed[:_ENTRIES_SHOWN]
        ],
        "added": [{"text": clipped(entry.text)} for _, entry in delta.added[:_ENTRIES_SHOWN]],
        "unlisted": sum(len(side[_ENTRIES_SHOWN:]) for side in (delta.removed, delta.added)),
        "actions": [{"kind": action["kind"], "text": describe_action(action, row.label)} for action in delta.actions],
    }
