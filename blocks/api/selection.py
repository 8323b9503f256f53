"""Renders the best entries that fit a smaller budget. Nothing is moved."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

from memshelf.archival.storage.record import StoredRecord
from memshelf.base.errors import DoesNotFitError, InputError, suggest
from memshelf.base.tokens import starts_a_token
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.blocks.model.block import Block, escape
from memshelf.blocks.model.record import score_of
from memshelf.blocks.model.rendering import Meter, render

Strategy = Literal["recent", "important", "balanced"]

_WORTH: dict[str, Callable[[StoredRecord, float], tuple[float, float]]] = {
    "recent": lambda entry, now: (entry.used_at, entry.at),
    "important": lambda entry, now: (entry.weight, entry.used_at),
    "balanced": lambda entry, now: (score_of(entry, now), entry.at),
}


class _Ranking(NamedTuple):
    floor: int  # tokens of the markup and of what always stays
    staying: set[str]
    ids: list[str]  # best first
    costs: list[int]
    adds_up: bool  # the costs are exact, so the result need not be counted


def render_within(snapshot: Snapshot, meter: Meter, strategy: str, max_tokens: int | None) -> str:
    """Entries keep their order. Headings stay, and so does all that the monitor would never move."""
    if strategy not in _WORTH:
        raise InputError(f"There is no strategy {strategy!r:.40}. {suggest(str(strategy), _WORTH)}")
    if max_tokens is None:
        return snapshot.rendered
    if strategy not in snapshot.cache:
        snapshot.cache[strategy] = _rank(snapshot, meter, strategy)
    ranking: _Ranking = snapshot.cache[strategy]
    spare = max_tokens - ranking.floor
    if spare < 0:
        raise DoesNotFitError(
            f"The markup and the text that never moves take {ranking.floor:,} tokens. Raise max_tokens."
        )
    chosen = []
    for id, cost in zip(ranking.ids, ranking.costs, strict=True):
        if cost <= spare:
            spare -= cost
            chosen.append(id)
    while True:
        text = render(_keeping(snapshot, ranking.staying.union(chosen)))
        if ranking.adds_up or not chosen or meter.count(text) <= max_tokens:
            return text
        chosen.pop()


def _rank(snapshot: Snapshot, meter: Meter, strategy: str) -> _Ranking:
    shown = [block for block in snapshot.live() if block.status == "open"]
    entries = [entry for block in shown for entry in block.movable]
    # Scores are taken as of the last write, so that the prompt does not change between edits.
    now = max((entry.used_at for entry in entries), default=0.0)
    entries.sort(key=lambda entry: _WORTH[strategy](entry, now))
    entries.reverse()  # so that of equals the later wins
    ids = [entry.id for entry in entries]
    staying = {entry.id for block in shown for entry in block.entries}.difference(ids)
    costs = [meter.count(escape(entry.text) + "\n") for entry in entries]
    adds_up = meter.is_ours and all(starts_a_token(entry.text) for block in shown for entry in block.entries)
    return _Ranking(meter.total(_keeping(snapshot, staying)), staying, ids, costs, adds_up)


def _keeping(snapshot: Snapshot, ids: set[str]) -> list[Block]:
    return [
        replace(block, entries=tuple([entry for entry in block.entries if entry.id in ids]))
        for block in snapshot.live()
    ]
