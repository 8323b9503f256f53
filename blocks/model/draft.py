"""A write in progress. Edits and the monitor change a draft, and only a finished draft is saved."""

import html
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from memshelf.archival.storage.record import ARRIVING, Key, StoredRecord, random_id
from memshelf.archival.storage.record_table import RecordChange
from memshelf.base.errors import InputError, NotFoundError, suggest
from memshelf.base.store.access import is_shared
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.model.action import Action, ActionKind
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.record import Record
from memshelf.blocks.model.rendering import Meter
from memshelf.blocks.model.rewriting import rewrite
from memshelf.blocks.model.slow_answers import SlowAnswers
from memshelf.blocks.model.view import View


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
    view: View
    blocks: dict[str, Block]
    now: float
    meter: Meter
    answers: SlowAnswers
    records: dict[Key, RecordChange] = field(default_factory=dict)  # the new and the changed
    actions: list[Action] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the reply
    fresh: set[str] = field(default_factory=set)  # ids of the entries just written, which move last
    targets: set[str] = field(default_factory=set)  # labels of the blocks that the caller is working on
    grown: set[str] = field(default_factory=set)  # labels of the blocks whose thresholds need checking
    token_caps: dict[str, int] = field(default_factory=dict)  # room for shared blocks in others' budgets
    undone: set[str] = field(default_factory=set)  # labels of the blocks whose changes it takes back
    is_adoption: bool = False  # it applies new definitions

    @property
    def definitions(self) -> Definitions:
        return self.view.definitions

    # Blocks.

    def claim(self, label: str, *, deleted: bool = False, state: bool = False) -> Block:
        """The block that the caller wants to change. Every edit starts here, so none can skip these guards."""
        block = find_block(self.blocks, label, deleted=deleted)
        if block.settings.read_only:
            raise InputError(f"{block.label} is read-only. Write to another block or to the archive.")
        if block.settings.kind == "state" and not state:
            raise InputError(f"{block.label} holds task state. Change its fields with state_update.")
        self.targets.add(block.label)
        return self.update(block.label, used_at=self.now)

    def update(self, label: str, **header: Any) -> Block:
        """Change anything about a block but its entries."""
        block = self.blocks[label] = replace(self.blocks[label], **header)
        return block

    def text_owner(self, block: Block) -> str:
        """Who owns what is written in the block."""
        return block.owner if is_shared(block.owner) else self.view.own

    def may_hold(self, block: Block, record: StoredRecord) -> bool:
        """A shared block shows only its own text. A private one may also show what is in a shared archive."""
        is_recalled = record.archived and record.owner in self.view.access.shared and not is_shared(block.owner)
        return is_recalled or record.owner == self.text_owner(block)

    def locate(self, id: str) -> tuple[Block, StoredRecord] | None:
        return next(
            ((block, entry) for block in self.blocks.values() for entry in block.entries if entry.id == id), None
        )

    # Records.

    def new_record(self, block: Block, text: str = "", **fields: Any) -> StoredRecord:
        """A record for text that is written in the block. `add` or `write` makes it part of the draft."""
        owner = self.text_owner(block)
        return StoredRecord(owner, random_id(), at=self.now, block=block.label, text=text, used_at=self.now, **fields)

    def add(self, record: StoredRecord) -> StoredRecord:
        self.records[record.key] = RecordChange(None, record)
        return record

    def latest(self, record: StoredRecord) -> StoredRecord:
        return self.records[record.key].after if record.key in self.records else record

    def change(self, record: StoredRecord, **fields: Any) -> StoredRecord:
        """Change a record at the caller's wish, in every place that has it."""
        return self.change_all([(record, fields)])[0]

    def change_all(self, changes: Iterable[tuple[StoredRecord, dict[str, Any]]]) -> list[StoredRecord]:
        changed = {}
        for record, fields in changes:
            for owner in record.owner, fields.get("owner", record.owner):
                self.view.access.check_write(owner)
            changed[record.key] = self._set(record, **fields)
        self._show(changed)
        return list(changed.values())

    def _set(self, record: StoredRecord, **fields: Any) -> StoredRecord:
        before, latest = self.records.pop(record.key, None) or (record, record)
        after = latest._replace(**fields)
        self.records[after.key] = RecordChange(before, after)
        return after

    def _show(self, changed: dict[Key, StoredRecord]) -> None:
        ids = {id for _, id in changed}
        for label, block in self.blocks.items() if ids else ():
            if not ids.isdisjoint([entry.id for entry in block.entries]):
                self.blocks[label] = block.with_rows(changed)

    # Entries.

    def place(self, label: str, entries: Iterable[StoredRecord], action: Action | None = None) -> Block:
        """Give the block these entries. This is the only way in which text leaves a block.

        What leaves goes to the archive, or to the block that the action names. With no action the caller has
        replaced or deleted it, and only the history keeps it.
        """
        before, staying = self.blocks[label], tuple(entries)
        if len(staying) == 1 and not staying[0].text:  # a blank first line, with nothing left after it
            staying = ()
        self.blocks[label] = replace(before, entries=staying, edited=True)
        if action is not None:
            shown = {(entry.id, entry.pointer) for entry in staying}
            left = [index for index, entry in enumerate(before.entries) if (entry.id, entry.pointer) not in shown]
            if action.to is None:
                self._archive(before, left)
            self.report(action, [before.entries[index] for index in left])
        return self.blocks[label]

    def report(self, action: Action, entries: Sequence[StoredRecord], held_by: Block | None = None) -> None:
        """Note that these entries moved. `held_by` is the block that has them now."""
        held_by = held_by or (self.blocks.get(action.to) if action.to else None)
        if entries:
            self.actions.append(replace(action, entries=tuple(Record.of(each, self.now, held_by) for each in entries)))

    def write(
        self,
        label: str,
        texts: list[str],
        *,
        is_edit: bool = False,
        unrelated: Collection[str] = (),
        action: Action | None = None,
        **fields: Any,
    ) -> None:
        """Give the block these texts, the new ones with these fields. An edit supersedes what it changes."""
        block = self.blocks[label]
        template, zone = self.new_record(block, **fields), self.definitions.zone
        entries, created, replaced = rewrite(block.entries, texts, template, zone, is_edit=is_edit, unrelated=unrelated)
        for record in created:
            self.fresh.add(self.add(record).id)
        self.grown.add(label)
        self.place(label, entries, action)
        # A shared record must not name a private one.
        self.change_all(
            (old, {"superseded": self.now, "superseded_by": id if old.owner == template.owner else None})
            for old, id in replaced
        )
        # A deleted heading is in no place where it could be hidden later, so it must not linger over archived texts.
        headings = [self.latest(entry) for entry in block.entries if entry.heads]
        staying = {entry.id for entry in entries if entry.heads}
        for heading in headings:
            if heading.id not in staying and not heading.withdrawn and not heading.archived:
                self._set(heading, forgotten=True)

    def append(self, label: str, entries: Iterable[StoredRecord]) -> None:
        self.grown.add(label)
        self.place(label, (*self.blocks[label].entries, *entries))

    def mark(self, label: str, ids: Collection[str], **fields: Any) -> None:
        """Change how the block holds these entries, such as whether they are pinned. Their records stay as they are."""
        block = self.blocks[label]
        entries = (entry._replace(**fields) if entry.id in ids else entry for entry in block.entries)
        self.blocks[label] = replace(block, entries=tuple(entries))

    def move(
        self, label: str, entries: Iterable[StoredRecord], kind: ActionKind, reason: str, to: str | None = None
    ) -> None:
        """Take entries out of a block, to another block or to the archive."""
        block = self.blocks[label]
        if not (ids := {entry.id for entry in entries}):
            return
        if to is None or self.text_owner(block) == self.text_owner(self.blocks[to]):
            ids |= _bare_headings(block, ids, self.now)
        self.place(label, [entry for entry in block.entries if entry.id not in ids], Action(kind, label, reason, to=to))
        if to is not None:
            self._hand_over(block, ids, self.blocks[to])

    def copy_to_archive(self, label: str) -> None:
        """Put the block's entries in the archive too, but for the definitions' text."""
        block = self.blocks[label]
        self._archive(block, [index for index, entry in enumerate(block.entries) if not entry.seeded])

    def _archive(self, block: Block, indexes: Iterable[int]) -> None:
        """Word for word, and under their headings."""
        changed = {}
        for index in indexes:
            entry = block.entries[index]
            if self.latest(entry).archived or entry.pointer or not entry.text.strip():
                continue
            above = self._headings_over(block, index, entry.owner, self.latest(entry).expires)
            headings = tuple(each.as_heading(line) for line, each in enumerate(above))
            text = "\n".join([*(heading.text for heading in headings), entry.text.rstrip("\n")])
            changed[entry.key] = self._set(entry, position=ARRIVING, text=text, headings=headings, block=block.label)
            changed |= {each.key: self._set(each, heads=True) for each in above if not each.heads}
        self._show(changed)

    def _headings_over(self, block: Block, index: int, owner: str, until: float | None = None) -> list[StoredRecord]:
        """Those that may be shown with the entry elsewhere: not another owner's, nor any hidden before `until`."""
        above = (block.entries[heading] for heading in block.headings_over(index))
        return [
            each
            for each in above
            if each.owner == owner and not each.pointer and self.latest(each).as_heading(0).is_shown_until(until)
        ]

    def _hand_over(self, source: Block, ids: set[str], target: Block) -> None:
        """Append the entries to the target, each under the headings that it had."""
        last = len(target.entries) - 1
        standing = (
            [target.entries[index].text.strip() for index in target.headings_over(last)] if target.entries else []
        )
        arriving = []
        for index, entry in enumerate(source.entries):
            if entry.id not in ids or not entry.text.strip():
                continue
            titles = [each.text.strip() for each in self._headings_over(source, index, self.text_owner(target))]
            arriving += [self.add(self.new_record(target, title)) for title in titles if title not in standing]
            standing = [*titles, entry.text.strip()]
            arriving.append(entry._replace(text=entry.text.lstrip()))  # or it would read as part of the one before
        self.append(target.label, arriving)


def _bare_headings(block: Block, ids: set[str], now: float) -> set[str]:
    """The ids of the headings that go along with these entries, since nothing would be left under them.

    A heading is also a text of its own. It stays if it matters more than they do, or if they leave by being hidden.
    """
    members = Counter(block.headings)
    if members.keys() <= {None}:
        return set()
    bare: set[str] = set()
    weights: dict[int | None, float] = {}  # for each heading, the most that a current text leaving from under it weighs
    for index in reversed(range(len(block.entries))):
        entry, above = block.entries[index], block.headings[index]
        if members.get(index) == 0 and entry.weight <= weights.get(index, 0) and entry.id not in block.fixed:
            bare.add(entry.id)
        if entry.id in ids or entry.id in bare:
            members[above] -= 1
            if entry.hidden_from > now:
                weights[above] = max(weights.get(above, 0), entry.weight)
    return bare
