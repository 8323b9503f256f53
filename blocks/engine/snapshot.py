"""One agent's blocks as stored, and how they are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import inf
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Select, bindparam, select

from memshelf.base.store import schema
from memshelf.base.store.owners import agent_scope, job_scope, shared_scope
from memshelf.blocks.definitions.settings import BlockSettings, Definitions
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.entries import Entry
from memshelf.blocks.model.rendering import render
from memshelf.blocks.monitor.rotate import next_due

_HEADER = ("status", "order", "used_at", "seed", "edited", "split_from")
_DEFINITIONS = select(schema.scopes.c.definitions).where(schema.scopes.c.name == bindparam("scope"))
_BLOCKS_SINCE = select(schema.blocks).where(
    schema.blocks.c.scope == bindparam("scope"), schema.blocks.c.revision > bindparam("since")
)


class Version(NamedTuple):
    epoch: str
    revision: int


@dataclass(frozen=True)
class View:
    """Whose blocks to read, and so the scope in which each one lives."""

    agent: str
    job: str
    definitions: Definitions

    @cached_property
    def own(self) -> str:
        return agent_scope(self.agent)

    @cached_property
    def shared(self) -> list[str]:
        return [shared_scope(label) for label, settings in self.definitions.blocks.items() if settings.shared]

    @cached_property
    def scopes(self) -> tuple[str, ...]:
        return (self.own, *self.shared, *([job_scope(self.agent, self.job)] if self.job else []))

    def home(self, label: str) -> str:
        settings = self.definitions.blocks.get(label)
        if settings and settings.kind == "state" and self.job:
            return job_scope(self.agent, self.job)
        return self.archive_for(label)

    def archive_for(self, label: str | None) -> str:
        settings = self.definitions.blocks.get(label or "")
        return shared_scope(label) if label and settings and settings.shared else self.own


@dataclass(frozen=True, eq=False)
class Snapshot:
    view: View
    stored: Definitions | None  # differs from the view's until new definitions are applied
    versions: dict[str, Version]
    blocks: dict[str, Block]  # in the order of the prompt
    due: dict[str, float]  # when each block's rules of time next apply
    settled: bool = False  # known to fit
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def is_adopted(self) -> bool:
        return self.stored is not None and self.stored.as_json == self.view.definitions.as_json

    @cached_property
    def next_due(self) -> float:
        return min(self.due.values(), default=inf)

    @cached_property
    def rendered(self) -> str:
        return render(self.blocks.values())

    def live(self) -> Iterator[Block]:
        return (block for block in self.blocks.values() if block.status != "deleted")


def refresh(connection: Connection, known: Snapshot, *, lock: bool = False) -> Snapshot:
    """The snapshot brought up to date. When nothing has changed, this is one small query."""
    view = known.view
    versions = _versions(connection, view.scopes, lock)
    if versions == known.versions:
        return known
    stored = stored_definitions(connection, view.own)
    # The latest definitions to be applied hold for every process, but ours wait for their turn.
    if stored is not None and known.is_adopted and stored.as_json != view.definitions.as_json:
        return refresh(connection, blank_snapshot(replace(view, definitions=stored)), lock=lock)
    if any(scope not in versions or versions[scope].epoch != old.epoch for scope, old in known.versions.items()):
        known = blank_snapshot(view)

    blocks, due = dict(known.blocks), dict(known.due)
    for scope, version in versions.items():
        if version == known.versions.get(scope):
            continue
        since = known.versions[scope].revision if scope in known.versions else -1
        for row in connection.execute(_BLOCKS_SINCE, {"scope": scope, "since": since}):
            if view.home(row.label) == scope:
                block = blocks[row.label] = _as_defined(view, decode_block(row.label, row.header, row.entries))
                due[row.label] = next_due(block, view.definitions.zone)
    return Snapshot(view, stored, versions, in_prompt_order(view, blocks), due)


def blank_snapshot(view: View) -> Snapshot:
    """A snapshot of nothing, to refresh. A job's state block is empty until its first write."""
    defined = view.definitions.blocks.items()
    blocks = {label: Block(label, settings) for label, settings in defined if view.job and settings.kind == "state"}
    return Snapshot(view, None, {}, blocks, {})


def stored_definitions(connection: Connection, scope: str) -> Definitions | None:
    text = connection.scalar(_DEFINITIONS, {"scope": scope})
    return None if text is None else _parse_definitions(text)


def in_prompt_order(view: View, blocks: dict[str, Block]) -> dict[str, Block]:
    """As in the definitions, then as created. The pieces of a split follow the block that they came from."""
    places = {label: place for place, label in enumerate(view.definitions.blocks)}

    def place_of(block: Block) -> tuple[int, int]:
        if block.label in places:
            return places[block.label], 0
        return places.get(block.split_from or "", len(places)), 1 + block.order

    return {block.label: block for block in sorted(blocks.values(), key=place_of)}


def encode_block(block: Block) -> dict[str, str]:
    """The `header` and `entries` columns."""
    header = {name: getattr(block, name) for name in _HEADER}
    header["settings"] = block.settings.model_dump(mode="json", exclude={"value", "pinned"}, exclude_unset=True)
    return {"header": to_json(header).decode(), "entries": to_json(block.entries).decode()}


def decode_block(label: str, header: str, entries: str) -> Block:
    facts = from_json(header)
    settings = BlockSettings.model_validate(facts.pop("settings"))
    return Block(label, settings, tuple(map(Entry.from_json, from_json(entries))), **facts)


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


def _versions(connection: Connection, scopes: Sequence[str], lock: bool) -> dict[str, Version]:
    rows = connection.execute(_versions_query(len(scopes), lock), {f"s{i}": scope for i, scope in enumerate(scopes)})
    return {name: Version(epoch, revision) for name, epoch, revision in rows}


@lru_cache(maxsize=64)
def _versions_query(scopes: int, lock: bool) -> Select[str, str, int]:
    table = schema.scopes.c
    query = select(table.name, table.epoch, table.revision).where(
        table.name.in_([bindparam(f"s{i}") for i in range(scopes)])
    )
    # Every writer takes its locks in this order, so none can deadlock.
    return query.order_by(table.name.desc()).with_for_update() if lock else query
