"""The named signals: each is one number for each passage, saying one thing about how well it fits the query."""

from collections.abc import Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memshelf.archival.embedding.vectors import Flags, Floats, Integers, dot_each
from memshelf.archival.search.pool import Pool
from memshelf.archival.search.query import Query
from memshelf.archival.search.sittings import WIDE, Flow, flow_of
from memshelf.archival.search.sketch import Sketch
from memshelf.base.clock import DAY
from memshelf.language.terms import is_identifier

Signals = dict[str, NDArray[Any]]

_SATURATION, _LENGTH_EFFECT = 1.2, 0.5  # BM25's k1 and b
_MOST_DILUTED = 2  # so that a rare word still counts in the one long document among short notes
_FEW = 10  # passages; a match that more of them share is not exact enough to count as such
_LONG = 80  # terms
_MANY_CHUNKS = 8
_RESCORED = 3_000  # of the chunks whose estimates are best

SKETCHED_FROM = 30_000  # chunks; in a larger pool, most cosines are only estimated


class Match(NamedTuple):
    """Where one of the query's terms occurs in a pool."""

    term: str
    share: float  # of all passages that hold it
    slots: Integers  # ascending
    weights: Floats  # how often, scaled down in long passages


class Reading(NamedTuple):
    """A first look at a whole pool, in its flow's order."""

    flow: Flow
    matches: list[Match]
    signals: Signals
    full_marks: float  # the BM25 score that counts as 1


def find_centre(pools: Sequence[Pool]) -> Floats:
    """What the passages have in common. Seen from here, cosines mean much the same for any archive and any model."""
    samples = [pool.population() for pool in pools]
    count = sum(len(sample.vectors) * scale for sample, scale in samples)
    total = np.sum([sample.vector_sum * scale for sample, scale in samples], axis=0)
    centre: Floats = (total / (count + 10)).astype(np.float32)  # a few passages say little about the usual
    return centre


def read_signals(pools: Sequence[Pool], query: Query, shown: Sequence[Flags], *, estimate: bool) -> list[Reading]:
    """The signals that each passage has by itself. A row that is not `shown` has none, and lends none to others."""
    centre, samples = find_centre(pools), [pool.population() for pool in pools]
    size = sum(len(sample) * scale for sample, scale in samples)
    usual_length = sum(sample.total_length * scale for sample, scale in samples) / size
    holders = {term: sum(pool.holders(term) for pool in pools) for term in query.terms}
    shares = {term: (min(count, size) + 0.5) / (size + 1) for term, count in holders.items()}
    identifiers = {term for term, count in holders.items() if count <= _FEW and is_identifier(term)}

    read = []
    for pool, visible in zip(pools, shown, strict=True):
        flow = flow_of(pool, centre)
        matches = [_match(pool, flow, visible, term, shares[term], usual_length) for term in holders if holders[term]]
        signals = {"meaning": (_meaning(pool, flow, query, estimate) * visible)[flow.order]}
        signals |= _words(matches, len(pool), query, identifiers) | _named(pool, flow, query)
        read.append((flow, matches, signals))

    # Measured against the best passage alone, one stray word would count in full whenever nothing matches well.
    each_once = sum(-log(share) for share in shares.values()) / (1 + _SATURATION)
    full_marks = float(max(signals["words"].max() for _, _, signals in read) + each_once) / 2 or 1
    is_exact = sum(np.count_nonzero(signals["every_word"]) for _, _, signals in read) <= _FEW
    for _, _, signals in read:
        signals["words"] /= full_marks
        if not is_exact:
            del signals["every_word"]
    return [Reading(*each, full_marks) for each in read]


def complete_signals(pool: Pool, reading: Reading, query: Query, slots: Integers) -> Signals:
    """Every signal, for the chosen slots."""
    if query.vector is not None and len(pool.vectors) > SKETCHED_FROM:
        _make_exact(pool, reading, query.vector, np.unique(reading.flow.near(slots)))
    own = {name: values[slots] for name, values in reading.signals.items()}
    return own | _context(reading, slots) | _standing(reading.flow, slots, query)


def _meaning(pool: Pool, flow: Flow, query: Query, estimate: bool) -> Floats:
    """The cosine of the query and the passage's nearest chunk, both seen from the centre."""
    if query.vector is None:
        return np.zeros(len(pool), np.float32)
    if estimate and len(pool.vectors) > SKETCHED_FROM:
        pool.sketch = pool.sketch or Sketch(flow.centre)
        cosines = pool.sketch.estimate(pool.vectors, query.vector - flow.centre)
        best = np.flatnonzero(cosines >= np.partition(cosines, -_RESCORED)[-_RESCORED])
        cosines[best] = _cosines(pool, flow, query.vector, best)
    else:
        cosines = _cosines(pool, flow, query.vector, slice(None))
    return np.maximum.reduceat(cosines, pool.columns["first_chunk"]) if len(cosines) > len(pool) else cosines


def _cosines(pool: Pool, flow: Flow, vector: Floats, chunks: Integers | slice) -> Floats:
    direction = vector - flow.centre
    direction /= np.linalg.norm(direction) or 1
    cosines: Floats = (dot_each(pool.vectors[chunks], direction) - flow.centre @ direction) / flow.from_centre[chunks]
    return cosines


def _make_exact(pool: Pool, reading: Reading, vector: Floats, slots: Integers) -> None:
    """Replace these slots' estimates, so that no score rests on one."""
    meaning, columns = reading.signals["meaning"], reading.flow.columns
    slots = slots[meaning[slots] != 0]  # a hidden passage has none
    counts = columns["chunks"][slots]
    starts = np.cumsum(counts) - counts
    chunks = np.repeat(columns["first_chunk"][slots] - starts, counts) + np.arange(counts.sum())
    meaning[slots] = np.maximum.reduceat(_cosines(pool, reading.flow, vector, chunks), starts)


def _match(pool: Pool, flow: Flow, visible: Flags, term: str, share: float, usual_length: float) -> Match:
    rows = pool.occurrences(term)
    slots, counts = np.unique(flow.slots[rows[visible[rows]]], return_counts=True)
    lengths = 1 - _LENGTH_EFFECT + _LENGTH_EFFECT / usual_length * flow.columns["length"][slots]
    return Match(term, share, slots, counts.astype(np.float32) / np.minimum(lengths, _MOST_DILUTED))


def _words(matches: Sequence[Match], size: int, query: Query, identifiers: set[str]) -> Signals:
    """BM25, and the two kinds of exact match."""
    words, held = np.zeros(size, np.float32), np.zeros(size, np.int16)
    identified = np.zeros(size, bool)
    for term, share, slots, counts in matches:
        words[slots] += -log(share) * _saturated(counts)
        held[slots] += 1
        if term in identifiers:
            identified[slots] = True
    return {"words": words, "every_word": held >= max(len(query.terms), 1), "identifier": identified}


def _saturated(counts: Floats) -> Floats:
    return counts / (counts + _SATURATION)


def _context(reading: Reading, slots: Integers) -> Signals:
    """What the neighbours add. A passage that stands alone is its own context, so it loses nothing by that."""
    flow, meaning, words = reading.flow, reading.signals["meaning"], reading.signals["words"]
    connected, previous = flow.connected[slots], slots - 1

    def blend(alone: Floats, together: Floats) -> Floats:
        return alone + connected * (together - alone)

    after_a_question = connected * (flow.follows[slots] & flow.columns["asks"][previous])
    return {
        "meaning_nearby": blend(meaning[slots], meaning[flow.near(slots)].max(axis=0)),
        "words_around": blend(words[slots], _words_around(reading, slots)),
        "answers": after_a_question * (meaning[previous] + words[previous] / 2),
    }


def _words_around(reading: Reading, slots: Integers) -> Floats:
    """BM25 of the whole stretch around each passage, in which any word is that much more likely to occur."""
    counts = np.zeros((len(reading.matches), len(slots)), np.float32)
    bounds = np.array(reading.flow.window(slots, WIDE))
    for row, match in zip(counts, reading.matches, strict=True):
        before, after = np.concatenate(([0], match.weights)).cumsum()[match.slots.searchsorted(bounds)]
        row[:] = after - before
    rarities = np.array([-log(1.001 - (1 - match.share) ** WIDE) for match in reading.matches], np.float32)
    return rarities @ _saturated(counts) / reading.full_marks


def _named(pool: Pool, flow: Flow, query: Query) -> Signals:
    """Whether the passage is by or about the person named, and from the time named."""
    signals: Signals = {}
    if query.speakers:
        signals["author"] = np.zeros(len(pool), np.float32)
        for name in query.speakers[0]:
            signals["author"][flow.columns["speaker"] == pool.names.get(name, -1)] = 1 / len(query.speakers)
    elif query.subjects:
        signals["subject"] = np.zeros(len(pool), np.float32)
        for term in query.subjects:
            signals["subject"][flow.slots[pool.occurrences(term)]] += 1 / len(query.subjects)
    for start, end in query.spans:
        # People tell of a thing for days after it happened, and less often before.
        at = flow.columns["at"]
        distance = np.maximum(np.maximum((at - end) / (7 * DAY), (start - at) / (2 * DAY)), 0)
        signals["date"] = np.maximum(signals.get("date", 0), np.exp(-np.minimum(distance, 20), dtype=np.float32))
    if query.asks_when:
        signals["tells_when"] = flow.columns["tells_time"]
    return signals


def _standing(flow: Flow, slots: Integers, query: Query) -> Signals:
    """What holds whatever the query. Those that describe a turn apply only within a dialogue."""
    columns, dialogue = flow.columns, flow.dialogue[slots]
    age = np.maximum(query.now - columns["at"][slots], 0)
    length = np.minimum(np.log(np.maximum(columns["length"][slots] / _LONG, 1)), 2)
    return {
        "opens_sitting": dialogue * flow.opens[slots],
        "asks": dialogue * columns["ends_asking"][slots],
        "long_turn": dialogue * length * (not query.asks_for_an_answer),
        "chunks": np.log(np.clip(columns["chunks"][slots], 1, _MANY_CHUNKS)),  # each is a chance to match by luck
        "importance": columns["importance"][slots] - 0.5,
        "recency": 1 / (1 + age / (30 * DAY)),
    }
