"""Sizes, health and warning signs: the figures behind the size report and `memory_status`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from memshelf.archival.storage.record import StoredRecord
from memshelf.archival.storage.record_queries import Summary
from memshelf.base.clock import DAY
from memshelf.base.store.statements import Transaction
from memshelf.base.text import counted
from memshelf.blocks.api.archive import ArchiveHandle
from memshelf.blocks.definitions.settings import WARNING_SHARE
from memshelf.blocks.engine.adoption import seed_of
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.storage.history_table import latest_sizes
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.record import score_of
from memshelf.blocks.monitor.archive import lowest_first
from memshelf.blocks.monitor.rotate import oldest_first
from memshelf.blocks.monitor.split import MOST_TOPICS
from memshelf.language.dates.leading import leading_date
from memshelf.language.repeats import redundant
from memshelf.language.tasks import is_finished
from memshelf.language.topics.finding import find_topics

Health = Literal["healthy", "warning", "critical", "full"]
Sign = Literal["near the limit", "several topics", "stale entries", "least used", "growing fast", "differs from file"]

_STALE_DAYS = 30
_RECENT_WRITES = 10
_ENTRIES_LISTED = 3


def health_of(share: float) -> Health:
    return "healthy" if share <= 0.5 else "warning" if share <= 0.8 else "critical" if share <= 0.95 else "full"


@dataclass(frozen=True)
class WarningSign:
    label: str
    sign: Sign
    detail: str
    action: str  # what to do about it

    def __str__(self) -> str:
        return f"{self.label}: {self.sign} ({self.detail}). Advice: {self.action}."


@dataclass(frozen=True)
class EntrySize:
    id: str
    text: str
    tokens: int
    score: float


@dataclass(frozen=True)
class BlockSize:
    label: str
    description: str
    characters: int
    limit: int
    tokens: int  # in the prompt, markup included
    text_tokens: int  # of the text alone, which is what max_tokens limits
    max_tokens: int | None
    share: float  # of the limit or of max_tokens, whichever is nearer
    health: Health
    entries: int
    kind: str
    parked: bool
    read_only: bool
    shared: bool
    next_out: list[EntrySize]
    largest: list[EntrySize]


@dataclass(frozen=True)
class Sizes:
    agent: str
    tokens: int
    budget: int
    context_window: int
    health: Health
    blocks: list[BlockSize]
    warnings: list[WarningSign]


@dataclass(frozen=True)
class Report(Sizes):
    archive: Summary


def report(core: Core) -> Report:
    return Report(**vars(measure(core)), archive=ArchiveHandle(core).summary())


def measure(core: Core) -> Sizes:
    """It loads neither LanceDB nor a model."""
    snapshot = core.read()
    definitions = snapshot.view.definitions
    draft = core.new_draft(snapshot)
    blocks = list(snapshot.live())
    sizes = [_size(draft, block) for block in blocks]
    tokens = core.meter.total(blocks)
    share = tokens / max(definitions.token_budget, 1)
    with core.store.read() as connection:
        warnings = [
            warning
            for block, size in zip(blocks, sizes, strict=True)
            for warning in _warnings(connection, draft, block, size)
        ]
    parkable = [block for block in blocks if block.status == "open" and block.entries and not block.fixed]
    if share > WARNING_SHARE and parkable:
        label = min(reversed(parkable), key=lambda block: block.used_at).label
        warnings.append(WarningSign(label, "least used", f"{share:.0%} of the budget is taken", "park"))
    budget, window = definitions.token_budget, definitions.context_window
    return Sizes(snapshot.view.agent, tokens, budget, window, health_of(share), sizes, warnings)


def leaving_order(draft: Draft, block: Block) -> list[StoredRecord]:
    """The entries that may leave when room is needed, the first to go first."""
    settings = block.settings
    if settings.rejects:
        return []
    first_move = next((action for action in settings.overflow if action in ("rotate", "archive")), None)
    return (oldest_first if settings.rotate or first_move == "rotate" else lowest_first)(draft, block)


def _size(draft: Draft, block: Block) -> BlockSize:
    def listed(entries: list[StoredRecord]) -> list[EntrySize]:
        return [
            EntrySize(entry.id, entry.text, draft.meter.count(entry.text), score_of(entry, draft.now))
            for entry in entries[:_ENTRIES_LISTED]
        ]

    settings = block.settings
    share, text_tokens = len(block.value) / settings.limit, draft.meter.count(block.value)
    if settings.max_tokens:
        share = max(share, text_tokens / settings.max_tokens)
    return BlockSize(
        label=block.label,
        description=settings.description,
        characters=len(block.value),
        limit=settings.limit,
        tokens=draft.meter.block(block),
        text_tokens=text_tokens,
        max_tokens=settings.max_tokens,
        share=share,
        health=health_of(share),
        entries=len(block.entries),
        kind=settings.kind,
        parked=block.status == "parked",
        read_only=settings.read_only,
        shared=settings.shared,
        next_out=listed(leaving_order(draft, block)),
        largest=listed(sorted(block.entries, key=lambda entry: -draft.meter.count(entry.text))),
    )


def _warnings(connection: Transaction, draft: Draft, block: Block, size: BlockSize) -> Iterator[WarningSign]:
    label, settings = block.label, block.settings
    defined = draft.definitions.blocks.get(label)
    if defined and seed_of(defined) not in ("", block.seed):
        detail = "its value there has changed, but the block was edited, so the stored text stays"
        yield WarningSign(label, "differs from file", detail, "edit the block, or make it read-only")
    if defined and (defined.limit, defined.max_tokens) != (settings.limit, settings.max_tokens):
        detail = "it is shared, and another agent's definitions set its limit last"
        yield WarningSign(label, "differs from file", detail, "give it one limit in all of them")
    if settings.read_only or settings.kind != "text":
        return
    texts = [entry.text for entry in block.entries]
    if size.share > WARNING_SHARE:
        action = next((action for action in settings.overflow if action != "reject"), None)
        action = action or ("rethink" if settings.rejects or block.fixed or redundant(texts) else "archive")
        yield WarningSign(label, "near the limit", f"{size.share:.0%} full", action)
    if size.health != "healthy" and not settings.shared and len(topics := find_topics(texts, None, MOST_TOPICS)) > 1:
        yield WarningSign(label, "several topics", ", ".join(topic.name for topic in topics), "split")
    if not settings.rotate and (stale := _stale_entries(draft, block, is_crowded=size.health != "healthy")):
        detail = f"{counted(stale, 'entry', 'entries')} over {_STALE_DAYS} days old"
        yield WarningSign(label, "stale entries", detail, "rotate")
    if not settings.rotate and (writes := _writes_until_full(connection, block, draft.now)):
        yield WarningSign(label, "growing fast", f"full in about {counted(writes, 'write')}", "rotate")


def _stale_entries(draft: Draft, block: Block, *, is_crowded: bool) -> int:
    """Old events and finished tasks go stale. A name or an address does not, so it counts only once room is short."""
    cutoff = draft.now - _STALE_DAYS * DAY
    old = [entry for entry in block.movable if entry.at < cutoff and (entry.used_at < cutoff or not entry.uses)]
    zone = draft.definitions.zone
    return sum(
        is_crowded or is_finished(entry.text) or leading_date(entry.text, zone, draft.now) is not None for entry in old
    )


def _writes_until_full(connection: Transaction, block: Block, now: float) -> int | None:
    """At the pace of the last day's latest writes, if that is soon."""
    recent = latest_sizes(connection, block.owner, block.label, _RECENT_WRITES)
    sizes = [characters for at, characters in recent if at > now - DAY]
    if len(sizes) < 3 or sizes[0] - sizes[-1] < block.settings.limit / 4:
        return None
    pace = (sizes[0] - sizes[-1]) / (len(sizes) - 1)
    return int((block.settings.limit - len(block.value)) / pace) + 1
