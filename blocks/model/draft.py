"""A write in progress. Edits and the monitor change a draft, and only a finished draft is saved."""

import html
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from memshelf.archival.storage.inbox import NewPassage
from memshelf.base.errors import InputError, NotFoundError, suggest
from memshelf.base.text import counted, excerpt
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.entries import Entry, new_id, rewrite
from memshelf.blocks.model.rendering import Meter
from memshelf.blocks.model.slow_answers import Advisor

ActionKind = Literal["archive", "rotate", "split", "rethink", "expire", "sink", "promote", "park", "trim", "move"]

_EXCERPTS_SHOWN = 2


@dataclass(frozen=True)
class Action:
    """Something that moved. `to` is the label of the block that took the entries, or None for the archive."""

    kind: ActionKind
    label: str
    reason: str
    entries: tuple[Entry, ...] = ()
    to: str | None = None

    def __str__(self) -> str:
        if self.kind == "park":
            return f"park: {self.label} left the prompt ({self.reason})."
        shown = [f'"{excerpt(entry.text, 40)}"' for entry in self.entries[:_EXCERPTS_SHOWN]]
        shown += ["…"] * (len(self.entries) > _EXCERPTS_SHOWN)
        source, target = self.label, self.to or "the archive"
        if self.kind == "promote":
            source, target = "the archive", self.label
        moved = counted(len(self.entries), "entry", "entries")
        return f"{self.kind}: {moved} from {source} to {target} ({self.reason}): {', '.join(shown)}"

    def as_dict(self) -> dict[str, Any]:
        ids = [entry.id for entry in self.entries]
        return {"kind": self.kind, "label": self.label, "reason": self.reason, "to": self.to, "ids": ids}


def find_block(blocks: dict[str, Block], label: str, *, deleted: bool = False) -> Block:
    """The block with that label, as it is stored or as the rendering shows it, in any letter case."""
    block = blocks.get(label)
    if block is None or block.status == "deleted":
        wanted = html.unescape(str(label)).strip().casefold()
        alike = [known for known in blocks.values() if known.label.casefold() == wanted]
        block = next((known for known in alike if known.status != "deleted"), block or next(iter(alike), None))
    if block is None or (block.status == "deleted" and not deleted):
        labels = [known.label for known in blocks.values() if known.status != "deleted"]
        raise NotFoundError(f"There is no block {label!r:.210}. {suggest(str(label), labels)}")
    return block


@dataclass
class Draft:
    definitions: Definitions
    blocks: dict[str, Block]
    now: float
    meter: Meter
    advisor: Advisor = field(default_factory=Advisor)
    actions: list[Action] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the reply
    leaving: list[NewPassage] = field(default_factory=list)
    fresh: set[str] = field(default_factory=set)  # ids of the entries just written, which move last
    targets: set[str] = field(default_factory=set)  # labels of the blocks that the caller is working on
    grown: set[str] = field(default_factory=set)  # labels of the blocks whose thresholds need checking
    token_caps: dict[str, int] = field(default_factory=dict)  # room for shared blocks in others' budgets

    def claim(self, label: str, *, deleted: bool = False, state: bool = False) -> Block:
        """The block that the caller wants to change. Every edit starts here, so none can skip these guards."""
        block = find_block(self.blocks, label, deleted=deleted)
        if block.settings.read_only:
            raise InputError(f"{block.label} is read-only. Write to another block or to the archive.")
        if block.settings.kind == "state" and not state:
            raise InputError(f"{block.label} holds task state. Change its fields with state_update.")
        self.targets.add(block.label)
        return self.update(block.label, used_at=self.now)

    def update(self, label: str, **changes: Any) -> Block:
        block = replace(self.blocks[label], **changes)
        if len(block.entries) == 1 and not block.entries[0].text:  # a blank first line, with nothing left after it
            block = replace(block, entries=())
        self.blocks[label] = block
        return block

    def new_entry(self, text: str = "", **facts: Any) -> Entry:
        return Entry(new_id(), text, self.now, used_at=self.now)._replace(**facts)

    def write(self, label: str, text: str, *, inherit: bool = False, **facts: Any) -> list[Entry]:
        """Give the block this text, and return the entries that it no longer has."""
        old = self.blocks[label].entries
        new = rewrite(old, text, self.new_entry(**facts), self.definitions.zone, inherit=inherit)
        old_ids, new_ids = {entry.id for entry in old}, {entry.id for entry in new}
        self.fresh |= new_ids - old_ids
        self.grown.add(label)
        self.update(label, entries=new, edited=True)
        return [entry for entry in old if entry.id not in new_ids]

    def append(self, label: str, entries: Iterable[Entry]) -> None:
        self.grown.add(label)
        self.update(label, entries=(*self.blocks[label].entries, *entries), edited=True)

    def remove(self, label: str, ids: set[str]) -> Block:
        """Drop entries that are safe elsewhere, and any heading that this leaves bare."""
        block = self.blocks[label]
        gone = ids | _left_bare(block, ids)
        return self.update(label, entries=tuple(entry for entry in block.entries if entry.id not in gone), edited=True)

    def move(self, label: str, entries: Iterable[Entry], kind: ActionKind, reason: str, to: str | None = None) -> None:
        """Take entries out of a block, to another block or to the archive."""
        block = self.blocks[label]
        ids = {entry.id for entry in entries}
        if not ids:
            return
        chosen = [entry for entry in block.entries if entry.id in ids]
        self.remove(label, ids)
        if to is None:
            self.archive(block, chosen, kind, reason)
        else:
            self._hand_over(block, ids, to)
            self.actions.append(Action(kind, label, reason, tuple(chosen), to))

    def archive(self, block: Block, entries: Collection[Entry], kind: ActionKind, reason: str) -> None:
        """Send to the archive, word for word and under their headings, entries that were in `block`."""
        if not entries:
            return
        ids = {entry.id for entry in entries}
        for index, entry in enumerate(block.entries):
            if entry.id in ids and not entry.archived and entry.text.strip():
                self.leaving.append(
                    NewPassage(
                        "\n".join([*_titles(block, index), entry.text.rstrip("\n")]),
                        at=entry.at,
                        tags=entry.tags,
                        block=block.label,
                        importance=entry.importance,
                        expires=entry.expires,
                        fixed_id=entry.id,
                    )
                )
        self.actions.append(Action(kind, block.label, reason, tuple(entries)))

    def _hand_over(self, source: Block, ids: set[str], to: str) -> None:
        target = self.blocks[to]
        standing = _titles(target, len(target.entries) - 1) if target.entries else []
        arriving = []
        for index, entry in enumerate(source.entries):
            if entry.id in ids and entry.text.strip():
                titles = _titles(source, index)
                arriving += [self.new_entry(title) for title in titles if title not in standing]
                standing = titles
                # Only a block's first entry can start with a space; anywhere else it would join the one before.
                arriving.append(entry._replace(text=entry.text.lstrip()))
        self.append(to, arriving)


def _titles(block: Block, index: int) -> list[str]:
    return [block.entries[above].text.strip() for above in block.headings_over(index)]


def _left_bare(block: Block, ids: set[str]) -> set[str]:
    """The ids of the headings that have nothing under them once these entries are gone."""
    members = Counter(block.headings)
    bare: set[str] = set()
    if members.keys() <= {None}:
        return bare
    for index in reversed(range(len(block.entries))):
        entry, above = block.entries[index], block.headings[index]
        if members.get(index) == 0 and entry.id not in block.fixed:
            bare.add(entry.id)
        if entry.id in ids or entry.id in bare:
            members[above] -= 1
    return bare
