"""An agent's memory in a store. Every change to a block, or to a text that is stored, goes through `Core.change`."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from memshelf.archival.archive import Archive
from memshelf.archival.storage.record_queries import read_records
from memshelf.base.background import logger
from memshelf.base.clock import Clock
from memshelf.base.errors import ConfigError, DoesNotFitError
from memshelf.base.llm import Llm
from memshelf.base.store.database import Store
from memshelf.base.store.owners import create_owner, lock_owners, set_shares
from memshelf.base.store.statements import Transaction
from memshelf.blocks.engine.adoption import Carried, adopt, release
from memshelf.blocks.engine.jobs import CurrentJob
from memshelf.blocks.engine.last_reading import last_reading
from memshelf.blocks.engine.promotion import count_recalls
from memshelf.blocks.engine.saving import changed_blocks, save
from memshelf.blocks.engine.sharing import fit_other_agents
from memshelf.blocks.engine.snapshot import Snapshot, blank_snapshot, refresh, stored_view
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.rendering import Meter
from memshelf.blocks.model.slow_answers import AnswerNeeded, SlowAnswers
from memshelf.blocks.model.view import View
from memshelf.blocks.monitor.monitor import settle

Edit = Callable[["Write"], object]


@dataclass(frozen=True)
class Write:
    """What an edit works with: the draft, and the open transaction for the few that read other tables."""

    draft: Draft
    connection: Transaction


class Core:
    def __init__(
        self, store: Store, archive: Archive, view: View, *, clock: Clock, meter: Meter, rethinker: Llm | None
    ) -> None:
        self.store = store
        self.archive = archive
        self.clock = clock
        self.meter = meter
        self.rethinker = rethinker
        self.listeners: list[Callable[[Action], object]] = []
        self.job = CurrentJob()  # whose state is in the prompt
        self._snapshot = blank_snapshot(view)
        self._last_reading = last_reading(store, view.agent)
        self._recalls: Counter[str] = Counter()  # by id, since the last write
        self._counting = threading.Lock()

    @property
    def view(self) -> View:
        """As of the last call. For the owners that the agent has now, take the view of `open` or `read`."""
        return self._snapshot.view

    def now(self) -> float:
        return self.clock().timestamp()

    def open(self, job: str | None = None) -> Snapshot:
        """The stored blocks, with the definitions applied if they are new."""
        return self._open(job)[1]

    def read(self, job: str | None = None) -> Snapshot:
        """The blocks as they stand. If a rule of time is due, it is applied first."""
        snapshot = self.open(job)
        if snapshot.settled and self.now() < snapshot.next_due:
            return snapshot
        draft = self.new_draft(snapshot)
        try:
            _settle(snapshot, draft)
            if not changed_blocks(snapshot, draft):
                self._snapshot = snapshot = replace(snapshot, settled=True)
                return snapshot
        except AnswerNeeded:
            pass
        return self._run(None, "maintain", job, SlowAnswers(self.archive))[1]

    def change(self, cause: str, edit: Edit | None = None, *, job: str | None = None) -> Draft:
        """Run an edit and then the monitor, and save both in one transaction, or save nothing."""
        opening = [] if self._snapshot.is_adopted else self._open(job)[0]
        draft = self._run(edit, cause, job, SlowAnswers(self.archive, self.rethinker), recalls=self.take_recalls())[0]
        draft.actions[:0] = opening
        return draft

    def plan(self) -> Draft:
        """What `change` would do with no edit. It saves nothing and asks no LLM."""
        return self._run(None, "plan", None, SlowAnswers(self.archive), dry_run=True)[0]

    def new_draft(self, snapshot: Snapshot, answers: SlowAnswers | None = None) -> Draft:
        return Draft(snapshot.view, dict(snapshot.blocks), self.now(), self.meter, answers or SlowAnswers(self.archive))

    def note_recall(self, id: str) -> None:
        """It is saved with the next write, so that a search writes nothing."""
        if self.view.definitions.counts_recalls:
            with self._counting:
                self._recalls[id] += 1

    def take_recalls(self) -> Counter[str]:
        with self._counting:
            recalls, self._recalls = self._recalls, Counter()
        return recalls

    def close(self) -> None:
        if recalls := self.take_recalls():
            with suppress(DoesNotFitError):  # the next read reports it, and only the counts are lost
                self._run(None, "maintain", None, SlowAnswers(self.archive), recalls=recalls)
        self.archive.close()

    def _open(self, job: str | None) -> tuple[list[Action], Snapshot]:
        with self.store.read() as connection:
            known = self._known(job)
            snapshot = (
                refresh(connection, known) if known.stored else self._last_reading.refreshed(connection, known.view)
            )
        self._snapshot = self._last_reading.snapshot = snapshot
        if snapshot.is_adopted:
            return [], snapshot
        draft, snapshot = self._run(None, "define", job, SlowAnswers(self.archive, self.rethinker))
        return draft.actions, snapshot

    def _run(
        self,
        edit: Edit | None,
        cause: str,
        job: str | None,
        answers: SlowAnswers,
        *,
        recalls: Counter[str] | None = None,
        dry_run: bool = False,
    ) -> tuple[Draft, Snapshot]:
        while True:
            try:
                with self.store.snapshot() if dry_run else self.store.write() as connection:
                    before = self._current(connection, self._known(job), lock=not dry_run)
                    released, carried = None, Carried()
                    if not before.is_adopted and not dry_run:
                        released, carried = self._release(connection, before, answers)
                    if released:
                        before = self._current(connection, blank_snapshot(before.view), lock=True)
                    draft = self.new_draft(before, answers)
                    self._fill(Write(draft, connection), before, carried, edit, recalls)
                    if dry_run:
                        return draft, before
                    after = save(connection, before, draft, cause)
                break
            except AnswerNeeded as needed:
                needed.ask()
        self._snapshot = self._last_reading.snapshot = after
        if released:
            draft.actions[:0] = released.actions
            draft.records = released.records | draft.records
        if owners := {change.after.owner for change in draft.records.values() if change.arrives}:
            self.archive.nudge(owners)
        self._announce(draft.actions)
        return draft, after

    def _current(self, connection: Transaction, known: Snapshot, *, lock: bool) -> Snapshot:
        while True:
            # Owners are created before any is locked, so that locks are always taken in one order.
            for owner in sorted(set(known.view.owners) - set(known.versions), reverse=True) if lock else ():
                create_owner(connection, owner, known.view.agent)
            if lock and known.stored and not known.is_adopted:  # the write will see to the old definitions' blocks too
                lock_owners(connection, [*known.view.owners, *replace(known.view, definitions=known.stored).owners])
            known = refresh(connection, known, lock=lock)
            if not lock or known.versions.keys() >= set(known.view.owners):
                return known

    def _release(self, connection: Transaction, wanted: Snapshot, answers: SlowAnswers) -> tuple[Draft | None, Carried]:
        """The first half of applying new definitions. It works under the old ones, which still show the old blocks."""
        view = wanted.view
        old_view = stored_view(connection, view.agent)
        old = None if old_view is None else refresh(connection, blank_snapshot(old_view), lock=True)
        kept = set_shares(connection, view.agent, view.shared)
        if old is None:
            return None, {}
        draft = self.new_draft(old, answers)
        draft.is_adoption = True
        carried = release(draft, view.definitions, kept)
        save(connection, old, draft, "define")
        return draft, carried

    def _fill(
        self, write: Write, before: Snapshot, carried: Carried, edit: Edit | None, recalls: Counter[str] | None
    ) -> None:
        draft = write.draft
        if not before.is_adopted:
            draft.is_adoption = edit is None
            adopt(draft, before.stored, carried)
        try:
            # An edit acts on what a read would have shown: rules that are due come first.
            if not before.settled or draft.now >= before.next_due or not before.is_adopted:
                _settle(before, draft)
        except DoesNotFitError as error:
            if not before.is_adopted:
                raise ConfigError(f"The definitions do not fit. {error}") from None
            if edit is None:  # an edit may be the very thing that makes room
                raise
        settled = dict(draft.blocks)
        if recalls:
            stored = read_records(write.connection, before.view.access.readable, recalls)
            count_recalls(draft, [draft.latest(record) for record in stored], recalls)
        if edit:
            edit(write)
        settle(draft, [label for label, block in draft.blocks.items() if block is not settled.get(label)])
        if before.view.shared:
            fit_other_agents(write.connection, before, draft)

    def _known(self, job: str | None) -> Snapshot:
        known, job = self._snapshot, self.job.get() if job is None else job
        if known.view.job == job:
            return known
        return replace(blank_snapshot(replace(known.view, job=job)), stored=known.stored)

    def _announce(self, actions: list[Action]) -> None:
        for call in [partial(listener, action) for action in actions for listener in self.listeners]:
            try:
                call()
            except Exception:  # the write is saved, so it must not look as if it failed
                logger.exception("A subscriber failed.")


def _settle(snapshot: Snapshot, draft: Draft) -> None:
    due = [label for label, at in snapshot.due.items() if at <= draft.now]
    settle(draft, due if snapshot.settled and snapshot.is_adopted else list(draft.blocks))
