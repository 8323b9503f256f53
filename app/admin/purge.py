"""Purging: the one way in which text leaves a store for good. It is never offered to a model as a tool."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from memshelf.archival.storage.draining import EMBEDDER_PROPERTY
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.reading import PAGE, WITH_TEXT
from memshelf.archival.storage.record import Facts
from memshelf.archival.upkeep.rebuild import PURGE_PROPERTY, Track, finish_purge, purge_is_unfinished
from memshelf.base.errors import InputError, NotFoundError
from memshelf.base.store import schema
from memshelf.base.store.database import Store
from memshelf.base.store.owners import agent_scope, is_shared, new_epoch
from memshelf.base.store.properties import lock_property, set_property
from memshelf.base.store.schema import history, inbox, links, passages, scopes
from memshelf.base.text import check_name, check_text, counted, excerpt
from memshelf.blocks.engine.erasure import Eraser, StoredBlock, erase_from, read_blocks
from memshelf.blocks.engine.snapshot import View, stored_definitions
from memshelf.blocks.model.entries import split_entries
from memshelf.conversations.erasure import HoldsWords, count_messages, delete_conversation, erase_copies

_EXAMPLES = 8


@dataclass(frozen=True)
class Target:
    """What to purge from one agent's memory: whatever any of these names."""

    ids: Sequence[str] = ()  # of passages or entries
    tag: str | None = None
    text: str | None = None  # anything that holds these words
    conversation: str | None = None
    everything: bool = False

    def __post_init__(self) -> None:
        for id in self.ids:
            check_name(id, "The id")
        for name, what in (self.tag, "The tag"), (self.conversation, "The conversation id"):
            if name is not None:
                check_name(name, what)
        if self.text is not None:
            check_text(self.text, "The text")
        if bool(self.ids or self.tag or self.text or self.conversation) == self.everything:
            raise InputError("Say what to purge: ids, a tag, some text or a conversation; or else everything.")


@dataclass(frozen=True)
class Purged:
    """What a purge erased, or would erase."""

    passages: int = 0
    entries: int = 0  # of blocks, present or past
    messages: int = 0
    examples: list[str] = field(default_factory=list)  # from a dry run only

    def __bool__(self) -> bool:
        return bool(self.passages or self.entries or self.messages)

    def __str__(self) -> str:
        parts = counted(self.passages, "passage"), counted(self.entries, "block entry", "block entries")
        return f"{parts[0]}, {parts[1]} and {counted(self.messages, 'message')}"


def purge(
    store: Store, location: str | None, agent: str, target: Target, *, dry_run: bool = False, track: Track | None = None
) -> Purged:
    """Delete in one transaction, and then clear the files. If that is cut short, any later purge finishes it."""
    lance = LanceArchive(store, location)
    with nullcontext() if dry_run else store.maintainer():
        job = _Purge(store, lance, agent, target, dry_run)
        purged = job.whole_agent() if target.everything else job.selection()
        if not dry_run:
            finish_purge(store, lance, track)
    return purged


class _Purge:
    def __init__(self, store: Store, lance: LanceArchive, agent: str, target: Target, dry_run: bool) -> None:
        self._store, self._lance, self._agent, self._target, self._dry_run = store, lance, agent, target, dry_run
        self._transaction = store.snapshot if dry_run else store.write
        self._ids = set(target.ids)
        self._holds_words = Eraser(phrase=target.text).holds_within if target.text else None
        self._is_retry = purge_is_unfinished(store)  # so what it names may be gone already

    def whole_agent(self) -> Purged:
        with self._transaction() as connection:
            names = self._lock(connection, scopes.c.agent == self._agent)
            if not names and not self._is_retry:
                raise NotFoundError(f"The store at {self._store.name} has no agent {self._agent!r}.")
            stored = [each for name in names for each in read_blocks(connection, name)]
            counts = [
                connection.scalar(select(func.count()).where(table.c.scope.in_(names))) or 0
                for table in (passages, schema.messages)
            ]
            if not self._dry_run:
                _begin_purge(connection)
                theirs = select(scopes.c.name).filter_by(agent=self._agent)
                for table in schema.tables.sorted_tables:
                    if "scope" in table.c:
                        connection.execute(delete(table).where(table.c.scope.in_(theirs)))
                connection.execute(delete(scopes).filter_by(agent=self._agent))
                # What it wrote in shared blocks is the other agents' too. Only its name goes.
                in_shared = history.c.scope.in_(select(scopes.c.name).where(scopes.c.agent.is_(None)))
                connection.execute(update(history).where(in_shared, history.c.agent == self._agent).values(agent=""))
        return Purged(counts[0], len({entry.id for each in stored for entry in each.entries()}), counts[1])

    def selection(self) -> Purged:
        with self._store.read() as connection:
            definitions = stored_definitions(connection, own := agent_scope(self._agent))
        shared = View(self._agent, "", definitions).shared if definitions else []
        eraser = Eraser(self._target.ids, self._target.text)
        texts = self._choose_passages([own, *shared], eraser)

        with self._transaction() as connection:
            names = self._lock(connection, (scopes.c.agent == self._agent) | scopes.c.name.in_(shared))
            stored = [each for name in names for each in read_blocks(connection, name)]
            entries = self._choose_entries(stored, eraser, texts)
            _refuse_if_defined(connection, own, eraser)
            ids = sorted(texts.keys() | entries.keys())
            held = {name: _listed(connection, name, ids) for name in names}
            # Other agents may have recalled shared text into their own blocks and conversations.
            public = {entry.id for each in stored if is_shared(each.scope) for entry in each.entries()} & entries.keys()
            public.update(*(held[name] for name in names if is_shared(name)))
            sharers = select(scopes.c.agent).where(scopes.c.budget.is_not(None), scopes.c.agent != self._agent)
            others = self._lock(connection, scopes.c.agent.in_(sharers)) if public else []

            said = self._count_messages(connection, own, eraser, ids)
            purged = Purged(sum(map(len, held.values())), len(entries), said)
            if self._dry_run:
                return replace(purged, examples=list(islice(dict.fromkeys((texts | entries).values()), _EXAMPLES)))
            if purged:
                _begin_purge(connection)
                _erase(connection, names, stored, eraser, ids, self._holds_words, eraser)
                shared_copies = Eraser(public)
                for entry in {entry for each in stored for entry in each.entries() if entry.id in public}:
                    shared_copies.learn(entry.text)
                theirs = [each for name in others for each in read_blocks(connection, name)]
                _erase(connection, others, theirs, Eraser(public), sorted(public), None, shared_copies)
                if name := self._target.conversation:
                    delete_conversation(connection, own, name)
        return purged

    def _choose_passages(self, names: list[str], eraser: Eraser) -> dict[str, str]:
        """The start of each chosen passage, by id. The eraser learns the text of those that were named."""
        target, chosen = self._target, {}
        by_words = Eraser(phrase=target.text)
        for page in (page for name in names for page in self._pages(name)):
            named = {each.id for each, _ in page if self._names(each)}
            page = [(each, text) for each, text in page if target.text or each.id in named]
            moved = self._lance.find([each for each, text in page if text is None], vectors=False)
            for each, text in page:
                text = text or (moved[each.scope, each.id].text if (each.scope, each.id) in moved else "")
                if each.id in named:
                    eraser.learn(text)
                if each.id in named or by_words.holds_within([text, *_labels(each)]):
                    chosen[each.id] = excerpt(text)
        eraser.ids |= chosen.keys()
        return chosen

    def _pages(self, scope: str) -> Iterator[list[tuple[Facts, str | None]]]:
        """All the scope's passages, hidden ones too, with their text if it is in the inbox."""
        after, listed = 0, WITH_TEXT.where(passages.c.scope == scope).order_by(passages.c.position).limit(PAGE)
        while True:
            with self._store.read() as connection:
                rows = connection.execute(listed.where(passages.c.position > after)).all()
            if not rows:
                return
            yield [(Facts._make(row[:-1]), row[-1]) for row in rows]
            after = rows[-1].position

    def _names(self, passage: Facts) -> bool:
        target = self._target
        return (
            passage.id in self._ids
            or (target.tag is not None and target.tag in json.loads(passage.tags))
            or (target.conversation is not None and target.conversation == passage.conversation)
        )

    def _choose_entries(self, stored: list[StoredBlock], eraser: Eraser, found: Collection[str]) -> dict[str, str]:
        """The start of each entry, present or past, that goes or changes, by id."""
        entries = dict.fromkeys(entry for each in stored for entry in each.entries())
        if (unknown := self._ids - {*found, *(entry.id for entry in entries)}) and not self._is_retry:
            raise NotFoundError(f"Agent {self._agent!r} has no passage or entry with the id {min(unknown)!r}.")
        for entry in entries:
            if entry.id in eraser.ids or self._target.tag in entry.tags:
                eraser.ids.add(entry.id)
                if entry.id not in found or self._target.text is None:
                    eraser.learn(entry.text)
        eraser.ids |= {entry.id for entry in entries if eraser.cleaned(entry) is None}  # pointers to these go too
        return {entry.id: excerpt(entry.text) for entry in entries if eraser.cleaned(entry) is not entry}

    def _count_messages(self, connection: Connection, scope: str, eraser: Eraser, ids: list[str]) -> int:
        """How many messages and remembered prompts go."""
        whole = self._target.conversation
        emptied = erase_copies(
            connection,
            scope,
            passage_ids=ids,
            holds_words=self._holds_words,
            is_copy=eraser.holds,
            dry_run=True,
            except_in=whole,
        )
        return emptied + (count_messages(connection, [scope], whole) if whole else 0)

    def _lock(self, connection: Connection, which: ColumnElement[bool]) -> list[str]:
        names = select(scopes.c.name).where(which).order_by(scopes.c.name.desc())  # the order of every writer
        return list(connection.scalars(names if self._dry_run else names.with_for_update()))


def _labels(passage: Facts) -> list[object]:
    return [passage.author, json.loads(passage.tags), json.loads(passage.metadata)]


def _refuse_if_defined(connection: Connection, scope: str, eraser: Eraser) -> None:
    definitions = stored_definitions(connection, scope)
    for label, block in definitions.blocks.items() if definitions else ():
        if any(map(eraser.holds, [block.description, *block.pinned, *split_entries(block.value)])):
            raise InputError(
                f"The definition of the block {label} holds that text, and memshelf never rewrites definitions. "
                "Take it out of them, run `memshelf maintain`, and purge again."
            )


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + PAGE] for start in range(0, len(ids), PAGE))


def _listed(connection: Connection, scope: str, ids: Sequence[str]) -> list[str]:
    listed = select(passages.c.id).filter_by(scope=scope)
    return [id for batch in _batches(ids) for id in connection.scalars(listed.where(passages.c.id.in_(batch)))]


def _begin_purge(connection: Connection) -> None:
    # Whoever is storing vectors holds this row, and locks rows of the inbox in another order than ours.
    lock_property(connection, EMBEDDER_PROPERTY)
    set_property(connection, PURGE_PROPERTY, "deleted")


def _erase(
    connection: Connection,
    names: list[str],
    stored: list[StoredBlock],
    eraser: Eraser,
    ids: list[str],
    holds_words: HoldsWords | None,
    copies: Eraser,
) -> None:
    for each in stored:
        erase_from(connection, each, eraser)
    for name in names:
        for batch in _batches(ids):
            for column in passages.c.id, inbox.c.id, links.c.id, links.c.other_id:
                connection.execute(delete(column.table).filter_by(scope=name).where(column.in_(batch)))
        erase_copies(connection, name, passage_ids=ids, holds_words=holds_words, is_copy=copies.holds, dry_run=False)
        connection.execute(update(scopes).filter_by(name=name).values(epoch=new_epoch()))
