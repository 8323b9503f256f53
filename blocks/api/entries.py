"""`memory.entries`: one entry or passage by its id, in whichever tier it is."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from memshelf.archival.storage.inbox import NewPassage, add_passages
from memshelf.archival.storage.record import Passage
from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError
from memshelf.base.quantities import Duration, Importance, parse_duration, parse_importance
from memshelf.base.text import check_tags, check_text
from memshelf.blocks.api.edits import ASKED, change_stored, set_facts
from memshelf.blocks.engine.core import Core, Write
from memshelf.blocks.engine.promotion import as_entry
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Action, find_block
from memshelf.blocks.model.entries import Entry, as_one_entry, new_id

Tier = Literal["open", "parked", "archive"]


@dataclass(frozen=True)
class Item:
    """An entry or a passage. `score` is its worth to the monitor or, from a search, how well it matches."""

    id: str
    text: str
    tier: Tier
    block: str | None  # where it is or, in the archive, where it was
    at: datetime
    tags: list[str]
    importance: float
    expires: datetime | None
    pinned: bool = False
    score: float = 0.0

    @classmethod
    def of_entry(cls, block: Block, entry: Entry, now: float) -> "Item":
        tier: Tier = "parked" if block.status == "parked" else "open"
        expires = None if entry.expires is None else to_datetime(entry.expires)
        facts = to_datetime(entry.at), list(entry.tags), entry.importance, expires
        return cls(entry.id, entry.text, tier, block.label, *facts, entry.pinned, entry.score(now))

    @classmethod
    def of_passage(cls, passage: Passage) -> "Item":
        facts = passage.at, passage.tags, passage.importance, passage.expires
        return cls(passage.id, passage.text, "archive", passage.block, *facts)

    def as_passage(self) -> Passage:
        return Passage(self.id, self.text, self.tags, self.at, block=self.block, importance=self.importance)


def locate(blocks: Iterable[Block], id: str) -> tuple[Block, Entry] | None:
    return next(((block, entry) for block in blocks for entry in block.entries if entry.id == id), None)


def items_of(blocks: Iterable[Block], now: float) -> list[Item]:
    return [Item.of_entry(block, entry, now) for block in blocks for entry in block.entries if entry.text.strip()]


def parked_passages(snapshot: Snapshot) -> list[Passage]:
    """The monitor parks blocks unasked, so an agent's search must reach their text as it does the archive's."""
    if "parked" not in snapshot.cache:
        parked = [block for block in snapshot.live() if block.status == "parked"]
        snapshot.cache["parked"] = [item.as_passage() for item in items_of(parked, 0.0)]
    passages: list[Passage] = snapshot.cache["parked"]
    return passages


class Entries:
    def __init__(self, core: Core) -> None:
        self._core = core

    def get(self, id: str) -> Item:
        if found := locate(self._core.read().live(), id):
            return Item.of_entry(*found, self._core.now())
        return Item.of_passage(self._core.archive.get(id))

    def search(self, query: str, top_k: int = 10, **filters: Any) -> list[Item]:
        """Search open blocks, parked blocks and the archive at once. It takes `archive.search`'s filters."""
        items = {item.id: item for item in items_of(self._core.read().live(), self._core.now())}
        hits = self._core.archive.search(query, top_k, also=[item.as_passage() for item in items.values()], **filters)
        return [replace(items.get(hit.id) or Item.of_passage(hit), score=hit.score) for hit in hits]

    def update(
        self,
        id: str,
        text: str | None = None,
        *,
        importance: Importance | None = None,
        pinned: bool | None = None,
        ttl: Duration | None = None,
        tags: str | Iterable[str] | None = None,
    ) -> str:
        """Change what is given, and return the id. New text has a new id, and the old passage is forgotten."""
        given = {
            "importance": None if importance is None else parse_importance(importance),
            "expires": None if ttl is None else self._core.now() + parse_duration(ttl),
            "tags": None if tags is None else check_tags(tags),
        }
        facts: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        next_id = id if text is None else new_id()
        if text is not None:
            check_text(text, "The text")

        def change(write: Write) -> None:
            draft = write.draft
            found = locate(draft.blocks.values(), id)
            columns = facts | ({"tags": json.dumps(facts["tags"])} if "tags" in facts else {})
            if found is None:
                old = self._passage(write, id)
                if pinned:
                    raise InputError("Only an entry in a block can be pinned. Move it to a block first.")
                if text is not None:
                    kept = _as_new(old)
                    draft.leaving.append(replace(kept, text=text, fixed_id=next_id, **facts))
            else:
                changes = facts | ({} if pinned is None else {"pinned": pinned})
                if text is not None:
                    changes |= {"id": next_id, "text": as_one_entry(text), "archived": False, "used_at": draft.now}
                    draft.fresh.add(next_id)
                    draft.grown.add(found[0].label)
                set_facts(draft, draft.claim(found[0].label), [found[1]], **changes)
            change_stored(write, id, **(columns if text is None else {"forgotten": True}))

        self._core.change("update", change)
        return next_id

    def remove(self, id: str) -> None:
        """Take it out of the prompt and the search results. `archive.restore` brings it back."""

        def forget(write: Write) -> None:
            draft = write.draft
            if found := locate(draft.blocks.values(), id):
                self._take_out(write, *found)
                # It must be in the archive before it can be marked as forgotten there.
                for passage in [passage for passage in draft.leaving if passage.id == id]:
                    draft.leaving.remove(passage)
                    add_passages(write.connection, write.view.archive_for(passage.block), [passage], draft.now)
            if not change_stored(write, id, forgotten=True) and not found:
                self._passage(write, id)

        self._core.change("remove", forget)

    def move(self, id: str, to: str | None) -> None:
        """Move it into the block with that label, open or parked, or with None to the archive."""

        def relocate(write: Write) -> None:
            draft = write.draft
            found = locate(draft.blocks.values(), id)
            if found and (to is None or find_block(draft.blocks, to).label != found[0].label):
                self._take_out(write, *found, to=to and draft.claim(to).label)
            elif not found:
                passage = self._passage(write, id)
                if to is None:
                    return
                entry = as_entry(draft, passage)
                entry = entry._replace(expires=entry.expires if (entry.expires or 0) > draft.now else None)
                change_stored(write, id, forgotten=False, expires=entry.expires)
                draft.append(label := draft.claim(to).label, [entry])
                draft.actions.append(Action("promote", label, ASKED, (entry,)))
            if to is not None and (moved := locate(draft.blocks.values(), id)):
                draft.fresh.add(id)
                if moved[0].settings.shared:  # the other agents' archives lack it
                    set_facts(draft, moved[0], [moved[1]], archived=False)

        self._core.change("move", relocate)

    @staticmethod
    def _take_out(write: Write, block: Block, entry: Entry, to: str | None = None) -> None:
        write.draft.claim(block.label)
        if entry.pinned and to is None:
            raise InputError(f"That entry is pinned, so it stays in {block.label}. Unpin it first.")
        write.draft.move(block.label, [entry], "archive" if to is None else "move", ASKED, to)

    def _passage(self, write: Write, id: str) -> Passage:
        """The archived passage. Reading it may take LanceDB, so that happens between two tries of the write."""
        passage = write.draft.advisor.consult("passage", id, lambda: self._core.archive.get(id))
        assert passage is not None  # one question is never asked twice
        return passage


def _as_new(passage: Passage) -> NewPassage:
    expires = passage.expires.timestamp() if passage.expires else None
    origin = passage.author, tuple(passage.tags), passage.block, passage.conversation
    return NewPassage(passage.text, passage.at.timestamp(), *origin, passage.metadata, passage.importance, expires)
