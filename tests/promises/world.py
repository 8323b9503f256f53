"""The agents on their store, beside the model: it makes the calls, and notes what each write did for a later undo."""

import itertools
import json
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from operator import attrgetter

from sqlalchemy import select

from memshelf import ConfigError, InputError, Memory
from memshelf.base.errors import DoesNotFitError
from memshelf.base.store import schema
from tests.promises.model import NEVER, Model, Text, marks_in

REFUSED = object()


def is_pointer(record):
    return record.text.lstrip().startswith("[archived ")


def is_task_state(text):
    """It quotes the last observation, and is not followed as a text of its own."""
    return '{"goal": ' in text


@dataclass
class Sight:
    """All that one agent is shown without searching."""

    render: str
    blocks: dict  # the entries, by label
    archive: list
    history: list

    @classmethod
    def of(cls, memory):
        blocks = {label: block.entries for label, block in memory.blocks.items()}
        return cls(memory.render(), blocks, list(memory.archive), memory.blocks.history(limit=8))

    @cached_property
    def entries(self):
        return [entry for entries in self.blocks.values() for entry in entries]

    @cached_property
    def records(self):
        """By id. A pointer's excerpt does not count as a copy."""
        whole = [*self.archive, *(entry for entry in self.entries if not is_pointer(entry))]
        return {record.id: record for record in whole if not is_task_state(record.text)}

    @cached_property
    def contents(self):
        """Without the scores, which move with the clock."""
        fields = attrgetter("id", "text", "owner", "tags", "importance", "pinned", "expires", "links")
        return self.render, self.history, [fields(record) for record in (*self.entries, *self.archive)]


@dataclass
class Intent:
    """What a call that succeeded was meant to write. How that is cut into entries, and their ids, are the product's."""

    owner: str | None = None
    marks: set = field(default_factory=set)  # the new ones
    fields: dict = field(default_factory=dict)  # of the new texts
    replaces: list = field(default_factory=list)  # the ids of the texts that it supersedes
    carries: set = field(default_factory=set)  # the marks of their lines that stay
    may_copy: set = field(default_factory=set)
    may_join: bool = False  # an insert may extend an entry, or cut one in two


@dataclass
class Write:
    changes: dict  # by id: the model's text before and after
    targets: set  # the labels that the caller named
    holders: set  # each block's owner and label, with each id that it had before or after


class World:
    def __init__(self, place, log, successes):
        self.place, self.log, self.successes = place, log, successes
        self.model, self.numbers = Model(), itertools.count()
        self.memories = {}  # by agent: its open objects, the one in use first
        self.sights = {}  # by agent
        self.in_a_job = set()  # agents
        self.writes, self.undone = {}, set()  # writes by their time, since the clock ticks before every call
        self.undone_together = {}  # by an undo's time: the labels of its blocks
        self.checked = {}  # the model's texts when the last call began

    def close(self):
        for memory in itertools.chain(*self.memories.values()):
            memory.close()

    def memory(self, agent):
        return self.memories[agent][0]

    def new_text(self, shape):
        return shape.format(*(f"mark{next(self.numbers)}x" for _ in range(shape.count("{}"))))

    def tables(self):
        """Every row of every SQL table, as text."""
        with self.memory("ada").core.store.snapshot() as connection:
            rows = {name: connection.execute(select(table)).all() for name, table in schema.tables.tables.items()}
        return {name: repr([tuple(row) for row in each]) for name, each in rows.items()}  # a Row's repr is cut short

    # Calls.

    def attempt(self, agent, description, call, *, forbidden=False):
        """The call's result, or REFUSED. After a success, change the model and then call `finish`."""
        self.model.now += timedelta(seconds=1)
        self.checked = dict(self.model.texts)
        self.log(f"{agent}: {description}")
        try:
            result = call(self.memory(agent) if agent in self.memories else None)
        except (InputError, ConfigError) as error:
            self.log(f"    refused: {error}")
            self.successes["a forbidden call is refused"] += forbidden
            before, self.sights = self.sights, self.look()
            for each, sight in self.sights.items():
                assert sight.contents == before[each].contents, f"A failed call changed what {each} has."
            return REFUSED
        assert not forbidden, f"{agent} was allowed to change or read what is not its own."
        return result

    def call(self, agent, method, *arguments, forbidden=False, label=None, **options):
        """A method of the agent's `Memory` or, with `label`, of one of its blocks."""

        def run(memory):
            return attrgetter(method)(memory if label is None else memory.blocks[label])(*arguments, **options)

        given = ", ".join([*map(repr, arguments), *(f"{name}={value!r}" for name, value in options.items())])
        name = method if label is None else f"blocks[{label!r}].{method}"
        result = self.attempt(agent, f"{name}({given})", run, forbidden=forbidden)
        self.successes[method] += result is not REFUSED
        return result

    def tool(self, agent, name, *, forbidden=False, chat=None, **arguments):
        """With `chat`, as a model calls it in that conversation."""

        def run(memory):
            if chat is None:
                reply = memory.call(name, arguments).text
            else:
                function = {"name": name, "arguments": json.dumps(arguments)}
                calls = [{"id": f"call{next(self.numbers)}", "type": "function", "function": function}]
                conversation, message = memory.conversation(chat), {"role": "assistant", "tool_calls": calls}
                conversation.add(message)
                conversation.add(results := conversation.run_tools(message))
                reply = results[0]["content"]
            self.model.ever_readable[agent] |= marks_in(repr(arguments))  # it has said them itself
            foreign = marks_in(reply) - self.model.ever_readable[agent]
            assert not foreign, f"{agent} was told another's {foreign}: {reply}"
            if reply.startswith("Error: "):
                raise InputError(reply)
            return reply

        where = "" if chat is None else f" in the conversation {chat!r}"
        result = self.attempt(agent, f"call({name!r}, {arguments}){where}", run, forbidden=forbidden)
        self.successes[name] += result is not REFUSED
        return result

    def open(self, agent, definitions):
        """Restart the object in use. Ada has a second one, which stays open and has to follow."""

        def run(_):
            return Memory(definitions, agent=agent, clock=lambda: self.model.now, **self.place)

        if (memory := self.attempt(agent, f"Memory({definitions})", run)) is REFUSED:
            return False
        memories = self.memories.setdefault(agent, [])
        if len(memories) == (2 if agent == "ada" else 1):
            memories.pop(0).close()
        memories.insert(0, memory)
        self.leave_job(agent)  # as a restart does, and both objects must show the same one
        return True

    def leave_job(self, agent):
        for memory in self.memories[agent] if agent in self.in_a_job else ():
            memory.state("task")
        self.in_a_job.discard(agent)

    def look(self):
        for agent in self.memories:
            try:
                self.memory(agent).render()  # a read applies what is due, which may change a block that others have
            except DoesNotFitError:  # another agent's write leaves room for this one's own state, but not for a job's
                assert agent in self.in_a_job, f"{agent} cannot read its blocks."
                self.leave_job(agent)
        return {agent: Sight.of(self.memory(agent)) for agent in self.memories}

    # After a call.

    def finish(self, intent=None, targets=(), edited=None):
        """`targets` are the labels of the blocks that the call worked on, and `edited` is the id that it named."""
        before, self.sights = self.sights, self.look()
        self._learn_new_texts(
            intent or Intent(), [each for sight in before.values() for each in sight.records.values()]
        )
        model = self.model
        model.archived.update(record.id for sight in self.sights.values() for record in sight.archive)
        model.archived.update(model.having("expired"))
        model.note_who_may_know()
        changes = {id: (self.checked.get(id), text) for id, text in model.texts.items() if text != self.checked.get(id)}
        holders = {
            (model.owner_of_block(agent, label), label, entry.id)
            for agent, sight in (*before.items(), *self.sights.items())
            for label, entries in sight.blocks.items()
            for entry in entries
        }
        rows = [row for sight in self.sights.values() for row in sight.history if row.at == model.now]
        # The write may begin by promoting the very text that it is about.
        promotions = [action for row in rows for action in row.actions if action["kind"] == "promote"]
        targets = {*targets, *(action["label"] for action in promotions if edited in action["ids"])}
        self.writes[model.now] = Write(changes, targets, holders)
        self.successes.update({f"the monitor's {action['kind']}" for row in rows for action in row.actions})

    def _learn_new_texts(self, intent, had):
        model = self.model
        seen = {id: record for sight in self.sights.values() for id, record in sight.records.items()}
        new = {id: frozenset(_own_marks(record, seen)) for id, record in seen.items() if id not in model.texts}
        written = set().union(*new.values())
        replaces, carries, may_copy = intent.replaces, intent.carries, intent.may_copy
        if intent.may_join:
            gone = {each.id: each.text for each in had if each.id not in seen and model.state(each.id) == "current"}
            replaces, may_copy = list(gone), marks_in(*gone.values())
            carries = {mark for id in replaces for mark in model.texts[id].marks}
            headings = may_copy - carries  # a recalled entry has its headings in it
            new = {id: marks | (marks_in(seen[id].text) & headings) for id, marks in new.items()}
        lost = (intent.marks | carries) - written
        assert not lost, f"{lost} was lost as it was written. New texts: {[seen[id].text for id in new]}"

        sources = [self.checked[id] for id in replaces if id in self.checked]
        successors = []
        for id, marks in new.items():
            record = seen[id]
            given = {"expires": record.expires or NEVER, "tags": frozenset(record.tags)}
            if marks & (intent.marks | carries | may_copy) or (replaces and not marks):
                is_repeated = list(new.values()).count(marks) > 1  # a split may copy a heading in the same write
                _check_inheritance(given, marks, intent, sources, is_repeated)
                model.texts[id] = Text(marks, intent.owner, **intent.fields | given)
                successors.append(id)
            else:  # a heading that a split or a move copied, or the whole of a field that was trimmed
                model.texts[id] = Text(marks, record.owner, **given)
            known = {
                mark for text in self.checked.values() if text.state(model.now) == "current" for mark in text.marks
            }
            stale = marks - intent.marks - known
            assert not stale or record.source.block == "task", f"Hidden text was written anew: {record}"
        if len(replaces) > 1:
            successors.append(None)
        for id in replaces:
            if id in model.texts:
                is_named = model.texts[id].owner == intent.owner  # a shared record never names a private one
                model.change(id, successors=tuple(successors if is_named or not successors else [None]))
        self.successes["an insert joins or cuts an entry"] += intent.may_join and bool(replaces)


def _own_marks(record, seen):
    """In the archive a text follows its headings, which are texts of their own."""
    lines = record.text.strip("\n").split("\n")
    if record.tier == "archive":
        others = {each.text.strip().split("\n")[-1].strip() for each in seen.values() if each.id != record.id}
        while len(lines) > 1 and lines[0] in others and (lines[0].startswith(("#", "**")) or lines[0].endswith(":")):
            lines.pop(0)
    return marks_in(*lines)


def _check_inheritance(given, marks, intent, sources, is_repeated):
    """An edit's lines have the attributes that were given, or else those of some line that they replace."""
    expiries = {intent.fields.get("expires", NEVER), *(text.expires for text in sources)}
    tags = intent.fields.get("tags", frozenset())
    assert given["expires"] in expiries, f"{set(marks)} expires at {given['expires']}, not at one of {expiries}."
    assert given["tags"] <= tags.union(*(text.tags for text in sources)), f"{set(marks)} has tags from nowhere."
    if marks and marks <= intent.marks and not sources and not is_repeated:
        assert given == {"expires": intent.fields.get("expires", NEVER), "tags": tags}, f"{set(marks)} has {given}."
    for text in sources:
        assert not marks & text.marks or given["expires"] >= text.expires, f"{set(marks)} now expires sooner."
