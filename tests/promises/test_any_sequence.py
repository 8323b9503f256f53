"""Any sequence of calls by three agents, with restarts, new definitions and waits, keeps the promises in checks.py.

Hypothesis chooses one seed for each sequence, and all else follows from that. Its own choices favour what is simple and
repeated, which seldom reaches a rare state in a short run. A failure prints every call that led to it.

EXAMPLES sets the number of sequences in each half, and SEED chooses other ones.
"""

import os
import random
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from memshelf.archival.storage import record
from tests.promises import checks, inputs, undoing
from tests.promises.model import NEVER, marks_in
from tests.promises.world import REFUSED, Intent, World, is_pointer

STEPS = 60
HIDDEN = "forgotten", "expired", "superseded"
SEARCHES = "archival_memory_search", "memory_recall", "conversation_search"
# How often each kind of step is taken.
WEIGHTS = {
    "insert": 4,
    "insert_several": 2,
    "replace": 5,
    "rewrite_or_create": 2,
    "resize": 4,
    "look": 1,
    "undo": 5,
    "store": 2,
    "forget": 3,
    "restore": 2,
    "update_text": 2,
    "update_attributes": 2,
    "move": 5,
    "link": 1,
    "search_or_recall": 4,
    "work_on_a_task": 1,
    "converse": 2,
    "resume_conversations": 1,
    "restart": 5,
    "wait": 2,
    "maintain_or_export": 1,
    "purge": 2,
}


class Promises(RuleBasedStateMachine):
    def __init__(self, place, half, successes):
        super().__init__()
        self.world, self.half, self.successes = World(place, note, successes), half, successes
        self.model, self.definitions, self.roles = self.world.model, {}, {}
        self.patches = pytest.MonkeyPatch()

    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        self.chance = random.Random(f"{os.environ.get('SEED')} {self.half} {seed}")
        # Ids break ties in a search, so a sequence can be replayed only if they follow from its seed too.
        self.patches.setattr(record, "os", SimpleNamespace(urandom=random.Random(self.chance.random()).randbytes))
        for agent in "ada", *inputs.AGENTS:
            roles = inputs.random_roles(self.chance)
            while not self.define(agent, roles):
                pass
        for agent, label in ("ada", "topics"), ("bob", "topics"), ("ada", "team"), ("cy", "board"):
            self.insert(agent, label)
            self.insert(agent, label)

    @rule()
    def step(self):
        [name] = self.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        getattr(self, name)()

    def teardown(self):
        self.patches.undo()
        self.world.close()

    @invariant()
    def the_promises_hold(self):
        self.successes["steps"] += 1
        checks.it_fits(self.world)
        checks.nothing_is_lost(self.world, self.chance)
        checks.everything_visible_is_found(self.world, self.chance)
        checks.nothing_hidden_is_shown(self.world, self.chance)
        checks.nothing_foreign_is_shown(self.world, self.chance)

    # Choices.

    def sometimes(self, share=0.5):
        return self.chance.random() < share

    def agent(self):
        agent = self.chance.choice(["ada", *inputs.AGENTS])
        if len(self.world.memories[agent]) > 1 and self.sometimes(0.3):
            note(f"{agent} changes to its other object")
            self.world.memories[agent].reverse()
        return agent

    def label(self, agent, *, filled=False):
        """Often one that can be shared, and now and then one that the agent lacks."""
        blocks = self.world.sights[agent].blocks
        labels = [label for label in blocks if label not in ("persona", "task") and (blocks[label] or not filled)]
        labels += [label for label in labels if label in inputs.SHAREABLE]
        return self.chance.choice(labels if labels and self.sometimes(0.93) else ["persona", "task", "extra", "team"])

    def text(self):
        return self.world.new_text(self.chance.choice(inputs.SHAPES))

    def id(self, agent, *states):
        """Of a text in one of these states: often an entry, and now and then another agent's."""
        model = self.model
        texts = model.having(*states, owners=model.readable(agent) if self.sometimes(0.9) else None)
        entries = [entry.id for entry in self.world.sights[agent].entries if entry.id in texts]
        return self.chance.choice((self.sometimes() and entries) or list(texts) or [None])

    def mark(self, agent):
        id = self.id(agent, "current", *HIDDEN)
        return self.chance.choice(sorted(self.model.texts[id].marks)) if id else "nothing"

    def attributes(self, share=0.2):
        """As a call's arguments, and as the model's fields. The clock ticks once before the call."""
        given, fields = {}, {}
        if self.sometimes(share):
            hours = self.chance.choice([2, 24])
            given["ttl"], fields["expires"] = f"{hours}h", self.model.now + timedelta(hours=hours, seconds=1)
        if self.sometimes(share):
            given["tags"] = [self.chance.choice(inputs.TAGS)]
            fields["tags"] = frozenset(given["tags"])
        if self.sometimes(share):
            given["importance"] = self.chance.choice(["low", "high", "critical"])
        return given, fields

    def is_closed(self, agent, label):
        return label == "persona" or self.model.owner_of_block(agent, label) not in self.model.writable(agent)

    def is_foreign(self, agent, *ids):
        return any(self.model.texts[id].owner not in self.model.writable(agent) for id in ids if id in self.model.texts)

    def holders(self, agent, id):
        blocks = self.world.sights[agent].blocks
        return [label for label, entries in blocks.items() if any(entry.id == id for entry in entries)]

    # Blocks.

    def insert(self, agent=None, label=None, chat=None):
        agent = agent or self.agent()
        label, text, (given, fields) = label or self.label(agent), self.text(), self.attributes()
        line, forbidden = self.chance.choice([-1, -1, -1, 0, 1, 2, 3]), self.is_closed(agent, label)
        given |= {"pinned": True} if self.sometimes(0.06) else {}
        if "tags" in given:
            result = self.world.call(agent, "insert", text, line, label=label, forbidden=forbidden, **given)
        else:
            given |= {"label": label, "new_string": text, "insert_line": line}
            result = self.world.tool(agent, "memory_insert", forbidden=forbidden, chat=chat, **given)
        if result is not REFUSED:
            owner = self.model.owner_of_block(agent, label)
            self.world.finish(Intent(owner, marks_in(text), fields, may_join=True), [label])

    def insert_several(self):
        label = self.label(agent := self.agent())
        for _ in range(self.chance.randint(2, 4)):
            self.insert(agent, label)

    def replace(self):
        label = self.label(agent := self.agent(), filled=True)
        entries = self.world.sights[agent].blocks.get(label, [])
        lines = [(entry, line) for entry in entries for line in entry.text.split("\n")]
        if not (filled := [number for number, (_, line) in enumerate(lines) if line.strip()]):
            return
        chosen = filled[self.chance.randrange(len(filled)) :][: self.chance.choice([1, 1, 2, 3])]
        span = lines[chosen[0] : chosen[-1] + 1]
        old, new = "\n".join(line for _, line in span), self.text() if self.sometimes(0.8) else ""
        touched = {entry.id: entry for entry, _ in span}
        rest = "\n".join(entry.text for entry in touched.values()).replace(old, "", 1)
        if marks_in(old) & marks_in(rest):  # a heading is there twice, and either entry could be the one that stays
            return
        ids = [id for id, entry in touched.items() if not is_pointer(entry)] if (new + rest).strip() else []
        forbidden = self.is_closed(agent, label) or self.is_foreign(agent, *ids)
        edit = {"label": label, "old_string": old, "new_string": new}
        if self.world.tool(agent, "memory_replace", forbidden=forbidden, **edit) is REFUSED:
            return
        for id in touched.keys() - ids - self.model.archived:
            self.model.change(id, deleted=True)
            self.successes["a line is deleted"] += 1
        owner = self.model.owner_of_block(agent, label)
        self.successes["a recalled shared line is replaced"] += any(touched[id].owner != owner for id in ids)
        self.world.finish(Intent(owner, marks_in(new), replaces=ids, carries=marks_in(rest)), [label])

    def rewrite_or_create(self):
        agent, text, kept = self.agent(), self.text(), []
        if self.sometimes(0.25):
            label = self.chance.choice(["extra", "extra", self.label(agent)])
            result = self.world.tool(agent, "memory_create", label=label, value=text)
        else:
            label = self.label(agent, filled=True)
            entries = self.world.sights[agent].blocks.get(label, [])
            kept = [entry.text for entry in entries if not is_pointer(entry) and self.sometimes()]
            rewritten = {"label": label, "new_memory": "\n".join([text, *kept])}
            result = self.world.tool(agent, "memory_rethink", forbidden=self.is_closed(agent, label), **rewritten)
        if result is not REFUSED:
            owner = self.model.owner_of_block(agent, label)
            self.world.finish(Intent(owner, marks_in(text), may_copy=marks_in(*kept)), [label])

    def resize(self):
        """None of these changes any text's state or owner."""
        label = self.label(agent := self.agent(), filled=True)
        verb = self.chance.choice(
            ["rethink", "split", "split", "archive", "archive", "rotate", "delete", "park", "evict"]
        )
        forbidden = self.is_closed(agent, label)
        if verb == "evict":
            result = self.world.call(agent, verb, self.chance.randrange(30), label=label, forbidden=forbidden)
        else:
            more = {"keep_last": self.chance.randrange(3)} if verb == "rotate" else {}
            result = self.world.tool(agent, f"memory_{verb}", label=label, forbidden=forbidden, **more)
        if result is not REFUSED:
            self.world.finish(targets=[label])

    def look(self):
        agent, id = self.agent(), None
        tool = self.chance.choice(["memory_view", "memory_open", "memory_status"])
        if tool == "memory_view":
            id = self.id(agent, "current", *HIDDEN)
        arguments = {} if tool == "memory_status" else {"label": id or self.label(agent)}
        reply = self.world.tool(agent, tool, **arguments)
        assert reply is not REFUSED or arguments, "memory_status failed."
        if reply is not REFUSED:
            self.world.finish(targets=arguments.values())
            checks.check_shown(self.world, agent, "a reply", [], reply)

    def undo(self):
        agent = self.agent()
        recent = [row.label for row in self.world.sights[agent].history[:3] if row.cause != "define"]
        label = self.chance.choice(recent) if recent and self.sometimes(0.8) else self.label(agent)
        for _ in range(self.chance.choice([1, 1, 2, 3])):
            self.undo_once(agent, label)

    def undo_once(self, agent, label):
        history, forbidden = undoing.history_of(self.world, agent, label), self.is_closed(agent, label)
        by_revision = history and self.sometimes(0.3)
        row = self.chance.choice(history[:6]) if by_revision else undoing.last_standing(self.world, history)
        rows = undoing.whole_write(self.world, agent, row) if row else []
        if by_revision or label == "task":
            revision = row.revision if by_revision else None
            result = self.world.call(agent, "blocks.undo", label, revision, forbidden=forbidden)
        else:
            result = self.world.tool(agent, "memory_undo", label=label, forbidden=forbidden)
        if result is not REFUSED:
            assert row and f"{row.cause}." in str(result).split("\n")[0], f"{result} It should have undone {row}."
            undoing.take_back(self.world, agent, rows)
            self.successes[f"{row.cause} is undone"] += 1
            self.world.finish(targets=[label])

    # One text, by its id.

    def store(self):
        agent, text, (given, fields) = self.agent(), self.text(), self.attributes()
        if method := self.chance.choice(["remember", "archive.insert", None]):
            result = self.world.call(agent, method, text, **given)
        else:
            result, fields = self.world.tool(agent, "archival_memory_insert", content=text), {}
        if result is not REFUSED:
            self.world.finish(Intent(f"agent:{agent}", marks_in(text), fields), ["working"] * (method == "remember"))

    def forget(self):
        if not (id := self.id(agent := self.agent(), "current")):
            return
        forbidden, holders = self.is_foreign(agent, id), self.holders(agent, id)
        if method := self.chance.choice(["entries.remove", "archive.forget", None]):
            result = self.world.call(agent, method, id, forbidden=forbidden)
        else:
            result = self.world.tool(agent, "archival_memory_forget", id=id, forbidden=forbidden)
        if result is not REFUSED:
            self.model.change(id, forgotten=True)
            self.model.archived.add(id)
            self.world.finish(targets=holders, edited=id)

    def restore(self):
        if not (id := self.id(agent := self.agent(), *HIDDEN)):
            return
        forbidden = self.is_foreign(agent, id)
        if self.world.call(agent, "archive.restore", id, forbidden=forbidden) is REFUSED:
            assert forbidden or id not in self.model.archived, f"{id} could not be restored."
        else:
            self.successes[f"{self.model.state(id)} text is restored"] += 1
            self.model.restore(id)
            self.world.finish()

    def update_text(self):
        if not (id := self.id(agent := self.agent(), "current", "forgotten")):
            return
        old, text, (given, fields) = self.model.texts[id], self.text(), self.attributes()
        holders = self.holders(agent, id)
        if (
            self.world.call(agent, "entries.update", id, text, forbidden=self.is_foreign(agent, id), **given)
            is not REFUSED
        ):
            expires = old.expires if old.expires > self.model.now else NEVER
            fields = {"expires": expires, "tags": old.tags, "conversation": old.conversation} | fields
            self.world.finish(Intent(old.owner, marks_in(text), fields, replaces=[id]), holders, edited=id)

    def update_attributes(self):
        if not (id := self.id(agent := self.agent(), "current")):
            return
        (given, fields), method = self.attributes(0.5), self.chance.choice(["entries.update", "archive.update"])
        forbidden, holders = bool(given) and self.is_foreign(agent, id), self.holders(agent, id)
        if "ttl" not in given and self.sometimes(0.4):
            given |= {"pinned": self.sometimes()} if method == "entries.update" else {"ttl": None}
            fields |= {"expires": NEVER} if given.get("pinned", True) else {}
        if self.world.call(agent, method, id, forbidden=forbidden, **given) is not REFUSED:
            self.model.change(id, **fields)
            self.world.finish(targets=holders, edited=id)

    def move(self):
        if not (id := self.id(agent := self.agent(), "current", "forgotten", "expired")):
            return
        model, to = self.model, self.label(agent) if self.sometimes(0.85) else None
        owner, source = model.texts[id].owner, next(iter(self.holders(agent, id)), None)
        stays, is_hidden = to == source, model.state(id) != "current"
        ends = [label for label in (source, to) if label and not stays]
        is_given = to and any(model.owner_of_block(agent, label).startswith("shared:") for label in ends)
        new_owner = model.owner_of_block(agent, to) if is_given else owner
        changes_text = new_owner != owner or (to and is_hidden)
        forbidden = (
            owner not in model.readable(agent)
            or any(self.is_closed(agent, label) for label in ends)
            or bool(changes_text and self.is_foreign(agent, id))
        )
        if self.world.call(agent, "entries.move", id, to, forbidden=forbidden) is not REFUSED:
            if changes_text:
                model.restore(id)
                model.change(id, owner=new_owner)
            self.successes["a move changes the owner"] += new_owner != owner
            self.world.finish(targets=ends, edited=id)

    def link(self):
        agent = self.agent()
        if None not in (ids := [self.id(agent, "current"), self.id(agent, "current", "forgotten")]):
            owners = {self.model.texts[id].owner for id in ids}
            forbidden = not owners <= self.model.readable(agent) or (len(owners) == 1 and self.is_foreign(agent, *ids))
            if self.world.tool(agent, "memory_link", id=ids[0], other_id=ids[1], forbidden=forbidden) is not REFUSED:
                self.world.finish()

    def search_or_recall(self, agent=None, chat=None):
        agent = agent or self.agent()
        tool = self.chance.choice([*SEARCHES, "memory_recall"])
        query = f"{self.mark(agent)} {self.mark(agent)}"
        # In a conversation the query would itself be a copy of the mark.
        reply = self.world.tool(agent, tool, query="tea nurse train roses" if chat else query, chat=chat)
        if reply is not REFUSED:
            self.world.finish(targets=["working"])
            checks.check_shown(self.world, agent, "a reply", [], reply.replace(query, ""))
            recalled = self.world.sights[agent].blocks.get("working", [])
            self.successes["shared text is recalled"] += any(each.owner.startswith("shared:") for each in recalled)

    # Task state and conversations.

    def work_on_a_task(self):
        world, agent = self.world, self.chance.choice(["ada", "bob"])
        job = self.chance.choice([None, "job1", "job2"])

        def choose(_):
            return [memory.state("task", job) for memory in world.memories[agent]]

        if (states := world.attempt(agent, f"state('task', {job!r})", choose)) is REFUSED:
            return
        state = states[0]
        world.in_a_job = world.in_a_job | {agent} if job else world.in_a_job - {agent}
        world.finish()
        goal, text = f"Do job {self.chance.randrange(2)}", self.text()
        if world.attempt(agent, f"start({goal!r}, 3)", lambda _: state.start(goal, 3)) is not REFUSED:
            world.finish(targets=["task"])
        if world.attempt(agent, f"observe({text!r})", lambda _: state.observe(text)) is not REFUSED:
            self.model.observed |= dict.fromkeys(marks_in(text), agent)
            fields = {"tags": frozenset([state["trace_id"]])}
            world.finish(Intent(f"agent:{agent}", marks_in(text), fields), ["task"])
        if world.tool(agent, "state_update", label="task", fields={"evidence_ids": [len(text) % 10]}) is not REFUSED:
            world.finish(targets=["task"])

    def converse(self):
        world, agent, chat, text = self.world, self.agent(), self.chance.choice(["one", "one", "two"]), self.text()
        message = {"role": "user", "content": f"{text} about tea, trains and roses?"}
        world.attempt(agent, f"conversation({chat!r}).add({message})", lambda m: m.conversation(chat).add(message))
        fields = {"conversation": chat, "tags": frozenset(["role:user"])}
        world.finish(Intent(f"agent:{agent}", marks_in(text), fields))
        if self.request(agent, chat):
            self.insert(agent, chat=chat) if self.sometimes() else self.search_or_recall(agent, chat)

    def resume_conversations(self):
        for agent in inputs.AGENTS:
            for listing in self.world.memory(agent).conversations():
                self.request(agent, listing.id)

    def request(self, agent, chat):
        def run(memory):
            return memory.conversation(chat).request("openai", groups=["memory_insert", *SEARCHES])

        if (request := self.world.attempt(agent, f"conversation({chat!r}).request()", run)) is not REFUSED:
            self.world.finish()
            checks.check_request(self.world, agent, request)
            self.successes["a request"] += 1
            self.successes["a request with knowledge"] += "<memory_knowledge>" in str(request)
        return request is not REFUSED

    # Definitions, time and upkeep.

    def restart(self):
        """One block has a new role. Often the other agents leave it first, so that this one is the last to have it."""
        agent, label = self.agent(), self.chance.choice(list(inputs.SHAREABLE))
        role = self.chance.choice(["writer", *inputs.ROLES])
        if self.roles[agent][label] == "writer" and role in ("private", "absent") and self.sometimes(0.4):
            for other in inputs.AGENTS:
                if other != agent and self.roles[other][label] in ("writer", "reader"):
                    self.define(other, self.roles[other] | {label: "absent"})
        self.define(agent, self.roles[agent] | {label: role})

    def define(self, agent, roles, definitions=None):
        model, definitions = self.model, definitions or inputs.definitions(self.chance, agent, roles)
        if not self.world.open(agent, definitions):
            return False
        could_write = model.writable(agent) if agent in model.shares else set()
        shares = {f"shared:{label}": role == "writer" for label, role in roles.items() if role in ("writer", "reader")}
        kept = model.set_shares(agent, shares)
        for label, role in roles.items():
            if role == "private" and f"shared:{label}" in kept & could_write:
                for entry in self.world.sights[agent].blocks[label]:
                    if entry.id not in model.archived:
                        model.change(entry.id, owner=f"agent:{agent}")
                        self.successes["a shared entry is made private"] += 1
            if (old := self.roles.get(agent, roles)[label]) != role:
                self.successes[f"a role changes from {old} to {role}"] += 1
        self.successes["a shared block is kept"] += len(kept)
        self.definitions[agent], self.roles[agent] = definitions, roles
        self.world.finish()
        return True

    def wait(self):
        hours = self.chance.choice([1, 3, 3, 30, 400])
        note(f"{hours} hours pass")
        self.world.checked = dict(self.model.texts)
        self.model.now += timedelta(hours=hours)
        self.world.finish()

    def maintain_or_export(self):
        agent = self.agent()
        if self.sometimes():
            checks.check_export(self.world, agent)
            checks.check_known(
                self.world, agent, "its history", repr(self.world.memory(agent).blocks.history(limit=None))
            )
        elif self.world.call(agent, "maintain") is not REFUSED:
            self.world.finish()
            assert self.world.memory(agent).maintain(dry_run=True) == [], "Maintenance left work for itself."

    def purge(self):
        model, agent = self.model, self.agent()
        if not (id := self.id(agent, "current", *HIDDEN)):
            return
        by = self.chance.choice(["id", "id", "text", "text", "tag", "tag", "conversation", "everything"])
        mark, tag = (
            self.chance.choice(sorted(model.texts[id].marks)),
            self.chance.choice(sorted(model.texts[id].tags) or inputs.TAGS),
        )
        chat = self.chance.choice([each.id for each in self.world.memory(agent).conversations()] or ["one"])
        target, is_named = {
            "id": ({}, lambda text: text is model.texts[id]),
            "text": ({"text": mark}, lambda text: mark in text.marks),
            "tag": ({"tag": tag}, lambda text: tag in text.tags),
            "conversation": (
                {"conversation": chat},
                lambda text: (text.conversation, text.owner) == (chat, f"agent:{agent}"),
            ),
            "everything": ({"everything": True}, lambda text: text.owner in model.exclusive(agent)),
        }[by]
        writable = {each: text for each, text in model.texts.items() if text.owner in model.writable(agent)}
        named = {each for each, text in writable.items() if is_named(text) and not text.purged}
        forbidden = by == "id" and model.texts[id].owner in model.readable(agent) - model.writable(agent)
        # An agent may still erase a text from the history of a block that had it before it changed owner.
        forbidden &= not any(mark in model.ever_owned[owner] for owner in model.writable(agent))
        if self.world.call(agent, "purge", *[id] * (by == "id"), forbidden=forbidden, **target) is REFUSED:
            assert not named, f"The purge of {named} was refused."
            return

        gone, may_go = set(named), set()
        if by != "everything":
            gone |= model.earlier_versions(named, certain=True) if by != "conversation" else set()
            # A text that repeats a named line is a copy of it. Whether that is clear enough is the product's choice.
            marks = {mark for each in named for mark in model.texts[each].marks}
            copies = {each for each, text in writable.items() if text.marks & marks}
            may_go = (copies | model.earlier_versions(named | copies, certain=False)) & writable.keys()
        left = self.world.tables()["records"]
        for each in gone | {each for each in may_go if each not in left}:
            # Another agent's task state is its own. And a copy of an earlier version never had the purged words.
            for quoted in model.texts[each].marks & model.observed.keys():
                if model.observed[quoted] != agent or (by == "text" and each not in named):
                    model.left_in_states.add(quoted)
            model.purge(each, model.exclusive(agent) if by == "everything" else model.writable(agent))
        self.successes[f"a purge by {by} erases"] += bool(named)
        if by == "everything":
            model.keepers = {owner: keeper for owner, keeper in model.keepers.items() if keeper != agent}
            self.world.sights[agent].blocks.clear()
            undoing.disown(self.world, agent)
            roles, definitions = self.roles[agent], self.definitions[agent]
            # A reader's lower limit would be refused, if another agent has raised it and filled the block since.
            read = {
                label: inputs.SHAREABLE[label] | inputs.ROLES["reader"] for label in roles if roles[label] == "reader"
            }
            afresh = definitions | {"blocks": definitions["blocks"] | read}
            assert self.define(agent, roles, afresh), "It could not start afresh."
        else:
            self.world.finish()


@pytest.mark.parametrize("half", [1, 2])  # so that two cores can share a long run
def test_any_sequence_of_calls_keeps_the_promises(new_place, half):
    successes = Counter()
    options = settings(
        max_examples=int(os.environ.get("EXAMPLES", 5)),
        stateful_step_count=STEPS,
        phases=[Phase.generate],  # shrinking a failure would take many minutes
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Promises(new_place(), half, successes), settings=options)
    print("\n".join(f"{count:7,} {what}" for what, count in sorted(successes.items())))
    for what in "memory_replace", "memory_undo", "entries.move", "purge", "a forbidden call is refused":
        assert successes[what], f"The sequences proved little, since this never happened: {what}"
