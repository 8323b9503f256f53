"""Takes purged text out of blocks and their history, and leaves every other change as undoable as it was."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from math import inf

from memshelf.archival.storage.headings import Heading, with_headings
from memshelf.archival.storage.record import Key, StoredRecord
from memshelf.archival.storage.record_table import relabel_source
from memshelf.base.store.access import is_agent
from memshelf.base.store.statements import Transaction
from memshelf.blocks.engine.storage.block_table import read_blocks, relabel_block, save_block
from memshelf.blocks.engine.storage.delta import Delta, Effect, Placed
from memshelf.blocks.engine.storage.history_table import HistoryRow, all_rows, delete_row, relabel_rows, rewrite_row
from memshelf.blocks.model.block import Block


@dataclass
class BlockHistory:
    """A block as it is stored, with every change to it."""

    block: Block
    rows: list[HistoryRow] = field(default_factory=list)  # oldest first

    def entries(self) -> Iterator[tuple[StoredRecord, float]]:
        """Those that it has and those that it ever had, each with a time at which it was there. Some repeat."""
        for row in self.rows:
            yield from ((entry, row.at) for _, entry in (*row.delta.removed, *row.delta.added))
        yield from ((entry, inf) for entry in self.block.entries)

    def versions(self) -> Iterator[tuple[StoredRecord, ...]]:
        """Its entries as they are, and then as they were before each change, from the latest back."""
        entries = self.block.entries
        yield entries
        for row in reversed(self.rows):
            yield (entries := row.delta.reverted(entries))


@dataclass(frozen=True)
class Erasure:
    """What to take out."""

    gone: Collection[Key]
    headings: Mapping[Key, Sequence[Heading]] = field(default_factory=dict)  # which a recalled entry starts with
    reworded: Mapping[str, str] = field(default_factory=dict)  # what is left of entries that lose only a part, by text
    holds_words: Callable[[object], bool] = lambda _: False  # for descriptions, and attributes that were changed
    labels: Mapping[str, str] = field(default_factory=dict)  # new ones, in place of those that show erased words

    @cached_property
    def ids(self) -> set[str]:
        return {id for _, id in self.gone}

    def text_left(self, entry: StoredRecord) -> str:
        headings = self.headings.get(entry.key, ())
        if self.ids.isdisjoint(heading.id for heading in headings):
            return self.reworded.get(entry.text, entry.text)
        return with_headings(entry.text, headings, [each for each in headings if each.id not in self.ids])


def count_names(history: BlockHistory, erasure: Erasure) -> int:
    """How many of the block's label, its description and its entries' earlier attributes would be erased."""
    effects = (effect for row in history.rows for effect in row.delta.effects)
    is_renamed = _label_left(history.block, erasure) != history.block.label
    return (
        is_renamed
        + erasure.holds_words(history.block.settings.description)
        + sum(_has_words(each, erasure) for each in effects)
    )


def _label_left(block: Block, erasure: Erasure) -> str:
    return erasure.labels.get(block.label, block.label) if is_agent(block.owner) else block.label


def _has_words(effect: Effect, erasure: Erasure) -> bool:
    return erasure.holds_words([list(side.values()) for side in (effect.before, effect.after) if side])


def read_histories(connection: Transaction, owner: str) -> list[BlockHistory]:
    found = {block.label: BlockHistory(block) for block in read_blocks(connection, owner)}
    for row in all_rows(connection, owner):
        found[row.label].rows.append(row)
    return list(found.values())


def erase_from(connection: Transaction, history: BlockHistory, erasure: Erasure) -> bool:
    """Returns whether it changed anything. The caller has locked the owner, and gives it a new epoch."""
    block, revision = history.block, history.rows[-1].revision if history.rows else 0
    label = _label_left(block, erasure)
    if label != block.label or erasure.holds_words(block.settings.description):
        block = replace(block, settings=block.settings.model_copy(update={"description": ""}))
    if block.split_from and block.split_from in erasure.labels:
        block = replace(block, split_from=erasure.labels[block.split_from])
    entries = tuple(entry for _, entry in _left(list(enumerate(block.entries)), block.entries, erasure))
    if is_changed := block is not history.block or entries != block.entries:
        save_block(connection, replace(block, entries=entries), revision)

    # To work out the new places takes every version of the block, and is only needed if some entry is gone.
    has_gaps = any(entry.key in erasure.gone for entry, _ in history.entries())
    versions = history.versions() if has_gaps else repeat(())
    after = next(versions)
    for row in reversed(history.rows):
        before = next(versions)
        delta = _erased(row.delta, before, after, erasure)
        if delta != row.delta:
            is_changed = True
            if delta.changes_block or delta.actions:
                rewrite_row(connection, row._replace(delta=delta, undoable=row.undoable and delta.changes_block))
            else:
                delete_row(connection, row)
        after = before
    if label != block.label:
        relabel_block(connection, block.owner, block.label, label)
        relabel_rows(connection, block.owner, block.label, label)
        relabel_source(connection, block.owner, block.label, label)
    return is_changed


def _erased(
    delta: Delta,
    before: Sequence[StoredRecord],
    after: Sequence[StoredRecord],
    erasure: Erasure,
) -> Delta:
    staying = {entry.id for _, entry in (*delta.removed, *delta.added) if entry.key not in erasure.gone}
    actions = []
    for action in delta.actions:
        ids = [id for id in action["ids"] if id in staying or id not in erasure.ids]
        if ids or not action["ids"]:
            labels = {end: erasure.labels.get(action[end], action[end]) for end in ("label", "to")}
            actions.append(action | labels | {"ids": ids})
    return delta._replace(
        removed=_left(delta.removed, before, erasure),
        added=_left(delta.added, after, erasure),
        actions=actions,
        effects=[
            _without_ids(effect, erasure.ids)
            for effect in delta.effects
            if (effect.owner, effect.id) not in erasure.gone and not _has_words(effect, erasure)
        ],
    )


def _without_ids(effect: Effect, gone_ids: Collection[str]) -> Effect:
    before, after = (
        side | {"superseded_by": None} if side and side.get("superseded_by") in gone_ids else side
        for side in (effect.before, effect.after)
    )
    return effect._replace(before=before, after=after)


def _left(side: list[Placed], among: Sequence[StoredRecord], erasure: Erasure) -> list[Placed]:
    """The entries that stay, with the places that they would have had if the erased ones had never been."""
    gaps = [index for index, entry in enumerate(among) if entry.key in erasure.gone] if side else []
    return [
        (index - bisect_left(gaps, index), entry._replace(text=erasure.text_left(entry)))
        for index, entry in side
        if entry.key not in erasure.gone
    ]
