"""The five promises, each as a comparison of what the agents are shown with the model."""

import io
import json
import re

from memshelf import InputError
from memshelf.base.tokens import encoding
from memshelf.transfer import export_memory
from tests.promises.model import NEVER, marks_in
from tests.promises.world import is_task_state

OLD_TEXTS_SAMPLED = 1
_NAME_OF_A_PIECE = re.compile(r'\w*_mark\d+x\w*|description="[^"]*"|Notes on [^.]*')


def it_fits(world):
    for agent, sight in world.sights.items():
        memory = world.memory(agent)
        report, tokens = memory.report(), len(encoding().encode_ordinary(sight.render))
        assert tokens == report.tokens <= report.budget, f"{agent} has {tokens} tokens of {report.budget}."
        for block in report.blocks:
            value = "\n".join(entry.text for entry in sight.blocks[block.label])
            assert value == memory.blocks[block.label].value, f"{agent}'s {block.label} is not its entries."
            assert block.share <= 1 and len(value) <= block.limit, f"{agent}'s {block.label} is over its limit."
        assert memory.blocks["persona"].value == "Be kind.", f"{agent}'s read-only block has changed."
        assert len({entry.id for entry in sight.entries}) == len(sight.entries), f"{agent} has an entry twice."


def nothing_is_lost(world, chance):
    model = world.model
    for agent, sight in world.sights.items():
        owners = model.readable(agent)
        for id, text in model.having("current", owners=owners).items():
            record = sight.records.get(id)
            archived = [each.text for each in sight.archive if each.id == id]  # it may have a heading in front
            assert record and text.marks <= marks_in(record.text, *archived), f"{agent} has lost {id}, {text}: {record}"
            found = record.owner, record.expires or NEVER, set(record.tags)
            assert found == (text.owner, text.expires, text.tags), f"{agent} has {record}, not {text}."
        for id in _sample(world, chance, model.having("forgotten", "expired", owners=owners)):
            if id in model.archived:
                record = _get(world, agent, id)
                assert record and model.texts[id].marks <= marks_in(record.text), f"{agent} could not restore {id}."
                assert record.state == model.state(id), f"{record} should be {model.state(id)}."


def everything_visible_is_found(world, chance):
    model = world.model
    for agent in world.sights:
        for id in _sample(world, chance, model.having("current", owners=model.readable(agent))):
            for mark in sorted(model.texts[id].marks):
                hits = search(world, agent, mark)
                assert mark in marks_in(*(hit.text for hit in hits)), f"{agent} does not find {mark} of {id}."


def nothing_hidden_is_shown(world, chance):
    model = world.model
    for agent, sight in world.sights.items():
        check_shown(world, agent, "its blocks or its listing", [*sight.entries, *sight.archive], sight.render)
        hidden = model.having("forgotten", "expired", "superseded", "deleted", "purged", owners=model.readable(agent))
        for id in _sample(world, chance, hidden):
            search(world, agent, min(model.texts[id].marks))
    if purged := model.purged_marks():
        for name, rows in world.tables().items():
            left = (marks_in(rows) & purged) - model.once_shared
            assert not left, f"The table {name} has the purged {left}."


def nothing_foreign_is_shown(world, chance):
    """`check_shown` covers renders, listings and hits, and `World.attempt` the calls that must be refused."""
    model = world.model
    for agent, sight in world.sights.items():
        check_known(world, agent, "its history", repr(sight.history))
        foreign = {
            id: text for id, text in model.texts.items() if text.marks and text.owner not in model.readable(agent)
        }
        for id in _sample(world, chance, foreign):
            assert _get(world, agent, id) is None, f"{agent} can get {id}, {foreign[id]}."
            search(world, agent, min(foreign[id].marks))


def check_export(world, agent):
    export_memory(file := io.BytesIO(), agents=[agent], **world.place)
    exported = file.getvalue().decode()
    check_known(world, agent, "its export", exported)
    missing = world.model.visible_marks(agent) - marks_in(exported)
    assert not missing, f"{agent}'s export lacks {missing}."


def check_request(world, agent, request):
    """The blocks and the knowledge are in the system prompt, and beside the user's messages."""
    check_known(world, agent, "a request", json.dumps(request))
    texts = [str(message["content"]) for message in request["messages"] if message["role"] in ("system", "user")]
    withdrawn = _marks_shown(*texts) & world.model.withdrawn_marks(agent)
    assert not withdrawn, f"{agent}'s request has {withdrawn}: {texts}"


def check_shown(world, agent, where, records, text=""):
    """Only what is current, and the agent's to read."""
    model = world.model
    for record in records:
        if (known := model.texts.get(record.id)) and known.marks:
            assert known.owner in model.readable(agent), f"{agent} has another's text in {where}: {record}"
            assert model.state(record.id) == "current", (
                f"{agent} has {model.state(record.id)} text in {where}: {record}"
            )
    whole = [record.text for record in records if not is_task_state(record.text)]
    unseeable = _marks_shown(text, *whole) - model.visible_marks(agent)
    assert not unseeable, f"{agent} has {unseeable}, hidden or another's, in {where}: {text} {whole}"


def check_known(world, agent, where, text):
    """What keeps the past may have hidden text, but none that was purged or that the agent could never read."""
    marks = marks_in(text)
    assert not (foreign := marks - world.model.ever_readable[agent]), f"{agent} has another's {foreign} in {where}."
    purged = (marks & world.model.purged_marks()) - world.model.once_shared
    assert not purged, f"{agent} has the purged {purged} in {where}."


def search(world, agent, mark):
    hits = world.memory(agent).search(mark)
    check_shown(world, agent, f"the hits for {mark}", [each for hit in hits for each in (hit, *hit.linked)])
    return hits


def _marks_shown(*texts):
    """A piece of a split is named after its topic. That name outlives a hidden heading, though not a purged one."""
    lines = (line for text in texts for line in text.split("\n") if not is_task_state(line))
    return marks_in(*(_NAME_OF_A_PIECE.sub("", line) for line in lines))


def _sample(world, chance, texts):
    """The ids of all that the last call changed, and of a few others."""
    changed = [id for id, text in texts.items() if text != world.checked.get(id)]
    return [*changed, *chance.sample(list(texts), min(OLD_TEXTS_SAMPLED, len(texts)))]


def _get(world, agent, id):
    try:
        return world.memory(agent).entries.get(id)
    except InputError:
        return None
