"""Takes purged text out of blocks and their history, and leaves every other change as undoable as it was."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, delete, select, update

from memshelf.base.store.schema import blocks, history
from memshelf.base.text import unescaped
from memshelf.blocks.engine.history import Delta, Placed
from memshelf.blocks.engine.snapshot import decode_block, encode_block
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.entries import Entry, split_entries
from memshelf.language.markdown import is_heading

_DISTINCTIVE = 20  # characters; a shorter text may turn up inside another by chance
_POINTER = re.compile(r"\[archived ([^\s:\]]+)")


class Eraser:
    """Knows purged text by its ids, by pointers to them, and by its words in any spacing or letter case."""

    def __init__(self, ids: Iterable[str] = (), phrase: str | None = None) -> None:
        self.ids = set(ids)
        self._phrase = phrase and _plain(phrase)
        self._short: set[str] = set()
        self._long: defaultdict[str, set[str]] = defaultdict(set)  # by how they begin

    def learn(self, text: str) -> None:
        """Erase copies of this text too, and of its lines, which in a block would be entries of their own."""
        if 0 < len(whole := _plain(text)) < _DISTINCTIVE:
            self._short.add(whole)
        for part in whole, *(_plain(line) for line in split_entries(text) if not is_heading(line)):
            if len(part) >= _DISTINCTIVE:
                self._long[part[:_DISTINCTIVE]].add(part)

    def holds(self, text: str) -> bool:
        plain = _plain(text)
        if plain in self._short or (self._phrase and self._phrase in plain):
            return True
        if (read := unescaped(text)) != text and self.holds(read):
            return True
        starts = range(len(plain) - _DISTINCTIVE + 1) if self._long else ()
        return not self.ids.isdisjoint(_POINTER.findall(text)) or any(
            plain.startswith(part, at) for at in starts for part in self._long.get(plain[at : at + _DISTINCTIVE], ())
        )

    def holds_within(self, data: Any) -> bool:
        """Whether any value in JSON data holds the text."""
        if isinstance(data, dict | list):
            return any(map(self.holds_within, data.values() if isinstance(data, dict) else data))
        return data is not None and self.holds(data if isinstance(data, str) else json.dumps(data))

    def cleaned(self, entry: Entry) -> Entry | None:
        """What is left of the entry. Task state, a JSON object, loses only the values that hold the text."""
        if entry.id in self.ids:
            return None
        if (fields := _json_object(entry.text)) and (left := self._emptied(fields)) != fields:
            entry = entry._replace(text=json.dumps(left, ensure_ascii=False), archived=False)
        return None if self.holds(entry.text) else entry

    def _emptied(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._emptied(each) for key, each in value.items()}
        if isinstance(value, list):
            return [left for each in value if (left := self._emptied(each)) is not None or each is None]
        return None if isinstance(value, str) and self.holds(value) else value


@dataclass
class StoredBlock:
    """A block with all its history, newest first."""

    scope: str
    block: Block
    deltas: dict[int, Delta] = field(default_factory=dict)  # by revision

    def entries(self) -> Iterator[Entry]:
        """Those that it has, and those that it ever had."""
        yield from self.block.entries
        for delta in self.deltas.values():
            yield from (entry for _, entry in (*delta.removed, *delta.added))


def read_blocks(connection: Connection, scope: str) -> list[StoredBlock]:
    found = {
        row.label: StoredBlock(scope, decode_block(row.label, row.header, row.entries))
        for row in connection.execute(select(blocks).filter_by(scope=scope))
    }
    changes = select(history.c.label, history.c.revision, history.c.delta).filter_by(scope=scope)
    for label, revision, delta in connection.execute(changes.order_by(history.c.revision.desc())):
        found[label].deltas[revision] = Delta.from_json(delta)
    return list(found.values())


def erase_from(connection: Connection, stored: StoredBlock, eraser: Eraser) -> None:
    """Rewrite the block and its history. The caller has locked the scope, and gives it a new epoch."""
    block, key = stored.block, {"scope": stored.scope, "label": stored.block.label}
    left = {entry: eraser.cleaned(entry) for entry in set(stored.entries())}
    if eraser.holds(block.settings.description):
        block = replace(block, settings=block.settings.model_copy(update={"description": ""}))
    elif all(entry is kept for entry, kept in left.items()):
        return
    block = replace(block, entries=tuple(filter(None, map(left.get, block.entries))))
    connection.execute(update(blocks).filter_by(**key).values(encode_block(block)))

    gone = {entry.id for entry, kept in left.items() if kept is None}
    after = stored.block.entries
    for revision, delta in stored.deltas.items():
        before = delta.reverted(after)
        actions = [{**action, "ids": [id for id in action["ids"] if id not in gone]} for action in delta.actions]
        new = delta._replace(
            removed=_placed(delta.removed, before, gone, left),
            added=_placed(delta.added, after, gone, left),
            actions=[
                action for action, old in zip(actions, delta.actions, strict=True) if action["ids"] or not old["ids"]
            ],
        )
        if not new.changes_block and not new.actions:
            connection.execute(delete(history).filter_by(**key, revision=revision))
        elif new != delta:
            row = {"delta": new.to_json()} | ({} if new.changes_block else {"undoable": False})
            connection.execute(update(history).filter_by(**key, revision=revision).values(row))
        after = before


def _placed(
    side: list[Placed], among: Sequence[Entry], gone: set[str], left: dict[Entry, Entry | None]
) -> list[Placed]:
    """One side of a delta, with the places that its entries would have had if the erased ones had never been."""
    gaps = [index for index, entry in enumerate(among) if entry.id in gone] if side else []
    return [(index - bisect_left(gaps, index), kept) for index, entry in side if (kept := left[entry])]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        return json.loads(text) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None
