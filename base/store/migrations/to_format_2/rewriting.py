"""Writes blocks and their history again, with entries that refer to records."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from memshelf.base.store.migrations.format_1 import Entry, blocks, history
from memshelf.base.store.migrations.to_format_2.effects import Effects
from memshelf.base.store.migrations.to_format_2.old_rows import OldChange, OldWrite, read_blocks, read_writes
from memshelf.base.store.migrations.to_format_2.sharing import Holder
from memshelf.base.store.migrations.to_format_2.texts import Text, supersede
from memshelf.base.store.statements import batches

_ROWS_AT_ONCE = 200
_UPDATE = update(history).where(
    history.c.scope == bindparam("of_owner"),
    history.c.revision == bindparam("at_revision"),
    history.c.label == bindparam("named"),
)

_encode = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


class _End(NamedTuple):
    """One end of a move between two owners."""

    holder: Holder
    revision: int
    label: str
    has_record: bool  # of the text, after all that has happened since


class Rewriter:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # By the write's name and the text's id.
        self._sources: dict[tuple[str, str], _End] = {}
        self._targets: dict[tuple[str, str], _End] = {}

    def rewrite(self, holder: Holder, texts: dict[str, Text]) -> None:
        connection, state_blocks = self._connection, set()
        for block in (block for owner in holder.block_owners for block in read_blocks(connection, owner)):
            entries = _encode([_encoded(entry, texts[entry.id], block.owner) for entry in block.entries])
            connection.execute(update(blocks).filter_by(scope=block.owner, label=block.label).values(entries=entries))
            if block.holds_state:
                state_blocks.add((block.owner, block.label))
        effects = Effects(holder, texts, state_blocks)
        for rows in batches(self._history_rows(holder, texts, effects), _ROWS_AT_ONCE):
            connection.execute(_UPDATE, rows)
        supersede(connection, holder.name, effects.successions)

    def note_changes_of_owner(self) -> None:
        """Once every holder is rewritten, let an undo give a moved text back. Where both have it, none need be."""
        for key in sorted(self._sources.keys() & self._targets.keys()):
            source, target = self._sources[key], self._targets[key]
            # It goes in the agent's row: a shared block's history says nothing of private text.
            ours, other = (target, source) if source.holder.is_shared else (source, target)
            is_allowed = ours.holder.is_shared or ours.holder.may_write(other.holder.name)
            if is_allowed and not (source.has_record and target.has_record):
                named = {} if ours is target else {"owner": target.holder.name}
                sides = {"before": {"owner": source.holder.name}, "after": {"owner": target.holder.name}}
                self._add_effect(ours, {**named, "id": key[1], **sides})

    def _history_rows(self, holder: Holder, texts: dict[str, Text], effects: Effects) -> Iterator[dict[str, Any]]:
        for write in (write for owner in holder.block_owners for write in read_writes(self._connection, owner)):
            self._note_crossing(holder, texts, write)
            for change, its_effects in zip(write.changes, effects.of(write), strict=True):
                delta: dict[str, Any] = change.delta._asdict() | {"effects": its_effects}
                for side in "removed", "added":
                    delta[side] = [
                        {"index": index, **_encoded(entry, texts[entry.id], write.owner)}
                        for index, entry in delta[side]
                    ]
                if any(action["to"] for action in change.delta.actions):
                    delta["write"] = write.name
                key = {"of_owner": write.owner, "at_revision": write.revision, "named": change.label}
                yield key | {
                    "undoable": change.undoable and not _was_taken_back(write, change),
                    "delta": _encode(delta),
                }

    def _note_crossing(self, holder: Holder, texts: dict[str, Text], write: OldWrite) -> None:
        if (move := write.crossing) is None:
            return
        ends, label = (self._sources, move["label"]) if write.gave else (self._targets, move["to"])
        for id in move["ids"]:
            if id in texts and texts[id].owner == holder.name:
                ends[write.name, id] = _End(holder, write.revision, label, texts[id].has_record)

    def _add_effect(self, end: _End, effect: dict[str, Any]) -> None:
        key = {"scope": end.holder.name, "revision": end.revision, "label": end.label}
        delta = json.loads(self._connection.execute(select(history.c.delta).filter_by(**key)).scalar_one())
        delta["effects"].append(effect)
        self._connection.execute(update(history).filter_by(**key).values(delta=_encode(delta)))


def _encoded(entry: Entry, text: Text, block_owner: str) -> dict[str, Any]:
    stored: dict[str, Any] = {"id": entry.id, "text": entry.text, "used_at": entry.used_at}
    if text.owner != block_owner:
        stored["owner"] = text.owner
    flags = {"pinned": entry.pinned, "seeded": entry.seeded, "pointer": text.pointer}
    return stored | {name: True for name, is_set in flags.items() if is_set}


def _was_taken_back(write: OldWrite, change: OldChange) -> bool:
    """Whether it only received entries, from a block in which the write was undone. Format 1 marked only that row."""
    sources = {action["label"] for action in change.delta.actions if action["to"] == change.label}
    return not change.delta.removed and any(each.label in sources and not each.undoable for each in write.changes)
