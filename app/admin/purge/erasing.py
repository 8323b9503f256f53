"""Erases what a purge has chosen: in one transaction from the SQL store, and then from every file."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from time import time

from memshelf.admin.purge.selecting import Selection
from memshelf.admin.purge.target import Purged, Target
from memshelf.archival.storage.draining import EMBEDDER_PROPERTY
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.links import delete_dangling_links
from memshelf.archival.storage.record import Key
from memshelf.archival.storage.record_queries import count_passages, read_records
from memshelf.archival.storage.record_table import erase_records
from memshelf.archival.upkeep.rebuild import PURGE_PROPERTY, Track, finish_purge, purge_is_unfinished
from memshelf.base.errors import NotFoundError
from memshelf.base.store.access import agent_owner, is_shared
from memshelf.base.store.database import Store
from memshelf.base.store.owners import lock_owners, owners_of, renew_epochs, sharers_of, shares_of
from memshelf.base.store.properties import lock_property, set_property
from memshelf.base.store.statements import Transaction
from memshelf.base.store.whole_owners import delete_owners
from memshelf.base.text import excerpt
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.engine.erasure import BlockHistory, Erasure, erase_from, read_histories
from memshelf.blocks.engine.snapshot import stored_view
from memshelf.blocks.engine.storage.history_table import all_rows, rewrite_row
from memshelf.blocks.model.view import View
from memshelf.conversations.erasure import count_messages, delete_conversation, erase_copies

_EXAMPLES = 8


def purge(
    store: Store, location: str | None, agent: str, target: Target, *, dry_run: bool = False, track: Track | None = None
) -> Purged:
    """If clearing the files is cut short, any later purge finishes it."""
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
        self._own = agent_owner(agent)
        self._transaction = store.snapshot if dry_run else store.write
        self._is_retry = purge_is_unfinished(store)  # so what it names may be gone already

    def whole_agent(self) -> Purged:
        with self._transaction() as connection:
            owners, shared = owners_of(connection, self._agent), shares_of(connection, self._agent)
            if not owners and not self._is_retry:
                raise NotFoundError(f"The store at {self._store.name} has no agent {self._agent!r}.")
            self._lock(connection, [*owners, *shared])
            owners = owners_of(connection, self._agent)
            entries = {entry.key for history in _histories(connection, owners) for entry, _ in history.entries()}
            purged = Purged(count_passages(connection, owners), len(entries), count_messages(connection, owners))
            if not self._dry_run:
                _begin_purge(connection)
                kept = set(filter(is_shared, owners))  # others may once have recalled some of their text
                self._erase_from_sharers(connection, kept, lambda key: key[0] in kept, lambda _: False)
                delete_owners(connection, owners)
                for owner in shared:
                    self._erase_name(connection, owner)
        return purged

    def selection(self) -> Purged:
        while True:
            with self._store.read() as connection:
                view = self._view(connection)
            chosen = Selection(self._target, view)
            chosen.read_archives(self._store, self._lance)
            with self._transaction() as connection:
                owners = sorted({*owners_of(connection, self._agent), *view.access.readable})
                self._lock(connection, owners)
                if self._view(connection).access == view.access:  # or else its definitions changed meanwhile
                    return self._erase(connection, view, _histories(connection, owners), chosen)

    def _erase(self, connection: Transaction, view: View, histories: list[BlockHistory], chosen: Selection) -> Purged:
        chosen.read_blocks(histories, is_retry=self._is_retry)
        keys = {key for key in chosen.texts if view.access.may_write(key[0])}
        stored = [
            each
            for owner, ids in _by_owner(keys | chosen.reworded_keys)
            for each in read_records(connection, [owner], ids)
        ]
        # The archive's copy of a task state cannot lose a field, so it goes whole.
        records = [record for record in stored if record.archived or record.key in keys]
        ids, is_copy = {id for _, id in chosen.texts}, chosen.is_copy
        gone = {*chosen.texts, *_strays(connection, histories, ids)}
        entries = {entry.key for history in histories for entry, _ in history.entries()} & (gone | chosen.reworded_keys)
        holds_words = chosen.words.found_within if self._target.text else None

        conversation = self._target.conversation

        def erase_messages(*, dry_run: bool) -> int:
            return erase_copies(
                connection,
                self._own,
                passage_ids=ids,
                holds_words=holds_words,
                is_copy=is_copy,
                dry_run=dry_run,
                except_in=conversation,
            )

        in_conversation = 0 if conversation is None else count_messages(connection, [self._own], conversation)
        purged = Purged(sum(record.archived for record in records), len(entries), 0, read_only=len(chosen.read_only))
        if self._dry_run:
            examples = islice(dict.fromkeys(filter(None, map(excerpt, chosen.texts.values()))), _EXAMPLES)
            return replace(purged, messages=in_conversation + erase_messages(dry_run=True), examples=list(examples))

        if conversation is not None:
            delete_conversation(connection, self._own, conversation)
        erasure = Erasure(gone, chosen.reworded, chosen.words.found_within)
        writable = [history for history in histories if history.block.owner not in view.access.read_only]
        changed = {history.block.owner for history in writable if erase_from(connection, history, erasure, ids)}
        if not (changed or records or in_conversation or erase_messages(dry_run=True)):
            return purged
        _begin_purge(connection)
        purged = replace(purged, messages=in_conversation + erase_messages(dry_run=False))
        for owner, owned in _by_owner({record.key for record in records}):
            erase_records(connection, self._lance, owner, owned, time())
        shared = {key for key in keys if is_shared(key[0])}
        self._erase_from_sharers(connection, {owner for owner, _ in shared}, shared.__contains__, is_copy)
        renew_epochs(connection, {self._own, *changed})
        return purged

    def _erase_from_sharers(
        self,
        connection: Transaction,
        shared: Collection[str],
        is_gone: Callable[[Key], bool],
        is_copy: Callable[[str], bool],
    ) -> None:
        """Agents that have these shared owners, or had, may have their text in blocks, links and conversations."""
        for agent in sharers_of(connection, shared):
            owners = [owner for owner in owners_of(connection, agent) if not is_shared(owner)]
            self._lock(connection, owners)
            histories = _histories(connection, owners)
            keys = {entry.key for history in histories for entry, _ in history.entries()}
            ids = {id for _, id in keys if any(is_gone((owner, id)) for owner in shared)}
            gone = {*filter(is_gone, keys), *_strays(connection, histories, ids)}
            for history in histories:
                erase_from(connection, history, Erasure(gone), {id for _, id in gone})
            if agent != self._agent:
                erase_copies(
                    connection, agent_owner(agent), passage_ids=(), holds_words=None, is_copy=is_copy, dry_run=False
                )
            delete_dangling_links(connection, agent_owner(agent))
            renew_epochs(connection, owners)

    def _erase_name(self, connection: Transaction, shared: str) -> None:
        """What the agent wrote in a shared block is the other agents' too. Only its name goes."""
        for row in list(all_rows(connection, shared, agent=self._agent)):
            effects = [
                effect._replace(before={}, after={}) if effect.before and "owner" in effect.before else effect
                for effect in row.delta.effects
            ]
            rewrite_row(connection, row._replace(agent="", delta=row.delta._replace(effects=effects)))

    def _view(self, connection: Transaction) -> View:
        return stored_view(connection, self._agent) or View(self._agent, "", Definitions())

    def _lock(self, connection: Transaction, owners: Collection[str]) -> None:
        if not self._dry_run:
            lock_owners(connection, owners)


def _histories(connection: Transaction, owners: Collection[str]) -> list[BlockHistory]:
    return [history for owner in owners for history in read_histories(connection, owner)]


def _strays(connection: Transaction, histories: list[BlockHistory], ids: Collection[str]) -> set[Key]:
    """The keys that these texts had before they changed owner, and that a history still names them by."""
    keys = {entry.key for history in histories for entry, _ in history.entries() if entry.id in ids}
    return keys - {
        record.key for owner, owned in _by_owner(keys) for record in read_records(connection, [owner], owned)
    }


def _by_owner(keys: Collection[Key]) -> list[tuple[str, list[str]]]:
    ids: defaultdict[str, list[str]] = defaultdict(list)
    for owner, id in keys:
        ids[owner].append(id)
    return sorted(ids.items())


def _begin_purge(connection: Transaction) -> None:
    # Whoever is storing vectors holds this row, and locks rows of the inbox in another order than ours.
    lock_property(connection, EMBEDDER_PROPERTY)
    set_property(connection, PURGE_PROPERTY, "deleted")
