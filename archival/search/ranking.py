"""The ranker: a passage's score is the weighted sum of its signals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memshelf.archival.embedding.vectors import Flags, Floats, Integers
from memshelf.archival.search.pool import Pool
from memshelf.archival.search.query import Query
from memshelf.archival.search.signals import FirstPass, complete_signals, read_signals
from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.record import StoredRecord

# From benchmarks/fit_ranking.py.
FITTED = {
    "meaning": 3.94,
    "meaning_nearby": 4.73,
    "words": 2.17,
    "words_around": 3.97,
    "answers": 1.59,
    "author": 2.61,
    "subject": 1.79,
    "date": 4.63,
    "tells_when": 2.12,
    "opens_sitting": 1.33,
    "asks": -0.62,
    "long_turn": -1.37,
}
# Set by hand, whatever a data set says: exact matches win, long documents stay findable, the last two break ties.
WEIGHTS = FITTED | {"identifier": 10.0, "every_word": 2.0, "chunks": -0.5, "importance": 0.2, "recency": 0.05}

_SHORTLIST = 150
_SAME_MATTER = 0.5  # the cosine, from the centre, above which two passages are taken to be about one matter
_NEARLY_AS_GOOD = 0.75  # of the best score
_UPDATES_AMONG = 5  # best hits


class Found(NamedTuple):
    record: StoredRecord  # with its text
    signals: dict[str, float]  # weighted


class _Scored(NamedTuple):
    pool: Pool
    row: int
    signals: dict[str, float]
    stands_alone: bool

    def standing(self) -> tuple[float, float, int, int]:
        record = self.pool.records[self.row]
        return sum(self.signals.values()), record.at, record.position, self.row


def rank(pools: Sequence[Pool], query: Query, wanted: Filter, top_k: int) -> list[Found]:
    """The best passages that pass the filter, best first."""
    if not (pools := [pool for pool in pools if len(pool)]):
        return []
    shown = [pool.is_visible(wanted.now) for pool in pools]
    passes = read_signals(pools, query, shown, estimate=not wanted.narrows)  # a filter may pass none of the best
    most, scored = max(top_k, _UPDATES_AMONG), []
    for pool, visible, first_pass in zip(pools, shown, passes, strict=True):
        sittings = first_pass.sittings
        eligible = (wanted.passed_by(pool) if wanted.narrows else visible)[sittings.order]
        if query.vector is None:
            eligible &= first_pass.signals["words"] > 0
        slots = _shortlist(first_pass, eligible, max(_SHORTLIST, 2 * top_k))
        signals = complete_signals(pool, first_pass, query, slots)
        weighted = np.array(list(signals.values()), np.float32).T * [WEIGHTS[name] for name in signals]
        best = np.argsort(weighted.sum(axis=1), kind="stable")[-most:]  # the newest win ties
        for slot, parts in zip(slots[best], weighted[best].tolist(), strict=True):
            explained = {name: part for name, part in zip(signals, parts, strict=True) if part}
            scored.append(_Scored(pool, int(sittings.order[slot]), explained, bool(sittings.dialogue[slot] < 0.5)))
    scored.sort(key=_Scored.standing, reverse=True)
    if query.vector is not None and not query.spans:
        _put_updates_first(scored[:_UPDATES_AMONG], query, passes[0].sittings.centre)
        scored.sort(key=_Scored.standing, reverse=True)
    # Ids come from the text, so an agent may have stored the same one that a shared block has.
    found: dict[str, Found] = {}
    for pool, row, explained, _ in scored:
        if (record := pool.records[row]).id not in found and len(found) < top_k:
            found[record.id] = Found(record._replace(text=pool.texts[row]), explained)
    return list(found.values())


def _shortlist(first_pass: FirstPass, eligible: Flags, count: int) -> Integers:
    """The slots worth scoring in full: those that are best by themselves, and their neighbours."""
    slots = np.flatnonzero(eligible)
    if len(slots) <= 5 * count:
        return slots
    rough = np.zeros(len(eligible), np.float32)
    for name, values in first_pass.signals.items():
        # Until the context is read, a passage stands in for its own.
        rough += values * np.float32(sum(weight for each, weight in WEIGHTS.items() if each.startswith(name)))
    best = slots[np.argpartition(rough[slots], -count)[-count:]]
    chosen = np.zeros_like(eligible)
    chosen[first_pass.sittings.near(best)] = True
    return np.flatnonzero(chosen & eligible)


def _put_updates_first(best: Sequence[_Scored], query: Query, centre: Floats) -> None:
    """Lift a later fact on the best hit's own matter just above it: "moved to Thursday" before "on Monday"."""
    if not best or not best[0].stands_alone:
        return

    def direction(hit: _Scored) -> Floats:
        vector: Floats = hit.pool.vectors[hit.pool.columns["first_chunk"][hit.row]] - centre
        return vector / (np.linalg.norm(vector) or 1)

    def held(hit: _Scored) -> set[str]:
        return {term for term in query.terms if hit.row in hit.pool.occurrences(term)}

    score, at, *_ = best[0].standing()
    later = [hit for hit in best if hit.standing()[1] > at and hit.standing()[0] >= _NEARLY_AS_GOOD * score]
    for hit in sorted(later, key=lambda hit: hit.standing()[1]):
        if direction(hit) @ direction(best[0]) >= _SAME_MATTER and set() < held(best[0]) <= held(hit):
            hit.signals["newer"] = max(each.standing()[0] for each in best) - hit.standing()[0] + 0.01
