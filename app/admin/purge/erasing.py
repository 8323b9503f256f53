"""Erases what a purge has chosen: in one transaction from the SQL store, and then from every file."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from time import time

from memshelf.admin.purge.copies import Copies
from memshelf.admin.purge.selecting import Selection
from memshelf.admin.purge.target import Purged, Target
from memshelf.archival.storage.draining import EMBEDDER_PROPERTY
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.links import delete_dangling_links
from memshelf.archival.storage.record import Key, StoredRecord
from memshelf.archival.storage.record_queries import all_keys, count_passages, read_records
from memshelf.archival.storage.record_table import delete_records, erase_mentions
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
from memshelf.blocks.engine.erasure import BlockHistory, Erasure, count_names, erase_from, read_histories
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
            histories = _histories(connection, owners)
            entries = _entry_keys(histories)
            purged = Purged(count_passages(connection, owners), len(entries), count_messages(connection, owners))
            if not self._dry_run:
                _begin_purge(connection)
                kept = Erasure({key for owner in filter(is_shared, owners) for key in all_keys(connection, owner)})
                delete_owners(connection, owners)
                self._erase_from_sharers(connection, kept, _copies_of_shared(histories).has_line_of)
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
        # The archive's copy of a task state cannot lose a field, so it goes whole.
        records = [
            each for each in _records(connection, keys | chosen.reworded_keys) if each.archived or each.key in keys
        ]
        erasure = Erasure(
            {*chosen.texts, *_strays(connection, histories, chosen.texts)},
            chosen.headings,
            chosen.reworded,
            chosen.words.found_within,
            chosen.new_labels(histories),
        )
        writable = [history for history in histories if history.block.owner not in view.access.read_only]
        purged = Purged(
            passages=sum(record.archived for record in records),
            entries=len(_entry_keys(histories) & {*erasure.gone, *chosen.reworded_keys}),
            messages=self._erase_messages(connection, chosen, dry_run=True),
            names=sum(count_names(history, erasure) for history in writable),
            read_only=len(chosen.read_only),
        )
        if self._dry_run:
            examples = dict.fromkeys(filter(None, map(excerpt, chosen.texts.values())))
            return replace(purged, examples=list(islice(examples, _EXAMPLES)))

        changed = {history.block.owner for history in writable if erase_from(connection, history, erasure)}
        if changed or records or purged:
            _begin_purge(connection)
            self._erase_messages(connection, chosen, dry_run=False)
            for owner, ids in _by_owner({record.key for record in records}):
                delete_records(connection, owner, ids)
            for owner in filter(view.access.may_write, view.access.readable):
                erase_mentions(connection, self._lance, owner, erasure.ids, time())
            shared = Erasure({key for key in keys if is_shared(key[0])}, chosen.headings)
            self._erase_from_sharers(connection, shared, chosen.is_copy)
            renew_epochs(connection, {self._own, *changed})
        return purged

    def _erase_messages(self, connection: Transaction, chosen: Selection, *, dry_run: bool) -> int:
        """Returns how many there are."""
        conversation, count = self._target.conversation, 0
        if conversation is not None:
            count = count_messages(connection, [self._own], conversation)
            if not dry_run:
                delete_conversation(connection, self._own, conversation)
        return count + erase_copies(
            connection,
            self._own,
            passage_ids={id for _, id in chosen.texts},
            holds_words=chosen.words.found_within if self._target.text else None,
            is_copy=chosen.is_copy,
            dry_run=dry_run,
            except_in=conversation,
        )

    def _erase_from_sharers(self, connection: Transaction, shared: Erasure, is_copy: Callable[[str], bool]) -> None:
        """The agents that have a shared owner, or once had, may have its text in blocks, links and conversations."""
        for agent in sharers_of(connection, {owner for owner, _ in shared.gone}):
            own, owners = agent_owner(agent), [each for each in owners_of(connection, agent) if not is_shared(each)]
            self._lock(connection, owners)
            histories = _histories(connection, owners)
            erasure = replace(shared, gone={*shared.gone, *_strays(connection, histories, shared.gone)})
            for history in histories:
                erase_from(connection, history, erasure)
            if agent != self._agent:
                erase_copies(connection, own, passage_ids=erasure.ids, holds_words=None, is_copy=is_copy, dry_run=False)
            delete_dangling_links(connection, own)
            erase_mentions(connection, self._lance, own, erasure.ids, time())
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


def _entry_keys(histories: list[BlockHistory]) -> set[Key]:
    return {entry.key for history in histories for entry, _ in history.entries()}


def _copies_of_shared(histories: list[BlockHistory]) -> Copies:
    copies = Copies()
    for text in {entry.text for each in histories if is_shared(each.block.owner) for entry, _ in each.entries()}:
        copies.learn(text)
    return copies


def _strays(connection: Transaction, histories: list[BlockHistory], gone: Collection[Key]) -> set[Key]:
    """The keys that these texts had before they changed owner, and that a history still names them by."""
    ids = {id for _, id in gone}
    keys = {key for key in _entry_keys(histories) if key[1] in ids}
    return keys - {record.key for record in _records(connection, keys)}


def _records(connection: Transaction, keys: Collection[Key]) -> list[StoredRecord]:
    return [record for owner, ids in _by_owner(keys) for record in read_records(connection, [owner], ids)]


def _by_owner(keys: Collection[Key]) -> list[tuple[str, list[str]]]:
    ids: defaultdict[str, list[str]] = defaultdict(list)
    for owner, id in keys:
        ids[owner].append(id)
    return sorted(ids.items())


def _begin_purge(connection: Transaction) -> None:
    # Whoever is storing vectors holds this row, and locks rows of the inbox in another order than ours.
    lock_property(connection, EMBEDDER_PROPERTY)
    set_property(connection, PURGE_PROPERTY, "deleted")
