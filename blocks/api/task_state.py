"""Task state: a small JSON object in a block, kept for each job."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from memshelf.archival.storage.record import ARRIVING, random_id
from memshelf.archival.storage.record_queries import passages_of_conversation
from memshelf.base.errors import InputError
from memshelf.base.quantities import parse_count
from memshelf.base.text import check_text
from memshelf.blocks.api.outcome import Outcome, describe
from memshelf.blocks.api.search import as_records
from memshelf.blocks.engine.core import Core, Write
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft, find_block
from memshelf.blocks.model.record import Record
from memshelf.blocks.monitor.trim import read_fields, write_fields
from memshelf.language.chatter import is_chatter

# Code keeps these, so that a model cannot talk itself into another goal or a larger budget.
_KEPT_BY_CODE = ("goal", "budget_remaining", "trace_id")


class BudgetSpentError(InputError):
    """The task has no steps left."""


class TaskState(Mapping[str, Any]):
    """The fields of a block of `kind: state`, as they are now."""

    def __init__(self, core: Core, label: str, job: str) -> None:
        self._core = core
        self.job = job
        block = find_block(core.open(job).blocks, label)  # not `read`, so that a job that no longer fits can restart
        if block.settings.kind != "state":
            raise InputError(f"{block.label} holds text, not task state. That takes `kind: state` in its definition.")
        self.label = block.label

    def __getitem__(self, field: str) -> Any:
        return self._fields()[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields())

    def __len__(self) -> int:
        return len(self._fields())

    def __repr__(self) -> str:
        return f"TaskState({self._fields()})"

    def start(self, goal: str, budget: int | None = None, *, afresh: bool = False) -> None:
        """Begin a new task. The goal that is already set resumes, as a retry needs, unless `afresh`."""
        self._begin(goal, budget, lambda current: afresh or current != goal)

    def hear(self, message: str, budget: int | None = None) -> None:
        """Pass on a user's message. The first that is more than chatter becomes the goal."""
        self._begin(message, budget, lambda current: current is None)

    def observe(self, observation: object, *, error: str | None = None) -> None:
        """Record one step: set the last observation, log it in the archive, and take one from the budget."""
        text = check_text(_as_text(observation), "The observation", blank=True)

        def step(draft: Draft, block: Block) -> None:
            fields = read_fields(block)
            budget = fields.get("budget_remaining")
            if budget is not None and budget <= 0:
                raise BudgetSpentError(f"The budget of {self.label} is spent. Finish, or start a new task.")
            trace = fields.get("trace_id") or _new_trace()
            kept = {"budget_remaining": budget and budget - 1, "trace_id": trace, "last_error": error}
            write_fields(draft, self.label, {"last_obs": text} | _declared(block, kept))
            if text.strip():
                logged = draft.new_record(block, text, position=ARRIVING, tags=(trace,), conversation=trace)
                draft.add(logged._replace(block=None))

        self._change("observe", step)

    def update(self, fields: Mapping[str, Any]) -> Outcome:
        """Set fields other than the goal, the budget and the trace id."""

        def set_fields(draft: Draft, block: Block) -> None:
            current = read_fields(block)
            for name in _KEPT_BY_CODE:
                if name in fields and fields[name] != current.get(name):
                    raise InputError(f"{name} cannot be updated: the host sets it when a task starts. Leave it out.")
            write_fields(draft, self.label, fields)

        return describe(self._change("update", set_fields), "Updated.")

    def trace(self) -> list[Record]:
        """The task's raw observations, in order."""
        core, snapshot = self._core, self._core.read(self.job)
        with core.store.read() as connection:
            logged = passages_of_conversation(connection, snapshot.view.own, self.get("trace_id") or "")
        return as_records(
            core, snapshot, core.archive.with_text([each for each in logged if each.hidden_from > core.now()])
        )

    def _begin(self, goal: str, budget: int | None, replaces: Callable[[str | None], bool]) -> None:
        steps = None if budget is None else parse_count(budget)
        if is_chatter(check_text(goal, "The goal", blank=True)):
            return

        def begin(draft: Draft, block: Block) -> None:
            if replaces(read_fields(block).get("goal")):
                draft.move(self.label, block.entries, "archive", "a new task started")
                given = {"goal": goal} | ({} if steps is None else {"budget_remaining": steps})
                write_fields(draft, self.label, given | _declared(block, {"trace_id": _new_trace()}))

        self._change("start", begin)

    def _change(self, cause: str, edit: Callable[[Draft, Block], None]) -> Draft:
        def claimed(write: Write) -> None:
            edit(write.draft, write.draft.claim(self.label, state=True))

        return self._core.change(cause, claimed, job=self.job)

    def _fields(self) -> dict[str, Any]:
        return read_fields(self._core.read(self.job).blocks[self.label])


def _declared(block: Block, fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in block.settings.fields}


def _new_trace() -> str:
    return f"trace-{random_id()[:10]}"


def _as_text(observation: object) -> str:
    try:
        return observation if isinstance(observation, str) else json.dumps(observation, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The observation must be text or plain JSON data: {error}.") from None
