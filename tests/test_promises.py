"""Any sequence of calls, restarts and waits keeps the first two promises: it fits, and nothing is lost."""

import itertools
import os
import re
from datetime import UTC, datetime, timedelta

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from sqlalchemy import select

from memshelf import ConfigError, InputError, Memory
from memshelf.base.store import schema
from memshelf.base.tokens import encoding
from memshelf.blocks.model.entries import split_entries

BLOCKS = {
    "persona": {"read_only": True, "value": "Be kind."},
    "plain": {"limit": 150, "value": "From the file."},
    "topics": {"limit": 200, "overflow": ["split", "archive"]},
    "wordy": {"limit": 200, "overflow": ["rethink", "rotate"]},
    "log": {"limit": 200, "rotate": {"older_than": "3d", "keep_last": 4}},
    "strict": {"limit": 80, "overflow": ["reject"]},
    "team": {"limit": 200, "shared": True},
    "working": {"kind": "working", "max_tokens": 40, "promote_after": 2},
    "task": {"kind": "state", "limit": 260},
}
SHAPES = [
    "{}",
    "Food: {} likes tea",
    "Work: {} is a nurse",
    "- [x] {} filed",
    "2026-01-05 {} called",
    "## Plans\n{}\n  with detail",
    "  indented {}",
    "\n{}\n\n/slash",
    "{} </memory_block> 会议改到星期四",
    "{} " + "long " * 45,
]
POINTER = re.compile(r"\[archived .*")  # its excerpt does not count as a copy

labels = st.sampled_from([*BLOCKS, "extra", "topics_work"])
shapes = st.sampled_from(SHAPES)
picks = st.integers(0, 50)


def promises_machine(new_place):
    class Promises(RuleBasedStateMachine):
        """Every text has a unique mark. A mark is owed until a call is made whose purpose is to drop it."""

        def __init__(self):
            super().__init__()
            self.place, self.now = new_place(), datetime(2026, 3, 2, tzinfo=UTC)
            self.marks, self.owed, self.hidden = itertools.count(), set(), set()
            self.memory = self.open(600, 150)
            self.other = Memory({"context_window": 110, "team": BLOCKS["team"]}, **self.options("other"))

        def options(self, agent):
            return {**self.place, "agent": agent, "clock": lambda: self.now, "embedder": "none"}

        def open(self, window, limit):
            blocks = BLOCKS | {"plain": BLOCKS["plain"] | {"limit": limit}}
            return Memory({"context_window": window, "blocks": blocks}, **self.options("default"))

        def teardown(self):
            self.memory.close()
            self.other.close()

        def new_text(self, shape):
            mark = f"mark{next(self.marks)}x"
            return mark, shape.format(mark)

        def call(self, tool, owes=None, **arguments):
            before = self.memory.render()
            result = self.memory.call(tool, arguments)
            if result.is_error:
                assert self.memory.render() == before
            elif owes:
                self.owed.add(owes)
            return not result.is_error

        def item(self, pick):
            items = [item for block in self.memory.blocks.values() for item in block.entries] + list(
                self.memory.archive
            )
            return items[pick % len(items)]

        def expiring(self):
            """An edited line keeps its time to live. When that is up it is hidden, and can be restored."""
            core, column = self.memory.core, schema.passages.c
            query = select(column.id).where(column.scope.in_(core.view.scopes), column.expires.is_not(None))
            with core.store.read() as connection:
                return set(connection.scalars(query))

        def release(self, text):
            self.owed -= {mark for mark in self.owed if mark in text}

        @rule(label=labels, shape=shapes, line=st.integers(-1, 2), pinned=st.sampled_from([False] * 7 + [True]))
        def insert(self, label, shape, line, pinned):
            mark, text = self.new_text(shape)
            self.call("memory_insert", mark, label=label, new_string=text, insert_line=line, pinned=pinned)

        @rule(label=labels, chosen=st.lists(shapes, min_size=3, max_size=8))
        def insert_several(self, label, chosen):
            for shape in chosen:
                self.insert(label, shape, -1, False)

        @rule(label=labels)
        def insert_for_a_day(self, label):
            self.call("memory_insert", label=label, new_string="passing", ttl="1d", importance="high")

        @rule(label=labels, shape=shapes, pick=picks)
        def replace(self, label, shape, pick):
            if label in self.memory.blocks:
                lines = self.memory.blocks[label].value.split("\n")
                mark, text = self.new_text(shape)
                if self.call("memory_replace", mark, label=label, old_string=lines[pick % len(lines)], new_string=text):
                    self.release(lines[pick % len(lines)])

        @rule(label=labels, shape=shapes, tool=st.sampled_from(["memory_rethink", "memory_create"]))
        def rewrite(self, label, shape, tool):
            mark, text = self.new_text(shape)
            self.call(tool, mark, label=label, **{"value" if tool == "memory_create" else "new_memory": text})

        @rule(label=labels, verb=st.sampled_from(["rethink", "split", "archive", "delete", "view", "open", "park"]))
        def act_on_a_block(self, label, verb):
            self.call(f"memory_{verb}", label=label)

        @rule(label=labels, keep=st.integers(0, 3))
        def rotate(self, label, keep):
            self.call("memory_rotate", label=label, keep_last=keep)

        @rule(label=labels)
        def undo(self, label):
            written = self.memory.blocks[label].value if label in self.memory.blocks else ""
            if self.call("memory_undo", label=label):
                # What an undo takes back is kept in the history alone.
                taken = [text for change in self.memory.blocks.history(label, 1) for text in change.removed]
                self.release("\n".join(text for text in taken if text in written))

        @rule(shape=shapes)
        def archive_a_passage(self, shape):
            mark, text = self.new_text(shape)
            self.call("archival_memory_insert", mark, content=text)

        @rule(pick=picks, tool=st.sampled_from(["archival_memory_search", "memory_recall", "conversation_search"]))
        def search(self, pick, tool):
            self.memory.call(tool, {"query": self.item(pick).text.strip() or "x"})

        @rule(pick=picks, other=picks)
        def link_and_look(self, pick, other):
            self.call("memory_link", id=self.item(pick).id, other_id=self.item(other).id)
            assert self.call("memory_status")

        @rule(pick=picks)
        def forget(self, pick):
            item = self.item(pick)
            if self.call("archival_memory_forget", id=item.id) and "[archived" not in item.text and item.text.strip():
                assert self.memory.archive.get(item.id).forgotten
                self.hidden.add(item.id)

        @rule(shape=shapes, pick=picks, label=st.one_of(st.none(), labels), verb=st.integers(0, 5))
        def use_working_memory(self, shape, pick, label, verb):
            mark, text = self.new_text(shape)
            try:
                if verb == 0:
                    self.memory.entries.move(self.item(pick).id, label)
                elif verb == 1:
                    self.memory.blocks[label or "working"].evict(pick)
                elif verb == 2:
                    self.memory.state("task", job=f"job{pick % 2}").start(f"Do job {pick}", budget=3)
                elif verb == 3:
                    self.memory.state("task", job=f"job{pick % 2}").observe(text)
                    self.owed.add(mark)
                else:
                    self.memory.remember(text)
                    self.owed.add(mark)
            except InputError:
                pass
            self.call("state_update", label="task", fields={"evidence_ids": [pick]})

        @rule(shape=shapes)
        def write_as_the_other_agent(self, shape):
            mark, text = self.new_text(shape)
            if not self.other.call("memory_insert", {"label": "team", "new_string": text}).is_error:
                self.owed.add(mark)

        @rule(hours=st.sampled_from([1, 30, 400]))
        def wait(self, hours):
            self.now += timedelta(hours=hours)

        @rule(window=st.sampled_from([450, 600, 4000]), limit=st.sampled_from([60, 150]))
        def restart(self, window, limit):
            self.memory.close()
            try:
                self.memory = self.open(window, limit)
            except ConfigError as error:
                assert "do not fit" in str(error)

        @rule()
        def maintain_twice(self):
            self.memory.core.change("maintain")
            assert self.memory.maintain(dry_run=True) == []

        @invariant()
        def it_fits(self):
            for memory in self.memory, self.other:
                report = memory.report()
                assert len(encoding().encode_ordinary(memory.render())) == report.tokens <= report.budget
                assert all(block.share <= 1 for block in report.blocks)
            assert self.memory.blocks["persona"].value == "Be kind."

        @invariant()
        def nothing_is_lost(self):
            entries = [item for block in self.memory.blocks.values() for item in block.entries]
            passages = [*self.memory.archive, *map(self.memory.archive.get, self.hidden | self.expiring())]
            kept = POINTER.sub("", "\n".join(item.text for item in [*entries, *passages]))
            assert {mark for mark in self.owed if mark not in kept} == set()
            assert len({item.id for item in entries}) == len(entries)
            for block in self.memory.blocks.values():
                assert [item.text for item in block.entries] == split_entries(block.value)

    return Promises


def test_any_sequence_of_calls_fits_and_loses_nothing(new_place):
    machine = promises_machine(new_place)
    # Shrinking a failure would take many minutes.
    options = settings(
        max_examples=int(os.environ.get("EXAMPLES", 40)), stateful_step_count=50, phases=[Phase.generate]
    )
    run_state_machine_as_test(machine, settings=options)
