"""Finds every text that an agent's or a shared block's entries ever had, and gives each its one record.

Only an agent's own rows and those of the shared blocks in its definitions decide what it gets. An export of that
agent has no more, and must come out as the store does.
"""

import json
import re
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from memshelf.base.store.migrations.format_1 import USUAL_IMPORTANCE, Entry, inbox
from memshelf.base.store.migrations.to_format_2.old_rows import OldWrite, read_blocks, read_writes
from memshelf.base.store.migrations.to_format_2.sharing import Holder
from memshelf.base.store.migrations.to_format_2.tables import owners, records
from memshelf.base.store.statements import batches

_POINTER = re.compile(r"\[archived [^\s:\]]+(: .*)?\]", re.DOTALL)
_UPDATE = update(records).where(records.c.owner == bindparam("of_owner"), records.c.id == bindparam("with_id"))


class Passage(NamedTuple):
    """What matters here of a record that format 1 had in an archive."""

    owner: str
    id: str
    at: float
    tags: str
    importance: float | None
    expires: float | None
    forgotten: bool
    uses: float
    recalled: float


@dataclass(slots=True)
class Text:
    """What is known of one id."""

    latest: Entry  # without its words, unless it is in a block now
    label: str  # of the block that last had it
    owner: str  # of its record
    pointer: bool = False
    in_block: bool = False
    last_write: tuple[str, int] | None = None  # the owner and revision that last added or removed it
    came_by_move: bool = False  # from another owner
    moved_away: bool = False  # to another owner, who has its record now
    passage: Passage | None = None

    @property
    def has_record(self) -> bool:
        return not self.moved_away or self.passage is not None


def attributes_of(entry: Entry) -> dict[str, Any]:
    """As a record has them. Format 1 let a pinned entry keep an expiry, and ignored it."""
    importance = None if entry.importance == USUAL_IMPORTANCE else entry.importance
    return {"tags": entry.tags, "importance": importance, "expires": None if entry.pinned else entry.expires}


def survey(connection: Connection, holder: Holder) -> dict[str, Text]:
    """The holder's texts, by id."""
    texts: dict[str, Text] = {}
    for owner in holder.block_owners:
        for write in read_writes(connection, owner):
            _follow(texts, holder, write)
    for owner in holder.block_owners:
        for block in read_blocks(connection, owner):
            for entry in block.entries:
                text = _meet(texts, holder, block.label, entry)
                text.latest, text.in_block = entry, True
    for ids in batches(texts):
        _find_passages(connection, holder, {id: texts[id] for id in ids})
    return texts


def add_records(connection: Connection, holder: Holder, texts: dict[str, Text]) -> None:
    position = connection.execute(select(owners.c.archive_revision).filter_by(name=holder.name)).scalar_one()
    for batch in batches(text for text in texts.values() if text.owner == holder.name and text.has_record):
        new, waiting, merged = [], [], []
        for text in batch:
            entry = text.latest
            if text.passage and text.in_block:
                merged.append(_merged(entry, text.passage))
            elif not text.passage and _joins_archive(holder, text):
                position += 1
                new.append(_new_record(text, position))
                words = entry.text.rstrip("\n")
                waiting.append({"scope": holder.name, "id": entry.id, "queued_at": entry.used_at, "text": words})
            elif not text.passage:
                new.append(_new_record(text, None))
        for statement, rows in (insert(records), new), (insert(inbox), waiting), (_UPDATE, merged):
            if rows:
                connection.execute(statement, rows)
    connection.execute(update(owners).filter_by(name=holder.name).values(archive_revision=position))


def supersede(connection: Connection, owner: str, successions: list[tuple[str, str, float | None]]) -> None:
    """Each is an old id, the new one, and the time."""
    rows = [{"of_owner": owner, "with_id": old, "superseded_by": new, "superseded": at} for old, new, at in successions]
    if rows:
        connection.execute(_UPDATE, rows)


def _meet(texts: dict[str, Text], holder: Holder, label: str, entry: Entry) -> Text:
    wordless = entry._replace(text="")
    text = texts.get(entry.id) or texts.setdefault(entry.id, Text(wordless, label, holder.name))
    text.latest, text.label, text.moved_away = wordless, label, False
    text.pointer = entry.archived and _POINTER.fullmatch(entry.text) is not None
    return text


def _follow(texts: dict[str, Text], holder: Holder, write: OldWrite) -> None:
    gave, took, key = write.gave, write.took, (write.owner, write.revision)
    for label, _, delta in write.changes:
        # An undo of a move took the entry out of the other block, and noted no more than that there.
        is_taken_back = write.cause == "undo" and not delta.actions and not delta.added
        for _, entry in delta.removed:
            text = _meet(texts, holder, label, entry)
            text.last_write = key
            is_handed_over = entry.id in gave or (is_taken_back and text.came_by_move)
            text.moved_away = is_handed_over and not entry.archived and bool(entry.text.strip())
    for label, _, delta in write.changes:
        for _, entry in delta.added:
            text = _meet(texts, holder, label, entry)
            text.last_write = key
            text.came_by_move |= entry.id in took


def _find_passages(connection: Connection, holder: Holder, texts: dict[str, Text]) -> None:
    """The holder's own passage comes first, and else that of a shared block from which it was recalled."""
    columns = [records.c[name] for name in Passage._fields]
    for owner in holder.name, *sorted(holder.shared):
        ids = [id for id, text in texts.items() if not text.passage and (owner == holder.name or not text.moved_away)]
        archived = select(*columns).filter_by(owner=owner).where(records.c.id.in_(ids), records.c.position + 0 > 0)
        for passage in map(Passage._make, connection.execute(archived)) if ids else ():
            text = texts[passage.id]
            text.pointer = False
            if owner == holder.name or not text.in_block or _lasts_as_long(passage, text.latest):
                text.owner, text.passage = owner, passage
            else:
                text.latest = text.latest._replace(archived=True)


def _lasts_as_long(passage: Passage, entry: Entry) -> bool:
    """Whether the block would show the passage for as long as it would have shown the entry."""
    return not passage.forgotten and _end(passage.expires) >= _end(attributes_of(entry)["expires"])


def _end(expires: float | None) -> float:
    return inf if expires is None else expires


def _joins_archive(holder: Holder, text: Text) -> bool:
    """A kept block is in no prompt, so only its archive can show it. And what an agent has recalled stays findable."""
    entry = text.latest
    is_wanted = not entry.seeded if holder.is_kept else entry.archived and not holder.is_shared
    return is_wanted and text.in_block and not text.pointer and bool(entry.text.strip())


def _new_record(text: Text, position: int | None) -> dict[str, Any]:
    entry = text.latest
    return attributes_of(entry) | {
        "owner": text.owner,
        "id": entry.id,
        "position": position,
        "revision": position,
        "at": entry.at,
        "block": text.label,
        "heads": False,
        "tags": json.dumps(entry.tags),
        "metadata": "{}",
        "forgotten": False,
        "uses": entry.uses,
        "recalled": entry.used_at,
    }


def _merged(entry: Entry, passage: Passage) -> dict[str, Any]:
    """Format 1 let the two copies drift apart. The one record loses nothing that either had."""
    importance = max(entry.importance, passage.importance or USUAL_IMPORTANCE)
    uses, recalled = (entry.uses, entry.used_at) if entry.uses > passage.uses else (passage.uses, passage.recalled)
    return {
        "of_owner": passage.owner,
        "with_id": passage.id,
        "tags": json.dumps(list(dict.fromkeys([*json.loads(passage.tags), *entry.tags]))),
        "importance": None if importance == USUAL_IMPORTANCE else importance,
        "expires": max(passage.expires, attributes_of(entry)["expires"], key=_end),
        "forgotten": False,
        "uses": uses,
        "recalled": recalled,
    }
