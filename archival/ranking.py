"""The ranker."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from memshelf.archival.filters import Filter
from memshelf.archival.passages import Facts
from memshelf.archival.pool import Pool
from memshelf.archival.vectors import Floats
from memshelf.archival.words import query_terms


class Found(NamedTuple):
    facts: Facts
    text: str
    signals: dict[str, float]


def rank(
    pools: Sequence[Pool],
    text: str,
    vector: Floats | None,
    now: datetime,
    wanted: Filter,
    top_k: int,
    replaced: Sequence[str],
) -> list[Found]:
    found = []
    for pool in pools:
        if not len(pool):
            continue
        words = np.zeros(len(pool))
        for term in query_terms(text):
            rows = np.unique(pool.occurrences(term))
            words[rows] += np.log(1 + (len(pool) + 10) / (len(rows) + 0.5))
        meaning = (
            words * 0
            if vector is None
            else 10 * np.maximum.reduceat(pool.vectors @ vector, pool.columns["first_chunk"])
        )
        ok = pool.visible(wanted.now, replaced if pool.facts[0].scope else ()) & pool.allowed(wanted)
        rows = np.flatnonzero(ok & (words > 0) if vector is None else ok)
        for row in rows[np.argsort(-(words + meaning)[rows])[:top_k]]:
            found.append(
                Found(pool.facts[row], pool.texts[row], {"meaning": float(meaning[row]), "words": float(words[row])})
            )
    return sorted(found, key=lambda each: -sum(each.signals.values()))[:top_k]
