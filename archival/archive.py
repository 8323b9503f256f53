"""One agent's archive: what it can store, find, change and hide."""

import heapq
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, delete, func, select

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.storage.draining import Progress
from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.inbox import NewPassage, add_passages, change_passage
from memshelf.archival.storage.lance import MissingPassageError, resolve_location
from memshelf.archival.storage.reading import WITH_TEXT, read_links, read_page, read_passages
from memshelf.archival.storage.record import FACT_COLUMNS, Facts, Hit, Passage
from memshelf.archival.upkeep.rebuild import Track, finish_purge, purge_is_unfinished, reindex
from memshelf.archival.upkeep.runtime import Shelf, get_shelf
from memshelf.archival.upkeep.worker import BATCH
from memshelf.base import limits
from memshelf.base.clock import Clock, When, to_seconds
from memshelf.base.errors import ConfigError, InputError, ModelError, NotFoundError, StoreError, suggest
from memshelf.base.quantities import Duration, Importance, parse_duration, parse_importance
from memshelf.base.store.database import Place, Store
from memshelf.base.store.schema import inbox, links, passages
from memshelf.base.store.statements import upsert
from memshelf.base.text import check_name, check_tags, check_text

if TYPE_CHECKING:
    from memshelf.archival.embedding.vectors import Floats

Tags = str | Iterable[str] | None
Result = TypeVar("Result")

_KEYS = ("text", "tags", "at", "author", "metadata", "importance", "ttl", "conversation")
_INSERT_BATCH = 2_000
_OVERFULL = 8 * BATCH  # an inbox this long is drained by `close`, since no process has lived long enough to do it
_CLOSE_WAIT = 3.0  # seconds, for a batch that the worker is writing
_UNCHANGED: Any = object()


class Summary(NamedTuple):
    passages: int  # visible ones
    forgotten: int  # with those that have expired
    waiting: int  # in the inbox
    tags: dict[str, int]  # of visible passages, commonest first


class Archive:
    """Passages are stored in the first scope, and found in all of them."""

    def __init__(
        self,
        store: Store,
        *,
        scopes: Sequence[str],
        location: Place | None,
        embedder: Embedder | None,
        clock: Clock,
        zone: tzinfo,
        before_read: Callable[[], object],
    ) -> None:
        self._store, self._scopes, self._embedder = store, list(scopes), embedder
        self.location = resolve_location(store, location)
        self._clock, self._zone, self._before_read = clock, zone, before_read
        self._recalls: Counter[str] = Counter()
        self._counting = threading.Lock()
        self._wrote = False

    def insert(
        self,
        text: str,
        tags: Tags = None,
        at: When | None = None,
        author: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        importance: Importance = "medium",
        ttl: Duration | None = None,
        conversation: str | None = None,
    ) -> str:
        """Store a passage durably and return its id. A repeat returns the first one's id."""
        new = self.prepare(
            text, tags, at, author, metadata=metadata, importance=importance, ttl=ttl, conversation=conversation
        )
        return self._add([new])[0]

    def insert_many(self, items: Iterable[Mapping[str, Any] | str], progress: Progress | None = None) -> list[str]:
        """Store all the items or none. Each is a text, or `insert`'s arguments. `progress` gets each batch's size."""
        if isinstance(items, str | Mapping):
            raise InputError("insert_many takes a list of passages. For one passage, use insert.")
        new = []
        for number, item in enumerate(items, 1):
            try:
                new.append(self.prepare(**_arguments(item)))
            except InputError as error:
                raise InputError(f"Item {number:,}: {error}") from None
        return self._add(new, progress) if new else []

    def prepare(
        self,
        text: str,
        tags: Tags = None,
        at: When | None = None,
        author: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        importance: Importance = "medium",
        ttl: Duration | None = None,
        conversation: str | None = None,
    ) -> NewPassage:
        """Check `insert`'s arguments and store nothing."""
        return NewPassage(
            check_text(text, "The passage"),
            at=None if at is None else to_seconds(at, self._zone),
            author=None if author is None else check_name(author, "The author"),
            tags=check_tags(tags),
            conversation=None if conversation is None else check_name(conversation, "The conversation id"),
            metadata=_check_metadata(metadata),
            importance=parse_importance(importance),
            expires=self._expiry(ttl),
        )

    def search(
        self,
        query: str,
        top_k: int = 10,
        *,
        tags: Tags = None,
        tag_match_mode: str = "any",
        author: str | None = None,
        start: When | None = None,
        end: When | None = None,
        timeframe: Duration | None = None,
        also: Sequence[Passage] = (),
    ) -> list[Hit]:
        """The best passages, best first. Those in `also` are ranked too, in place of any with the same id."""
        check_text(query, "The query", limits.QUERY_CHARACTERS)
        if isinstance(top_k, bool) or not isinstance(top_k, int) or not 1 <= top_k <= limits.TOP_K:
            raise InputError(f"top_k must be a whole number from 1 to {limits.TOP_K:,}, not {top_k!r:.40}.")
        if tag_match_mode not in ("any", "all"):
            raise InputError(f'tag_match_mode must be "any" or "all", not {tag_match_mode!r:.40}.')
        now = self._clock().astimezone(self._zone)
        first = -inf if start is None else to_seconds(start, self._zone)
        last = inf if end is None else to_seconds(end, self._zone, end_of_day=True)
        if first > last:
            raise InputError(f"The start, {start}, is after the end, {end}. Swap them.")
        if timeframe is not None:
            from memshelf.language.dates.spans import parse_timeframe

            since, until = parse_timeframe(timeframe, now)
            first, last = max(first, since), min(last, until)
        author = None if author is None else check_name(author, "The author")
        wanted = Filter(now.timestamp(), check_tags(tags), tag_match_mode == "all", author, first, last)

        self._before_read()
        found, has_links = _past_a_purge(
            lambda: self._shelf.searcher.search(self._scopes, query, now, wanted, top_k, also)
        )
        linked: Mapping[str, list[str]] = {}
        if has_links:
            with self._store.read() as connection:
                linked = read_links(connection, self._scopes, [each.facts.id for each in found])
        others = self._visible({other for ids in linked.values() for other in ids})
        hits = []
        for facts, text, signals in found:
            ids = linked.get(facts.id, [])
            passage = vars(facts.passage(text, ids))
            visible = [others[other] for other in ids if other in others]
            hits.append(Hit(**passage, score=sum(signals.values()), signals=signals, linked=visible))
        if hits:
            with self._counting:
                self._recalls[hits[0].id] += 1
        return hits

    def get(self, id: str) -> Passage:
        """A passage by its id, even if it is forgotten or has expired."""
        self._before_read()
        with self._store.read() as connection:
            facts = self._facts(connection, id)
        found = self._read(WITH_TEXT.where(passages.c.scope == facts.scope, passages.c.id == id))
        return found[0] if found else self.get(id)  # it was purged just now

    def latest(self, n: int = 10) -> list[Passage]:
        """The last visible passages to arrive, newest first."""
        newest = WITH_TEXT.where(self._shown()).order_by(passages.c.position.desc()).limit(max(n, 0))
        by_scope = [self._read(newest.where(passages.c.scope == scope)) for scope in self._scopes]
        return list(heapq.merge(*by_scope, key=lambda passage: passage.at, reverse=True))[:n]

    def __iter__(self) -> Iterator[Passage]:
        """The visible passages in order of arrival: the agent's own, then each shared block's."""
        self._before_read()
        return self._stream()

    def __len__(self) -> int:
        self._before_read()
        with self._store.read() as connection:
            return connection.scalar(select(func.count()).where(self._ours(), self._shown())) or 0

    def summary(self) -> Summary:
        """Counts from SQL alone: neither LanceDB nor a model is loaded."""
        tags: Counter[str] = Counter()
        visible = 0
        with self._store.snapshot() as connection:
            by_tags = select(passages.c.tags, func.count()).where(self._ours(), self._shown()).group_by(passages.c.tags)
            for listed, count in connection.execute(by_tags):
                visible += count
                tags.update(dict.fromkeys(json.loads(listed), count))
            total = connection.scalar(select(func.count()).where(self._ours())) or 0
            waiting = connection.scalar(select(func.count()).where(inbox.c.scope.in_(self._scopes))) or 0
        return Summary(visible, total - visible, waiting, dict(tags.most_common()))

    def forget(self, id: str) -> None:
        """Hide a passage from searches and listings. Its text is kept, and `restore` brings it back."""
        self._change(id, lambda _: {"forgotten": True})

    def restore(self, id: str) -> None:
        """Bring back a passage that was forgotten or has expired."""
        now = self._clock().timestamp()
        self._change(
            id, lambda facts: {"forgotten": False, "expires": facts.expires if (facts.expires or 0) > now else None}
        )

    def update(
        self,
        id: str,
        *,
        tags: Tags = None,
        importance: Importance | None = None,
        ttl: Duration | None = _UNCHANGED,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Replace the facts that are given. A time to live counts from now, and `ttl=None` removes it."""
        changes: dict[str, object] = {}
        if tags is not None:
            changes["tags"] = json.dumps(check_tags(tags))
        if importance is not None:
            changes["importance"] = parse_importance(importance)
        if ttl is not _UNCHANGED:
            changes["expires"] = self._expiry(ttl)
        if metadata is not None:
            changes["metadata"] = json.dumps(_check_metadata(metadata))
        self._change(id, lambda _: changes)

    def link(self, id: str, other_id: str) -> None:
        """Join two passages, so that a hit on either brings the other along."""
        if id == other_id:
            raise InputError("A passage cannot be linked to itself. Give two different ids.")
        with self._store.write() as connection:
            rows = self._link_rows(connection, id, other_id)
            connection.execute(upsert(connection, links).on_conflict_do_nothing(), rows)

    def unlink(self, id: str, other_id: str) -> None:
        with self._store.write() as connection:
            for row in self._link_rows(connection, id, other_id):
                connection.execute(delete(links).filter_by(**row))

    def take_recalls(self) -> Counter[str]:
        """How often each passage has been a search's best hit since the last call."""
        with self._counting:
            recalls, self._recalls = self._recalls, Counter()
        return recalls

    def embed(self, texts: Sequence[str]) -> "Floats | None":
        """A unit vector for each text, or None with `embedder: none`."""
        if self._embedder is None:
            return None
        import numpy as np

        from memshelf.archival.embedding.recent import recent_vectors

        return recent_vectors(self._embedder, texts) if texts else np.zeros((0, 0), np.float32)

    def nudge(self) -> None:
        """Tell the background worker that passages have joined the inbox."""
        self._wrote = True
        self._shelf.worker.nudge()

    def maintain(self, progress: Progress | None = None) -> None:
        """Embed what waits, move it to LanceDB, and keep up the files and indexes. With no model, it all waits on."""
        upkeep = self._shelf.upkeep
        if purge_is_unfinished(self._store):
            with self._store.maintainer():
                finish_purge(self._store, upkeep.lance)
        with suppress(ModelError):
            upkeep.embed(progress=progress)
            upkeep.drain(wait=True)

    def reindex(self, track: Track | None = None) -> int:
        """Embed the whole store's passages with this embedder, if they have another's vectors. Returns how many.

        It can be stopped and run again. Until it ends, processes with the old embedder go on as before.
        """
        upkeep = self._shelf.upkeep
        with self._store.maintainer():
            count = reindex(upkeep, track)
        upkeep.embed()
        upkeep.drain(wait=True)
        return count

    def close(self) -> None:
        if not self._wrote or self._store.was_removed():
            return
        self._wrote, upkeep = False, self._shelf.upkeep
        # The passages are safe in the inbox, and the next search or maintain() reports any fault.
        with suppress(ModelError, ConfigError, StoreError):
            if upkeep.waiting(_OVERFULL) == _OVERFULL:
                upkeep.embed()
                upkeep.drain(wait=False)
        if upkeep.draining.acquire(timeout=_CLOSE_WAIT):  # the caller may be about to copy or delete the folder
            upkeep.draining.release()

    @property
    def _shelf(self) -> Shelf:
        return get_shelf(self._store, self.location, self._embedder)

    def _add(self, new: Sequence[NewPassage], progress: Progress | None = None) -> list[str]:
        now = self._clock().timestamp()
        with self._store.write() as connection:
            for start in range(0, len(new), _INSERT_BATCH):
                batch = new[start : start + _INSERT_BATCH]
                add_passages(connection, self._scopes[0], batch, now)
                if progress:
                    progress(len(batch))
        self.nudge()
        return [passage.id for passage in new]

    def _expiry(self, ttl: Duration | None) -> float | None:
        return None if ttl is None else self._clock().timestamp() + parse_duration(ttl)

    def _ours(self) -> ColumnElement[bool]:
        return passages.c.scope.in_(self._scopes)

    def _shown(self) -> ColumnElement[bool]:
        return Filter(self._clock().timestamp()).sql()

    def _read(self, statement: Any) -> list[Passage]:
        with self._store.read() as connection:
            found = _past_a_purge(partial(read_passages, connection, self._shelf.lance, statement, self._scopes))
        return [passage for _, passage in found]

    def _visible(self, ids: set[str]) -> dict[str, Passage]:
        found = self._read(WITH_TEXT.where(self._ours(), self._shown(), passages.c.id.in_(ids))) if ids else []
        return {passage.id: passage for passage in found}

    def _stream(self) -> Iterator[Passage]:
        for scope in self._scopes:
            after = 0
            while True:
                with self._store.read() as connection:
                    lance, shown = self._shelf.lance, self._shown()
                    page = _past_a_purge(partial(read_page, connection, lance, scope, after, self._scopes, shown))
                if not page:
                    break
                yield from (passage for _, passage in page)
                after = page[-1][0].position

    def _facts(self, connection: Connection, id: str) -> Facts:
        rows = connection.execute(select(*FACT_COLUMNS).where(self._ours(), passages.c.id == check_name(id, "The id")))
        if found := [Facts(*row) for row in rows]:
            return min(found, key=lambda facts: self._scopes.index(facts.scope))
        raise NotFoundError(f"No passage has the id {id!r}. Search the archive to find it.")

    def _change(self, id: str, changes: Callable[[Facts], Mapping[str, object]]) -> None:
        with self._store.write() as connection:
            facts = self._facts(connection, id)
            change_passage(connection, facts.scope, id, **changes(facts))

    def _link_rows(self, connection: Connection, id: str, other_id: str) -> list[dict[str, str]]:
        """A link's two rows. It is shared only if both passages are, so no other agent learns a private id."""
        scope, other_scope = (self._facts(connection, each).scope for each in (id, other_id))
        scope = scope if scope == other_scope else self._scopes[0]
        return [{"scope": scope, "id": id, "other_id": other_id}, {"scope": scope, "id": other_id, "other_id": id}]


def _past_a_purge(read: Callable[[], Result]) -> Result:
    """A purge may take a passage between the reading of its facts and of its text. A second try does not list it."""
    try:
        return read()
    except MissingPassageError:
        return read()


def _arguments(item: object) -> Mapping[str, Any]:
    if not isinstance(item, Mapping):
        return {"text": item}
    for key in item:
        if key not in _KEYS:
            raise InputError(f"{key!r:.60} is not a key of a passage. {suggest(str(key), _KEYS)}")
    if "text" not in item:
        raise InputError('It has no "text".')
    return {key: value for key, value in item.items() if value is not None or key == "text"}


def _check_metadata(metadata: object) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InputError(f"The metadata must be a mapping, not {type(metadata).__name__}.")
    try:
        text = json.dumps(dict(metadata), allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The metadata must be plain JSON data: {error}.") from None
    checked: dict[str, Any] = json.loads(check_text(text, "The metadata", limits.METADATA_CHARACTERS))
    return checked
