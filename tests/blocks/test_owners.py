"""An agent reads and changes only what its current definitions give it."""

import io
import logging
import time

import pytest

from memshelf import ConfigError, InputError, NotFoundError
from memshelf.archival.upkeep import worker
from memshelf.transfer import export_memory

PRIVATE = {"notes": {}, "now": {"kind": "working"}}
WRITER = PRIVATE | {"plan": {"shared": True}}
READER = PRIVATE | {"plan": {"shared": True, "read_only": True}}


@pytest.fixture
def agent(open_memory):
    return lambda name, blocks, **top: open_memory({"blocks": blocks, **top}, agent=name, embedder="none")


def texts(records):
    return [record.text for record in records]


def archived(memory, label, text):
    """Writes the text in the block, archives it, and returns its id."""
    memory.blocks[label].insert(text)
    return memory.blocks[label].archive(text).actions[0].entries[0].id


def everything_seen_by(memory, place):
    export = io.BytesIO()
    export_memory(export, place["store"], archive=place.get("archive"), agents=[memory.agent])
    return str([memory.render(), list(memory.archive), memory.blocks.history(), export.getvalue()])


ATTEMPTS = {
    "forget": lambda memory, id, _: memory.archive.forget(id),
    "remove": lambda memory, id, _: memory.entries.remove(id),
    "restore": lambda memory, id, _: memory.archive.restore(id),
    "update": lambda memory, id, _: memory.archive.update(id, ttl="1s"),
    "reword": lambda memory, id, _: memory.entries.update(id, "Ship whenever."),
    "replace a recalled copy": lambda memory, *_: memory.blocks["now"].replace("Never", "Always"),
    "move": lambda memory, id, _: memory.entries.move(id, "plan"),
    "link": lambda memory, id, other: memory.archive.link(id, other),
    "unlink": lambda memory, id, other: memory.archive.unlink(id, other),
    "undo": lambda memory, *_: memory.blocks["plan"].undo(),
    "purge by id": lambda memory, id, _: memory.purge(id),
    "purge by words": lambda memory, *_: memory.purge(text="zeppelin"),
}


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_a_read_only_agent_cannot_change_shared_text(agent, attempt):
    ada, bob = agent("ada", WRITER), agent("bob", READER)
    id, other = archived(ada, "plan", "Never ship the zeppelin."), archived(ada, "plan", "Buy coffee.")
    ada.archive.link(id, other)
    bob.recall("zeppelin", top_k=1)
    before = list(ada.archive), bob.render()
    with pytest.raises(InputError, match="read-only"):
        ATTEMPTS[attempt](bob, id, other)
    assert (list(ada.archive), bob.render()) == before


def test_a_read_only_agent_sees_shared_text_expire(agent, clock):
    ada, bob = agent("ada", WRITER), agent("bob", READER)
    ada.blocks["plan"].insert("The gate code is 4711.", ttl="1h")
    clock.advance(hours=1)
    assert "4711" not in bob.render()


def test_shared_text_that_is_forgotten_leaves_the_blocks_that_recalled_it(agent):
    ada, bob = agent("ada", WRITER), agent("bob", READER)
    id = archived(ada, "plan", "Ship the zeppelin.")
    bob.recall("zeppelin")
    assert "zeppelin" in bob.render()
    ada.archive.forget(id)
    assert "zeppelin" not in bob.render()


def test_a_running_process_follows_the_loss_and_the_gain_of_a_shared_block(agent):
    ada, bob = agent("ada", WRITER), agent("bob", WRITER)
    id = archived(ada, "plan", "Ship the zeppelin.")
    bob.recall("zeppelin")
    agent("bob", PRIVATE)
    assert (bob.archive.search("zeppelin"), len(bob.archive), bob.blocks["now"].value) == ([], 0, "")
    with pytest.raises(NotFoundError):
        bob.archive.get(id)
    agent("bob", WRITER)
    assert texts(bob.archive.search("zeppelin")) == ["Ship the zeppelin."]


def test_the_old_text_of_a_block_that_becomes_shared_stays_private(agent, place):
    agent("ada", {"notes": {"promote_after": 2}}).blocks["notes"].insert("Interviewing at Initech.")
    shared = {"notes": {"promote_after": 2, "shared": True}}
    ada, bob = agent("ada", shared), agent("bob", shared)
    [hit], _ = ada.archive.search("Initech"), ada.archive.search("interviewing")
    ada.maintain()
    ada.entries.update(hit.id, "Offer from Initech.")
    ada.maintain()
    assert texts(ada.search("Initech")) == ["Offer from Initech."]
    assert "Initech" not in everything_seen_by(bob, place)


def test_only_a_move_changes_an_owner_and_it_takes_no_private_heading_along(agent, place):
    ada, bob = agent("ada", WRITER), agent("bob", WRITER)
    ada.blocks["notes"].insert("## Leaving for Initech\nShip on Friday.")
    id = ada.blocks["notes"].entries[1].id
    ada.entries.move(id, "plan")
    assert (bob.entries.get(id).owner, bob.blocks["plan"].value) == ("shared:plan", "Ship on Friday.")
    assert "Initech" not in everything_seen_by(bob, place)
    ada.blocks["notes"].undo()
    assert (ada.entries.get(id).owner, bob.search("Friday")) == ("agent:ada", [])


def test_an_archived_text_that_is_moved_to_a_shared_block_is_still_one_text(agent):
    ada, bob = agent("ada", WRITER), agent("bob", WRITER)
    id = ada.archive.insert("Ship on Friday.")
    ada.maintain()
    assert ada.archive.search("Friday")
    ada.entries.move(id, "plan")
    assert len(ada.archive) == len(bob.archive) == 1
    bob.entries.remove(id)
    assert ada.search("Friday") == []


@pytest.mark.parametrize("later", [PRIVATE, PRIVATE | {"plan": {}}], ids=["dropped", "made private"])
def test_the_last_agent_to_leave_a_shared_block_can_still_find_and_purge_its_text(agent, later):
    ada = agent("ada", WRITER)
    archived(ada, "plan", "Card 4111 1111 is the team's.")
    ada.blocks["plan"].insert("Ship the zeppelin.")
    ada = agent("ada", later)
    assert sorted(texts(ada.search("zeppelin card"))) == ["Card 4111 1111 is the team's.", "Ship the zeppelin."]
    assert ("zeppelin" in ada.render()) == ("plan" in later)
    assert ada.purge(text="4111 1111").passages == 1


def test_a_dropped_shared_block_is_whole_when_it_is_defined_again_and_its_keeper_lets_go(agent):
    agent("ada", WRITER).blocks["plan"].insert("Ship the zeppelin.", pinned=True)
    ada = agent("ada", PRIVATE)
    assert ada.search("zeppelin")
    [entry] = agent("bob", WRITER).blocks["plan"].entries
    assert (entry.text, entry.pinned, ada.search("zeppelin")) == ("Ship the zeppelin.", True, [])


def test_definitions_that_share_a_block_and_do_not_fit_change_nothing(agent):
    ada = agent("ada", PRIVATE)
    ada.blocks["notes"].insert("Interviewing at Initech.")
    with pytest.raises(ConfigError, match="do not fit"):
        agent("ada", {"notes": {"shared": True}, "rules": {"value": "word " * 500}}, context_window=200)
    assert (ada.blocks["notes"].value, len(ada.archive)) == ("Interviewing at Initech.", 0)


class Spy:
    name = "hosted"

    def __init__(self):
        self.seen = []

    def embed(self, texts, *, query=False):
        self.seen += texts
        return [[len(text), 1] for text in texts]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("by", ["the worker", "maintain", "a search"])
def test_each_agents_text_goes_to_its_own_embedder_alone(open_memory, monkeypatch, by):
    monkeypatch.setattr(worker, "_DELAY", 0.05 if by == "the worker" else 60)
    spies = {"ada": Spy(), "bob": Spy()}
    memories = [open_memory(agent=name, embedder=spy) for name, spy in spies.items()]
    for memory in memories:
        memory.archive.insert(f"secret of {memory.agent}")
    for memory in memories:
        if by == "maintain":
            memory.maintain()
        elif by == "a search":
            memory.search("anything")
    wait_for(lambda: all(spy.seen for spy in spies.values()))
    for name, spy in spies.items():
        assert [text for text in spy.seen if "secret" in text] == [f"secret of {name}"]


def test_a_failure_of_the_background_worker_is_logged_as_a_warning(open_memory, monkeypatch, caplog):
    monkeypatch.setattr(worker, "_DELAY", 0.01)
    broken = Spy()
    broken.embed = lambda *_, **__: 1 / 0
    memory = open_memory(embedder=broken)
    memory.archive.insert("tea")
    wait_for(
        lambda: any(each.levelno == logging.WARNING and "hosted failed" in each.message for each in caplog.records)
    )
    memory.core.archive.runtime.worker.stop()


def test_a_recalled_text_that_returns_to_its_shared_block_is_in_the_prompt_once(agent):
    ada, bob = agent("ada", WRITER), agent("bob", READER)
    archived(ada, "plan", "Ship the zeppelin.")
    bob.recall("zeppelin")
    ada.blocks["plan"].undo()
    assert bob.render().count("zeppelin") == 1


def test_no_undo_deletes_a_shared_block(agent):
    ada = agent("ada", WRITER)
    with pytest.raises(InputError, match="would delete plan"):
        ada.blocks.undo("plan", ada.blocks.history("plan")[-1].revision)
    assert "plan" in ada.blocks


@pytest.mark.parametrize("is_recalled", [False, True])
def test_an_archived_line_is_shared_without_its_private_heading_or_its_blocks_label(agent, place, is_recalled):
    ada, bob = agent("ada", WRITER), agent("bob", {"plan": WRITER["plan"]})
    ada.blocks["notes"].insert("## Leaving for Initech\n- Book room 4\n- Call HR")
    [line] = ada.blocks["notes"].archive("room").actions[0].entries
    if is_recalled:
        ada.blocks.create("initech_offer")
        ada.entries.move(line.id, "initech_offer")
    ada.entries.move(line.id, "plan")
    assert bob.blocks["plan"].value == "- Book room 4"
    assert "Initech" not in everything_seen_by(bob, place) and "initech" not in str(bob.blocks.history())
