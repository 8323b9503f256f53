"""The named signals: each is one number for each passage, saying one thing about how well it fits the query."""

from collections.abc import Sequence
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memshelf.archival.flow import NEAR, WIDE, Flow, before, flow_of
from memshelf.archival.pool import Pool
from memshelf.archival.query import Query
from memshelf.archival.vectors import Flags, Floats
from memshelf.archival.words import is_identifier
from memshelf.base.clock import DAY

Signals = dict[str, NDArray[Any]]

_SATURATION, _LENGTH_EFFECT = 1.2, 0.5  # BM25's k1 and b
_FEW = 10  # passages; a match that more of them share is not exact enough to count as such
_SHORT, _LONG = 25, 80  # terms


def find_centre(pools: Sequence[Pool]) -> Floats:
    """What the passages have in common. Seen from here, cosines mean much the same for any archive and any model."""
    samples = [pool.population() for pool in pools]
    count = sum(len(sample.vectors) * scale for sample, scale in samples)
    total = np.sum([sample.vector_sum * scale for sample, scale in samples], axis=0)
    centre: Floats = (total / (count + 10)).astype(np.float32)  # a few passages say little about the usual
    return centre


def read_signals(pools: Sequence[Pool], query: Query, shown: Sequence[Flags]) -> list[tuple[Flow, Signals]]:
    """Each pool's flow, and its signals in the flow's order. A row that is not `shown` lends nothing to others."""
    centre, samples = find_centre(pools), [pool.population() for pool in pools]
    size = sum(len(sample) * scale for sample, scale in samples)
    usual_length = sum(sample.total_length * scale for sample, scale in samples) / size
    holders = {term: count for term in query.terms if (count := sum(pool.holders(term) for pool in pools))}

    flows = [flow_of(pool, centre) for pool in pools]
    visible = [flags[flow.order] for flags, flow in zip(shown, flows, strict=True)]
    matches = [_words(*each, query, holders, size, usual_length) for each in zip(pools, flows, visible, strict=True)]
    for name in ("words", "words_nearby", "words_around"):  # each as a share of the best match in any pool
        best = max(match[name].max() for match in matches) or 1
        for match in matches:
            match[name] /= best
    if sum(np.count_nonzero(match["every_word"]) for match in matches) > _FEW:
        for match in matches:
            match["every_word"][:] = False

    results = []
    for pool, flow, flags, signals in zip(pools, flows, visible, matches, strict=True):
        signals["meaning"] = _meaning(pool, flow, query) * flags
        signals |= _context(flow, signals) | _named(pool, flow, query) | _standing(flow, query)
        results.append((flow, signals))
    return results


def _meaning(pool: Pool, flow: Flow, query: Query) -> Floats:
    """The cosine of the query and the passage's nearest chunk, both seen from the centre."""
    if query.vector is None:
        return np.zeros(len(pool), np.float32)
    direction = query.vector - flow.centre
    direction /= np.linalg.norm(direction) or 1
    cosines: Floats = (pool.vectors @ direction - flow.centre @ direction) / flow.from_centre
    if len(cosines) > len(pool):
        cosines = np.maximum.reduceat(cosines, pool.columns["first_chunk"])
    return cosines[flow.order]


def _words(
    pool: Pool, flow: Flow, visible: Flags, query: Query, holders: dict[str, float], size: float, usual_length: float
) -> Signals:
    """BM25 of the passage, of it with its near neighbours, and of the stretch around it; and exact matches."""
    own, nearby, around, held = np.zeros((4, len(pool)), np.float32)
    identified = np.zeros(len(pool), bool)
    worth = visible / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT / usual_length * flow.columns["length"])
    running_total, has_context = np.zeros(len(pool) + 1, np.float32), flow.connected.any()
    for term, count in holders.items():
        counts = np.bincount(flow.slots[pool.occurrences(term)], minlength=len(pool)).astype(np.float32) * worth
        share = min(count + 0.5, size + 0.5) / (size + 1)
        own += -log(share) * _saturated(counts)
        held += counts > 0
        if count <= _FEW and is_identifier(term):
            identified |= counts > 0
        if has_context:
            np.cumsum(counts, out=running_total[1:])
            nearby += -log(share) * _saturated((counts + flow.around(running_total, NEAR)) / 2)
            around += -log(1.001 - (1 - share) ** WIDE) * _saturated(flow.around(running_total, WIDE))
    every_word = held >= max(len(query.terms), 1)
    return {
        "words": own,
        "words_nearby": nearby,
        "words_around": around,
        "every_word": every_word,
        "identifier": identified,
    }


def _saturated(counts: Floats) -> Floats:
    return counts / (counts + _SATURATION)


def _context(flow: Flow, signals: Signals) -> Signals:
    """What the neighbours add. A passage that stands alone is its own context, so it loses nothing by that."""
    meaning, words, connected = signals["meaning"], signals["words"], flow.connected
    return {
        "meaning_nearby": meaning + connected * (flow.best_around(meaning) - meaning),
        "words_nearby": words + connected * (signals["words_nearby"] - words),
        "words_around": words + connected * (signals["words_around"] - words),
        "answers": before((meaning + words / 2) * flow.columns["asks"], 0) * flow.follows * connected,
    }


def _named(pool: Pool, flow: Flow, query: Query) -> Signals:
    """Whether the passage is by or about the person named, and from the time named."""
    signals: Signals = {}
    if query.speakers:
        by_first = np.isin(flow.columns["speaker"], [pool.names.get(name, -1) for name in query.speakers[0]])
        signals["author"] = by_first / np.float32(len(query.speakers))
    elif query.subjects:
        signals["subject"] = np.zeros(len(pool), np.float32)
        for term in query.subjects:
            signals["subject"][flow.slots[pool.occurrences(term)]] += 1 / len(query.subjects)
    for start, end in query.spans:
        # People tell of a thing for days after it happened, and less often before.
        at = flow.columns["at"]
        distance = np.maximum(np.maximum((at - end) / (7 * DAY), (start - at) / (2 * DAY)), 0)
        signals["date"] = np.maximum(signals.get("date", 0), np.exp(-distance, dtype=np.float32))
    if query.asks_when:
        signals["tells_when"] = flow.columns["tells_time"]
    return signals


def _standing(flow: Flow, query: Query) -> Signals:
    """What holds whatever the query. Those that describe a turn apply only within a dialogue."""
    columns, dialogue = flow.columns, flow.dialogue
    length = np.log(columns["length"])
    age = np.maximum(query.now - columns["at"], 0).astype(np.float32)
    return {
        "new_subject": dialogue * flow.departure.astype(np.float32),
        "opens_sitting": dialogue * flow.opens,
        "asks": dialogue * columns["ends_asking"],
        "short_turn": dialogue * np.maximum(log(_SHORT) - length, 0),
        "long_turn": dialogue * np.minimum(np.maximum(length - log(_LONG), 0), 2),
        "importance": columns["importance"] - 0.5,
        "recency": 1 / (1 + age / (30 * DAY)),
    }
