"""An agent's core memory in a store. Every write to a block goes through `Core.change`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection

from memshelf.archival.archive import Archive
from memshelf.archival.embedding.embedders import Embedder
from memshelf.base.clock import Clock
from memshelf.base.errors import ConfigError, DoesNotFitError
from memshelf.base.store.database import Place, Store
from memshelf.base.store.owners import create_scope
from memshelf.blocks.engine.adoption import adopt, clear_repurposed
from memshelf.blocks.engine.promotion import count_recalls
from memshelf.blocks.engine.saving import changed_labels, save
from memshelf.blocks.engine.sharing import fit_other_agents
from memshelf.blocks.engine.snapshot import Snapshot, View, blank_snapshot, refresh
from memshelf.blocks.model.draft import Action, Draft
from memshelf.blocks.model.rendering import Meter
from memshelf.blocks.model.slow_answers import Advisor, AnswerNeeded, Llm, logger
from memshelf.blocks.monitor.monitor import settle

Edit = Callable[["Write"], object]


@dataclass(frozen=True)
class Write:
    """What an edit works with: the draft, and the open transaction for the few that need other tables."""

    draft: Draft
    view: View
    connection: Connection


class Core:
    def __init__(
        self,
        store: Store,
        view: View,
        *,
        clock: Clock,
        meter: Meter,
        rethinker: Llm | None,
        embedder: Embedder | None,
        archive_location: Place | None,
    ) -> None:
        self.store = store
        self.clock = clock
        self.meter = meter
        self.rethinker = rethinker
        self.listeners: list[Callable[[Action], object]] = []
        self.job = view.job  # whose state is in the prompt
        self._snapshot = blank_snapshot(view)
        self.archive = Archive(
            store,
            scopes=[view.own, *view.shared],
            location=archive_location,
            embedder=embedder,
            clock=clock,
            zone=view.definitions.zone,
            before_read=self._before_archive_read,
        )

    @property
    def view(self) -> View:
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
        draft = self._new_draft(snapshot, Advisor())
        try:
            _settle(snapshot, draft)
            if not changed_labels(snapshot, draft):
                self._snapshot = snapshot = replace(snapshot, settled=True)
                return snapshot
        except AnswerNeeded:
            pass
        return self._run(None, "maintain", job, Advisor(self.archive))[1]

    def change(self, cause: str, edit: Edit | None = None, *, job: str | None = None) -> Draft:
        """Run an edit and then the monitor, and save both in one transaction, or save nothing."""
        opening = [] if self._snapshot.is_adopted else self._open(job)[0]
        recalls = self.archive.take_recalls()
        draft = self._run(edit, cause, job, Advisor(self.archive, self.rethinker), recalls=recalls)[0]
        draft.actions[:0] = opening
        return draft

    def plan(self, edit: Edit | None = None) -> Draft:
        """What `change` would do. It saves nothing and asks no LLM."""
        return self._run(edit, "plan", None, Advisor(self.archive), dry_run=True)[0]

    def close(self) -> None:
        if self.view.definitions.counts_recalls and (recalls := self.archive.take_recalls()):
            self._run(None, "maintain", None, Advisor(self.archive), recalls=recalls)
        self.archive.close()

    def _open(self, job: str | None) -> tuple[list[Action], Snapshot]:
        with self.store.read() as connection:
            snapshot = self._snapshot = refresh(connection, self._known(job))
        if snapshot.is_adopted:
            return [], snapshot
        self._clear_repurposed(snapshot)
        draft, snapshot = self._run(None, "define", job, Advisor(self.archive, self.rethinker))
        return draft.actions, snapshot

    def _clear_repurposed(self, snapshot: Snapshot) -> None:
        """This has to be saved under the old definitions, since the new ones look for the block elsewhere."""
        if snapshot.stored is None:
            return
        with self.store.write() as connection:
            old = refresh(connection, blank_snapshot(View(snapshot.view.agent, "", snapshot.stored)), lock=True)
            clear_repurposed(draft := self._new_draft(old, Advisor()), snapshot.view.definitions)
            save(connection, old, draft, "define")

    def _run(
        self,
        edit: Edit | None,
        cause: str,
        job: str | None,
        advisor: Advisor,
        *,
        recalls: Counter[str] | None = None,
        dry_run: bool = False,
    ) -> tuple[Draft, Snapshot]:
        while True:
            try:
                with self.store.snapshot() if dry_run else self.store.write() as connection:
                    before = self._current(connection, job, lock=not dry_run)
                    draft = self._drafted(connection, before, edit, advisor, recalls)
                    if dry_run:
                        return draft, before
                    after = save(connection, before, draft, cause)
                break
            except AnswerNeeded as needed:
                needed.ask()
        self._snapshot = after
        if draft.leaving:
            self.archive.nudge()
        self._announce(draft.actions)
        return draft, after

    def _current(self, connection: Connection, job: str | None, *, lock: bool) -> Snapshot:
        known = self._known(job)
        while True:
            # Scopes are created before any is locked, so that locks are always taken in one order.
            for scope in sorted(set(known.view.scopes) - set(known.versions), reverse=True) if lock else ():
                create_scope(connection, scope, known.view.agent)
            known = refresh(connection, known, lock=lock)
            if not lock or known.versions.keys() >= set(known.view.scopes):
                return known

    def _drafted(
        self,
        connection: Connection,
        before: Snapshot,
        edit: Edit | None,
        advisor: Advisor,
        recalls: Counter[str] | None,
    ) -> Draft:
        draft = self._new_draft(before, advisor)
        if not before.is_adopted:
            adopt(draft, before.stored)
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
        if recalls and before.view.definitions.counts_recalls:
            count_recalls(connection, before.view, draft, recalls)
        if edit:
            edit(Write(draft, before.view, connection))
        settle(draft, [label for label, block in draft.blocks.items() if block is not settled.get(label)])
        if before.view.shared:
            fit_other_agents(connection, before, draft)
        return draft

    def _known(self, job: str | None) -> Snapshot:
        known, job = self._snapshot, self.job if job is None else job
        return (
            known
            if known.view.job == job
            else replace(blank_snapshot(replace(known.view, job=job)), stored=known.stored)
        )

    def _new_draft(self, snapshot: Snapshot, advisor: Advisor) -> Draft:
        return Draft(snapshot.view.definitions, dict(snapshot.blocks), self.now(), self.meter, advisor)

    def _before_archive_read(self) -> None:
        snapshot = self._snapshot
        rotates = any(
            settings.rotate or settings.promote_after for settings in snapshot.view.definitions.blocks.values()
        )
        if rotates or not snapshot.is_adopted or self.now() >= snapshot.next_due:
            self.read()

    def _announce(self, actions: list[Action]) -> None:
        for call in [partial(listener, action) for action in actions for listener in self.listeners]:
            try:
                call()
            except Exception:  # the write is saved, so it must not look as if it failed
                logger.exception("A subscriber failed.")


def _settle(snapshot: Snapshot, draft: Draft) -> None:
    due = [label for label, at in snapshot.due.items() if at <= draft.now]
    settle(draft, due if snapshot.settled and snapshot.is_adopted else list(draft.blocks))
