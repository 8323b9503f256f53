"""The named signals: each is one number for each passage, saying one thing about how well it fits the query."""

from collections.abc import Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memshelf.archival.embedding.vectors import Flags, Floats, Integers, dot_each
from memshelf.archival.search.pool import Pool
from memshelf.archival.search.query import Query
from memshelf.archival.search.sittings import WIDE, Sittings, sittings_of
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


class FirstPass(NamedTuple):
    """A first look at a whole pool, in the order of its sittings."""

    sittings: Sittings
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


def read_signals(pools: Sequence[Pool], query: Query, shown: Sequence[Flags], *, estimate: bool) -> list[FirstPass]:
    """The signals that each passage has by itself. A row that is not `shown` has none, and lends none to others."""
    centre, samples = find_centre(pools), [pool.population() for pool in pools]
    size = sum(len(sample) * scale for sample, scale in samples)
    usual_length = sum(sample.total_length * scale for sample, scale in samples) / size
    holders = {term: sum(pool.holders(term) for pool in pools) for term in query.terms}
    shares = {term: (min(count, size) + 0.5) / (size + 1) for term, count in holders.items()}
    identifiers = {term for term, count in holders.items() if count <= _FEW and is_identifier(term)}

    read = []
    for pool, visible in zip(pools, shown, strict=True):
        sittings = sittings_of(pool, centre)
        matches = [
            _match(pool, sittings, visible, term, shares[term], usual_length) for term in holders if holders[term]
        ]
        signals = {"meaning": (_meaning(pool, sittings, query, estimate) * visible)[sittings.order]}
        signals |= _words(matches, len(pool), query, identifiers) | _named(pool, sittings, query)
        read.append((sittings, matches, signals))

    # Measured against the best passage alone, one stray word would count in full whenever nothing matches well.
    each_once = sum(-log(share) for share in shares.values()) / (1 + _SATURATION)
    full_marks = float(max(signals["words"].max() for _, _, signals in read) + each_once) / 2 or 1
    is_exact = sum(np.count_nonzero(signals["every_word"]) for _, _, signals in read) <= _FEW
    for _, _, signals in read:
        signals["words"] /= full_marks
        if not is_exact:
            del signals["every_word"]
    return [FirstPass(*each, full_marks) for each in read]


def complete_signals(pool: Pool, first_pass: FirstPass, query: Query, slots: Integers) -> Signals:
    """Every signal, for the chosen slots."""
    if query.vector is not None and len(pool.vectors) > SKETCHED_FROM:
        _make_exact(pool, first_pass, query.vector, np.unique(first_pass.sittings.near(slots)))
    own = {name: values[slots] for name, values in first_pass.signals.items()}
    return own | _context(first_pass, slots) | _standing(first_pass.sittings, slots, query)


def _meaning(pool: Pool, sittings: Sittings, query: Query, estimate: bool) -> Floats:
    """The cosine of the query and the passage's nearest chunk, both seen from the centre."""
    if query.vector is None:
        return np.zeros(len(pool), np.float32)
    if estimate and len(pool.vectors) > SKETCHED_FROM:
        pool.sketch = pool.sketch or Sketch(sittings.centre)
        cosines = pool.sketch.estimate(pool.vectors, query.vector - sittings.centre)
        best = np.flatnonzero(cosines >= np.partition(cosines, -_RESCORED)[-_RESCORED])
        cosines[best] = _cosines(pool, sittings, query.vector, best)
    else:
        cosines = _cosines(pool, sittings, query.vector, slice(None))
    return np.maximum.reduceat(cosines, pool.columns["first_chunk"]) if len(cosines) > len(pool) else cosines


def _cosines(pool: Pool, sittings: Sittings, vector: Floats, chunks: Integers | slice) -> Floats:
    direction = vector - sittings.centre
    direction /= np.linalg.norm(direction) or 1
    cosines: Floats = (dot_each(pool.vectors[chunks], direction) - sittings.centre @ direction) / sittings.from_centre[
        chunks
    ]
    return cosines


def _make_exact(pool: Pool, first_pass: FirstPass, vector: Floats, slots: Integers) -> None:
    """Replace these slots' estimates, so that no score rests on one."""
    meaning, columns = first_pass.signals["meaning"], first_pass.sittings.columns
    slots = slots[meaning[slots] != 0]  # a hidden passage has none
    counts = columns["chunks"][slots]
    starts = np.cumsum(counts) - counts
    chunks = np.repeat(columns["first_chunk"][slots] - starts, counts) + np.arange(counts.sum())
    meaning[slots] = np.maximum.reduceat(_cosines(pool, first_pass.sittings, vector, chunks), starts)


def _match(pool: Pool, sittings: Sittings, visible: Flags, term: str, share: float, usual_length: float) -> Match:
    rows = pool.occurrences(term)
    slots, counts = np.unique(sittings.slots[rows[visible[rows]]], return_counts=True)
    lengths = 1 - _LENGTH_EFFECT + _LENGTH_EFFECT / usual_length * sittings.columns["length"][slots]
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


def _context(first_pass: FirstPass, slots: Integers) -> Signals:
    """What the neighbours add. A passage that stands alone is its own context, so it loses nothing by that."""
    sittings, meaning, words = first_pass.sittings, first_pass.signals["meaning"], first_pass.signals["words"]
    connected, previous = sittings.connected[slots], slots - 1

    def blend(alone: Floats, together: Floats) -> Floats:
        return alone + connected * (together - alone)

    after_a_question = connected * (sittings.follows[slots] & sittings.columns["asks"][previous])
    return {
        "meaning_nearby": blend(meaning[slots], meaning[sittings.near(slots)].max(axis=0)),
        "words_around": blend(words[slots], _words_around(first_pass, slots)),
        "answers": after_a_question * (meaning[previous] + words[previous] / 2),
    }


def _words_around(first_pass: FirstPass, slots: Integers) -> Floats:
    """BM25 of the whole stretch around each passage, in which any word is that much more likely to occur."""
    counts = np.zeros((len(first_pass.matches), len(slots)), np.float32)
    bounds = np.array(first_pass.sittings.window(slots, WIDE))
    for row, match in zip(counts, first_pass.matches, strict=True):
        before, after = np.concatenate(([0], match.weights)).cumsum()[match.slots.searchsorted(bounds)]
        row[:] = after - before
    rarities = np.array([-log(1.001 - (1 - match.share) ** WIDE) for match in first_pass.matches], np.float32)
    return rarities @ _saturated(counts) / first_pass.full_marks


def _named(pool: Pool, sittings: Sittings, query: Query) -> Signals:
    """Whether the passage is by or about the person named, and from the time named."""
    signals: Signals = {}
    if query.speakers:
        signals["author"] = np.zeros(len(pool), np.float32)
        for name in query.speakers[0]:
            signals["author"][sittings.columns["speaker"] == pool.names.get(name, -1)] = 1 / len(query.speakers)
    elif query.subjects:
        signals["subject"] = np.zeros(len(pool), np.float32)
        for term in query.subjects:
            signals["subject"][sittings.slots[pool.occurrences(term)]] += 1 / len(query.subjects)
    for start, end in query.spans:
        # People tell of a thing for days after it happened, and less often before.
        at = sittings.columns["at"]
        distance = np.maximum(np.maximum((at - end) / (7 * DAY), (start - at) / (2 * DAY)), 0)
        signals["date"] = np.maximum(signals.get("date", 0), np.exp(-np.minimum(distance, 20), dtype=np.float32))
    if query.asks_when:
        signals["tells_when"] = sittings.columns["tells_time"]
    return signals


def _standing(sittings: Sittings, slots: Integers, query: Query) -> Signals:
    """What holds whatever the query. Those that describe a turn apply only within a dialogue."""
    columns, dialogue = sittings.columns, sittings.dialogue[slots]
    age = np.maximum(query.now - columns["at"][slots], 0)
    length = np.minimum(np.log(np.maximum(columns["length"][slots] / _LONG, 1)), 2)
    return {
        "opens_sitting": dialogue * sittings.opens[slots],
        "asks": dialogue * columns["ends_asking"][slots],
        "long_turn": dialogue * length * (not query.asks_for_an_answer),
        "chunks": np.log(np.clip(columns["chunks"][slots], 1, _MANY_CHUNKS)),  # each is a chance to match by luck
        "importance": columns["importance"][slots] - 0.5,
        "recency": 1 / (1 + age / (30 * DAY)),
    }
