"""The older passages of a large archive: LanceDB's indexes pick the few that are worth ranking."""

from collections.abc import Collection
from functools import partial

import numpy as np

from memshelf.archival.embedding.vectors import Floats
from memshelf.archival.search.pool import Pool
from memshelf.archival.search.query import Query
from memshelf.archival.search.signals import find_centre
from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.lance_rows import Where
from memshelf.archival.storage.record_queries import at_positions, count_passages, positions_passing
from memshelf.base.clock import DAY
from memshelf.base.parallel import run_all
from memshelf.base.store.database import Store
from memshelf.base.store.statements import batches

_SAMPLE = 4_000  # passages that stand for the archive's statistics
_LEAN = 0.5  # see `_direction`
_CANDIDATES = 120  # from each index, at least
_AROUND = range(-4, 5)  # a candidate's neighbours take part in its score, and may outscore it
_FEW = 500  # a filter that leaves no more than this has them all ranked
_LISTABLE = 50_000  # one that leaves no more than this is handed to LanceDB as a list


class OlderPassages:
    """An owner's passages up to a position, all of which are in LanceDB."""

    def __init__(self, store: Store, lance: LanceArchive, owner: str, boundary: int, width: int) -> None:
        self._store, self._lance, self._owner, self.boundary, self._width = store, lance, owner, boundary, width
        self.statistics = Pool(width)  # it has no rows of its own
        with store.read() as connection:
            self.statistics.stands_for = count_passages(connection, [owner], up_to=boundary)
        self.statistics.sample = self._pool(range(boundary, 0, -(boundary // _SAMPLE + 1)))

    def candidates(self, query: Query, wanted: Filter, top_k: int) -> Pool:
        """A pool of the likeliest passages, with `top_k` that pass the filter if the indexes can find so many."""
        among = self._passing(wanted) if wanted.narrows else None
        if among is not None and len(among) <= _FEW:
            return self._pool(among, query)
        limit, previous = max(_CANDIDATES, 2 * top_k), -1
        while True:
            found = self._ask(query, Where(self._owner, among), limit)
            # A wider search is mostly of passages that fail the filter, so their neighbours are not fetched.
            steps = _AROUND if previous < 0 else [0]
            pool = self._pool({position + step for position in found for step in steps}, query)
            passing = wanted.passed_by(pool)
            if np.isin(pool.columns["position"][passing], list(found)).sum() >= top_k or len(found) == previous:
                return pool
            if query.vector is None and len(found) < limit:
                return pool
            limit, previous = 4 * limit, len(found)

    def _ask(self, query: Query, where: Where, limit: int) -> set[int]:
        """What the indexes offer, by word and by meaning: from any time, and from the times that the query names."""
        places = [where, *(where._replace(span=(start - 2 * DAY, end + 7 * DAY)) for start, end in query.spans[:2])]
        asked = [partial(self._lance.matching, place, query.terms, limit) for place in places]
        if query.vector is not None:
            direction = self._direction(query, query.vector)
            asked += [partial(self._lance.nearest, place, direction, limit) for place in places]
        return {position for answer in run_all(asked) for position in answer}

    def _direction(self, query: Query, vector: Floats) -> Floats:
        """The query from the centre, leaning towards the person named, whose name may have been left out of it."""
        sample, centre = self.statistics.population()[0], find_centre([self.statistics])
        names = query.speakers[0] if query.speakers else ()
        theirs = np.isin(sample.columns["speaker"], [sample.names.get(name, -1) for name in names])
        for term in query.subjects[:1]:
            theirs[sample.occurrences(term)] = True
        direction: Floats = vector - centre
        if theirs.any():
            direction += _LEAN * (sample.vectors[sample.columns["first_chunk"][theirs]].mean(axis=0) - centre)
        return direction

    def _passing(self, wanted: Filter) -> list[int] | None:
        """The positions that pass the filter, or None if there are too many to list."""
        with self._store.read() as connection:
            listed = positions_passing(connection, self._owner, self.boundary, wanted, _LISTABLE + 1)
        return listed if len(listed) <= _LISTABLE else None

    def _pool(self, positions: Collection[int], query: Query | None = None) -> Pool:
        pool = Pool(self._width, None if query is None else query.terms + query.subjects)
        pool.sample, pool.stands_for = self.statistics.sample, self.statistics.stands_for
        ordered = sorted(position for position in positions if position <= self.boundary)
        for page in batches(ordered):
            with self._store.read() as connection:
                records = at_positions(connection, self._owner, page)
            pool.add(zip(records, self._lance.contents(records), strict=True))
        return pool
