"""One agent's blocks as they were last read, and how that reading is brought up to date."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import inf
from typing import Any

from memshelf.archival.storage.record import StoredRecord
from memshelf.archival.storage.record_queries import altered_since
from memshelf.base.store.owners import Version, kept_by, read_definitions, read_versions
from memshelf.base.store.statements import Transaction
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.engine.storage.block_table import read_blocks, with_records
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.rendering import render
from memshelf.blocks.model.view import View
from memshelf.blocks.monitor.rotate import next_due


@dataclass(eq=False)
class Snapshot:
    """Threads share it, so it is never changed once made."""

    view: View
    stored: Definitions | None  # differs from the view's until new definitions are applied
    versions: dict[str, Version]  # by owner
    blocks: dict[str, Block]  # in the order of the prompt
    due: dict[str, float]  # when each block's rules of time next apply
    settled: bool = False  # known to fit
    cache: dict[Any, Any] = field(default_factory=dict, init=False)  # for whatever is derived from the blocks

    @property
    def is_adopted(self) -> bool:
        return self.stored is not None and self.stored.as_json == self.view.definitions.as_json

    @cached_property
    def next_due(self) -> float:
        return min(self.due.values(), default=inf)

    @cached_property
    def rendered(self) -> str:
        return render(self.blocks.values())

    @cached_property
    def places(self) -> dict[str, tuple[Block, StoredRecord]]:
        """Each entry with its block, by id."""
        return {entry.id: (block, entry) for block in reversed(self.blocks.values()) for entry in block.entries}

    def live(self) -> Iterator[Block]:
        return (block for block in self.blocks.values() if block.status != "deleted")


def refresh(connection: Transaction, known: Snapshot, *, lock: bool = False) -> Snapshot:
    """The snapshot brought up to date. When nothing has changed, this is one small query."""
    view, old = known.view, known.versions
    versions = read_versions(connection, view.owners, lock=lock)
    if versions == old:
        return known
    continues = all(owner in versions and versions[owner].continues(version) for owner, version in old.items())
    if continues and _but_archives(versions) == _but_archives(old):
        return _with_archives_at(connection, known, versions)

    stored = stored_definitions(connection, view.agent)
    # The latest definitions to be applied hold for every process, but ours wait for their turn.
    follows = stored is not None and known.is_adopted and stored.as_json != view.definitions.as_json
    if (kept := kept_by(connection, view.agent)) != view.kept or follows:
        view = replace(view, kept=kept, definitions=stored if follows and stored else view.definitions)
        return refresh(connection, blank_snapshot(view), lock=lock)

    known = _with_archives_at(connection, known, versions) if continues else blank_snapshot(view)
    blocks, due = dict(known.blocks), dict(known.due)
    for owner, version in versions.items():
        since = old[owner].revision if continues and owner in old else -1
        changed = read_blocks(connection, owner, since) if version.revision != since else []
        seen = [block for block in changed if view.block_owner(block.label) == owner]
        for block in with_records(connection, seen, view.access.readable):
            blocks[block.label] = block = _as_defined(view, block)
            due[block.label] = next_due(block, view.definitions.zone)
    return Snapshot(view, stored, versions, in_prompt_order(view, blocks), due)


def blank_snapshot(view: View) -> Snapshot:
    """A snapshot of nothing, to refresh. A job's state block is empty until its first write."""
    states = {label: each for label, each in view.definitions.blocks.items() if view.job and each.kind == "state"}
    return Snapshot(
        view, None, {}, {label: Block(label, view.block_owner(label), states[label]) for label in states}, {}
    )


def stored_definitions(connection: Transaction, agent: str) -> Definitions | None:
    text = read_definitions(connection, agent)
    return None if text is None else _parse_definitions(text)


def stored_view(connection: Transaction, agent: str) -> View | None:
    """The agent's view under the definitions that it was last opened with."""
    definitions = stored_definitions(connection, agent)
    return None if definitions is None else View(agent, "", definitions, kept_by(connection, agent))


def in_prompt_order(view: View, blocks: dict[str, Block]) -> dict[str, Block]:
    """As in the definitions, then as created. The pieces of a split follow the block that they came from."""
    places = {label: place for place, label in enumerate(view.definitions.blocks)}

    def place_of(block: Block) -> tuple[int, int]:
        if block.label in places:
            return places[block.label], 0
        return places.get(block.split_from or "", len(places)), 1 + block.order

    return {block.label: block for block in sorted(blocks.values(), key=place_of)}


def _but_archives(versions: dict[str, Version]) -> dict[str, tuple[int, str | None]]:
    return {owner: (version.revision, version.agent) for owner, version in versions.items()}


def _with_archives_at(connection: Transaction, known: Snapshot, versions: dict[str, Version]) -> Snapshot:
    """A text that is in both a block and the archive may have been changed there, and so has changed here."""
    placed = {key for block in known.blocks.values() for key in block.archived_keys}
    altered = {
        record.key: record
        for owner in {owner for owner, _ in placed}
        if versions[owner].archive_revision != (since := known.versions[owner].archive_revision)
        for record in altered_since(connection, owner, since)
        if record.key in placed
    }
    if not altered:
        same = copy(known)  # with all that was worked out from it
        same.versions = versions
        return same
    blocks, due = dict(known.blocks), dict(known.due)
    for label, block in known.blocks.items():
        if not block.archived_keys.isdisjoint(altered):
            blocks[label] = block.with_rows(altered)
            due[label] = next_due(blocks[label], known.view.definitions.zone)
    return replace(known, versions=versions, blocks=blocks, due=due, settled=False)


def _as_defined(view: View, block: Block) -> Block:
    """A shared block has one limit for all, but may be read-only for some."""
    settings = view.definitions.blocks.get(block.label)
    if settings is None:
        return block
    if settings.shared:
        settings = block.settings.model_copy(update={"read_only": settings.read_only})
    return replace(block, settings=settings)


@lru_cache(maxsize=64)
def _parse_definitions(text: str) -> Definitions:
    return Definitions.model_validate_json(text)
