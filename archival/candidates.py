"""The older passages of a large scope: LanceDB's indexes pick the few that are worth ranking."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from sqlalchemy import bindparam, func, select

from memshelf.archival.filters import Filter
from memshelf.archival.lance import LanceArchive
from memshelf.archival.passages import FACT_COLUMNS, Facts
from memshelf.archival.pool import Pool
from memshelf.archival.query import Query
from memshelf.archival.reading import PAGE
from memshelf.archival.signals import find_centre
from memshelf.base.schema import passages
from memshelf.base.store import Store

_SAMPLE = 4_000  # passages that stand for the scope's statistics
_CANDIDATES = 30  # from each index, at least
_AROUND = range(-2, 3)  # a candidate's neighbours take part in its score, and may outscore it
_FEW = 500  # a filter that leaves no more than this has them all ranked
_LISTABLE = 50_000  # one that leaves no more than this is handed to LanceDB as a list

_AT_POSITIONS = (
    select(*FACT_COLUMNS)
    .where(passages.c.scope == bindparam("scope"), passages.c.position.in_(bindparam("positions", expanding=True)))
    .order_by(passages.c.position)
)


class OlderPassages:
    """A scope's passages up to a position, all of which are in LanceDB."""

    def __init__(self, store: Store, lance: LanceArchive, scope: str, boundary: int, width: int) -> None:
        self._store, self._lance, self._scope, self.boundary, self._width = store, lance, scope, boundary, width
        self._older = (passages.c.scope == scope) & (passages.c.position <= boundary)
        self._threads = ThreadPoolExecutor(thread_name_prefix="memshelf-words")
        self.statistics = Pool(width)  # it has no rows of its own
        with store.read() as connection:
            self.statistics.stands_for = connection.scalar(select(func.count()).where(self._older)) or 0
        self.statistics.sample = self._pool(range(boundary, 0, -(boundary // _SAMPLE + 1)))

    def match_words(
        self, query: Query, limit: int = _CANDIDATES, among: Sequence[int] | None = None
    ) -> Future[list[int]]:
        """Start the search by word, which can run while the query is embedded."""
        return self._threads.submit(self._lance.matching, self._scope, query.terms, limit, among)

    def candidates(self, query: Query, wanted: Filter, top_k: int, by_words: Future[list[int]] | None) -> Pool:
        """A pool of the likeliest passages, with `top_k` that pass the filter if the indexes can find so many."""
        among = self._passing(wanted) if wanted.narrows else None
        if among is not None and len(among) <= _FEW:
            return self._pool(among)
        limit, previous = max(_CANDIDATES, 2 * top_k), -1
        while True:
            if by_words is None or limit > _CANDIDATES:
                by_words = self.match_words(query, limit, among)
            found = set()
            if query.vector is not None:
                direction = query.vector - find_centre([self.statistics])
                found.update(self._lance.nearest(self._scope, direction, limit, among))
            found.update(by_words.result())
            passing = self._passing(wanted, sorted(found)) or []
            if len(passing) >= top_k or len(found) == previous:
                return self._pool({position + step for position in passing for step in _AROUND})
            limit, previous = 4 * limit, len(found)

    def _passing(self, wanted: Filter, among: Sequence[int] | None = None) -> list[int] | None:
        """The positions that pass the filter, or None if there are too many to list."""
        statement = select(passages.c.position).where(self._older, wanted.sql())
        with self._store.read() as connection:
            if among is None:
                listed = list(connection.scalars(statement.limit(_LISTABLE + 1)))
                return listed if len(listed) <= _LISTABLE else None
            pages = (passages.c.position.in_(among[start : start + PAGE]) for start in range(0, len(among), PAGE))
            return [position for page in pages for position in connection.scalars(statement.where(page))]

    def _pool(self, positions: Collection[int]) -> Pool:
        pool = Pool(self._width)
        pool.sample, pool.stands_for = self.statistics.sample, self.statistics.stands_for
        ordered = sorted(position for position in positions if position <= self.boundary)
        for start in range(0, len(ordered), PAGE):
            with self._store.read() as connection:
                rows = connection.execute(
                    _AT_POSITIONS, {"scope": self._scope, "positions": ordered[start : start + PAGE]}
                )
                facts = [Facts(*row) for row in rows]
            pool.add(zip(facts, self._lance.contents(facts), strict=True))
        return pool
