"""`memory.archive`: the agent's passages, and those of its shared blocks."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from memshelf.archival.storage.draining import Progress
from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.record import StoredRecord, content_id
from memshelf.archival.storage.record_queries import Summary, count_passages, latest_passages, summarize
from memshelf.archival.storage.record_table import add_passages
from memshelf.archival.upkeep.rebuild import Track
from memshelf.base.clock import When, to_seconds
from memshelf.base.errors import InputError, suggest
from memshelf.base.quantities import Duration, Importance
from memshelf.base.store.statements import batches
from memshelf.base.text import check_name, check_text
from memshelf.blocks.api import search
from memshelf.blocks.api.entries import Entries, attribute_fields
from memshelf.blocks.api.search import Tags, as_records
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.edits import records
from memshelf.blocks.model.record import Record

_KEYS = ("text", "tags", "at", "author", "metadata", "importance", "ttl", "conversation")
_UNCHANGED: Any = object()


def new_passage(
    core: Core,
    text: str,
    tags: Tags = None,
    at: When | None = None,
    author: str | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    importance: Importance | None = None,
    ttl: Duration | None = None,
    conversation: str | None = None,
) -> StoredRecord:
    """A record of the agent's own, from `insert`'s arguments. It is checked, and not yet stored."""
    check_text(text, "The passage")
    seconds, now = None if at is None else to_seconds(at, core.view.definitions.zone), core.now()
    author = None if author is None else check_name(author, "The author")
    conversation = None if conversation is None else check_name(conversation, "The conversation id")
    return StoredRecord(
        core.view.own,
        content_id(text, seconds, author, conversation),
        at=now if seconds is None else seconds,
        author=author,
        conversation=conversation,
        text=text,
        **attribute_fields(now, importance, ttl, tags, metadata),
    )


class ArchiveHandle:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.location = core.archive.location

    def insert(
        self,
        text: str,
        tags: Tags = None,
        at: When | None = None,
        author: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        importance: Importance | None = None,
        ttl: Duration | None = None,
        conversation: str | None = None,
    ) -> str:
        """Store a passage durably and return its id. A repeat returns the first one's id."""
        rest: dict[str, Any] = {
            "metadata": metadata,
            "importance": importance,
            "ttl": ttl,
            "conversation": conversation,
        }
        return self._add([new_passage(self._core, text, tags, at, author, **rest)])[0]

    def insert_many(self, items: Iterable[Mapping[str, Any] | str], progress: Progress | None = None) -> list[str]:
        """Store all the items or none. Each is a text, or `insert`'s arguments. `progress` gets each batch's size."""
        if isinstance(items, str | Mapping):
            raise InputError("insert_many takes a list of passages. For one passage, use insert.")
        new = []
        for number, item in enumerate(items, 1):
            try:
                new.append(new_passage(self._core, **_arguments(item)))
            except InputError as error:
                raise InputError(f"Item {number:,}: {error}") from None
        return self._add(new, progress) if new else []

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
    ) -> list[Record]:
        """The best passages, best first."""
        times: dict[str, Any] = {"start": start, "end": end, "timeframe": timeframe}
        return search.search(self._core, query, top_k, tags=tags, tag_match_mode=tag_match_mode, author=author, **times)

    def get(self, id: str) -> Record:
        """A text by its id, even if it is forgotten, superseded or has expired."""
        return search.get(self._core, id)

    def latest(self, n: int = 10) -> list[Record]:
        """The last visible passages to arrive, newest first."""
        core, snapshot = self._core, self._core.read()
        with core.store.read() as connection:
            by_owner = [
                latest_passages(connection, each, Filter(core.now()), max(n, 0))
                for each in snapshot.view.access.readable
            ]
        newest = list(heapq.merge(*by_owner, key=lambda record: record.at, reverse=True))[:n]
        return as_records(core, snapshot, core.archive.with_text(newest))

    def __iter__(self) -> Iterator[Record]:
        """The visible passages in order of arrival: the agent's own, then each shared block's."""
        core, snapshot = self._core, self._core.read()
        pages = (
            page for owner in snapshot.view.access.readable for page in core.archive.passages(owner, Filter(core.now()))
        )
        return (record for page in pages for record in as_records(core, snapshot, page))

    def __len__(self) -> int:
        owners = self._core.read().view.access.readable
        with self._core.store.read() as connection:
            return count_passages(connection, owners, Filter(self._core.now()))

    def summary(self) -> Summary:
        """Counts from SQL alone: neither LanceDB nor a model is loaded."""
        owners = self._core.read().view.access.readable
        with self._core.store.snapshot() as connection:
            return summarize(connection, owners, self._core.now())

    def forget(self, id: str) -> None:
        """Hide a text from the prompt, searches and listings. It is kept, and `restore` brings it back."""
        Entries(self._core).remove(id)

    def restore(self, id: str) -> None:
        """Make a text current again, if it was forgotten, superseded or has expired."""
        self._core.change("restore", lambda write: records.restore(write, id))

    def update(
        self,
        id: str,
        *,
        tags: Tags = None,
        importance: Importance | None = None,
        ttl: Duration | None = _UNCHANGED,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Replace the attributes that are given. A time to live counts from now, and `ttl=None` removes it."""
        fields = attribute_fields(self._core.now(), importance, None if ttl is _UNCHANGED else ttl, tags, metadata)
        if ttl is None:
            fields["expires"] = None
        self._core.change("update", lambda write: records.update(write, id, None, None, fields))

    def link(self, id: str, other_id: str) -> None:
        """Join two texts, so that a hit on either brings the other along."""
        self._core.change("link", lambda write: records.link(write, id, other_id))

    def unlink(self, id: str, other_id: str) -> None:
        self._core.change("unlink", lambda write: records.unlink(write, id, other_id))

    def maintain(self, progress: Progress | None = None) -> None:
        """Embed what waits, move it to LanceDB, and keep up the files and indexes. With no model, it all waits on."""
        self._core.archive.maintain(self._core.view.access.readable, progress)

    def reindex(self, track: Track | None = None) -> int:
        """Embed the whole store's passages with this embedder, if they have another's vectors. Returns how many.

        It can be stopped and run again. Until it ends, processes with the old embedder go on as before.
        """
        return self._core.archive.reindex(track)

    def _add(self, new: Sequence[StoredRecord], progress: Progress | None = None) -> list[str]:
        """No block has new text of the agent's own, so this needs no draft and no monitor."""
        core = self._core
        with core.store.write() as connection:
            for batch in batches(new):
                add_passages(connection, core.view.own, batch, core.now())
                if progress:
                    progress(len(batch))
        core.archive.nudge([core.view.own])
        return [record.id for record in new]


def _arguments(item: object) -> Mapping[str, Any]:
    if not isinstance(item, Mapping):
        return {"text": item}
    for key in item:
        if key not in _KEYS:
            raise InputError(f"{key!r:.60} is not a key of a passage. {suggest(str(key), _KEYS)}")
    if "text" not in item:
        raise InputError('It has no "text".')
    return {key: value for key, value in item.items() if value is not None or key == "text"}
