import json

import pytest

from memshelf import InputError
from memshelf.base.tokens import count_tokens

WORKING = {"working": {"kind": "working", "max_tokens": 20}}
NOTES = ["The cat is called Miso.", "Rent is due on Friday.", "The server runs Debian.", "Anna plays the cello."]


def test_the_working_set_evicts_the_lowest_score_and_archives_it_once(open_memory, clock):
    memory = open_memory(WORKING)
    for note, importance in zip(NOTES, ["critical", "medium", "low", "medium"], strict=True):
        clock.advance(minutes=1)
        memory.remember(note, importance=importance, metadata={"n": 1})
    assert memory.blocks["working"].value.split("\n") == [NOTES[0], NOTES[1], NOTES[3]]
    assert [passage.text for passage in memory.archive] == NOTES
    assert memory.report().blocks[0].next_out[0].text == NOTES[1]


def test_recall_loads_hits_within_a_timeframe(open_memory, clock):
    memory = open_memory(WORKING)
    memory.archive.insert("The old server ran CentOS.")
    clock.advance(days=60)
    memory.archive.insert("The server runs Debian.\nIt has 8 cores.")
    result = memory.call("memory_recall", {"query": "server", "timeframe": "last week"})
    assert "Debian" in result.text
    assert memory.blocks["working"].value == "The server runs Debian.\n  It has 8 cores."
    memory.recall("server", timeframe="last week")
    memory.blocks["working"].clear()
    assert len(memory.archive) == 2


def test_evict_focus_and_clear(open_memory):
    memory = open_memory({"working": {"kind": "working"}})
    for note, tag in zip(NOTES, "aabc", strict=True):
        memory.remember(note, tags=[tag])
    block = memory.blocks["working"]
    before = block.tokens
    block.evict(3)
    assert before - 10 < block.tokens <= before - 3
    block.clear("c")
    assert block.value.split("\n") == NOTES[1:3]
    block.focus("b")
    assert block.value == NOTES[2]


@pytest.mark.parametrize(("strategy", "kept"), [("recent", [3]), ("important", [0]), ("balanced", [2])])
def test_a_smaller_rendering_keeps_the_best_entries(open_memory, clock, strategy, kept):
    memory = open_memory({"persona": {"value": "Be kind."}, "notes": {}})
    budget = count_tokens(memory.render()) + 7
    for note, importance, days in zip(NOTES, ["critical", "low", "high", "low"], [0, 30, 0, 0.01], strict=True):
        clock.advance(days=days)
        memory.blocks["notes"].insert(note, importance=importance)
    text = memory.render(strategy, max_tokens=budget)
    assert [index for index, note in enumerate(NOTES) if note in text] == kept
    assert "Be kind." in text
    assert memory.render(strategy, max_tokens=10_000) == memory.render()


def test_an_entry_keeps_its_id_through_all_three_tiers(open_memory):
    memory = open_memory({"open": {}, "shelf": {"parked": True}})
    memory.blocks["open"].insert("\n".join(NOTES))
    id = memory.blocks["open"].entries[0].id
    for place, tier in ("shelf", "parked"), (None, "archive"), ("open", "open"):
        memory.entries.move(id, place)
        assert memory.entries.get(id).tier == tier
        assert [(item.id, item.tier) for item in memory.search("the pet's name") if "Miso" in item.text] == [(id, tier)]


def test_updating_and_removing_by_id(open_memory):
    memory = open_memory(WORKING)
    id = memory.remember(NOTES[0])
    assert memory.entries.update(id, importance="high", tags="pets") == id
    assert (memory.entries.get(id).importance, memory.archive.get(id).tags) == (0.75, ["pets"])
    id = memory.entries.update(id, "The cat is called Tofu.")
    assert [item.text for item in memory.search("cat")] == ["The cat is called Tofu."]
    memory.entries.remove(id)
    assert (memory.search("cat"), memory.blocks["working"].value) == ([], "")
    memory.archive.restore(id)
    id = memory.entries.update(id, "The cat is called Nori.")
    assert [(hit.id, hit.tags) for hit in memory.archive.search("cat")] == [(id, ["pets"])]


def test_an_expired_entry_leaves_the_prompt_and_search_and_can_be_restored(open_memory, clock):
    memory = open_memory()
    memory.call("memory_insert", {"label": "notes", "new_string": "The door code is 4417.", "ttl": "1h"})
    id = memory.blocks["notes"].entries[0].id
    clock.advance(hours=1)
    assert "4417" not in memory.render()
    assert memory.search("door code") == []
    memory.entries.move(id, "notes")
    assert "4417" in memory.render()


def test_a_hit_brings_its_links(open_memory):
    memory = open_memory()
    one, other = memory.archive.insert_many(NOTES[:2])
    memory.call("memory_link", {"id": one, "other_id": other})
    assert NOTES[1] in memory.call("archival_search", {"query": "cat", "top_k": 1}).text


def test_a_passage_recalled_often_returns_at_the_next_write_and_sinks_when_unused(open_memory, clock):
    memory = open_memory({"notes": {"promote_after": 3}})
    memory.archive.insert_many(NOTES)
    for recalls, value in (2, ""), (1, NOTES[0]):
        before = memory.render()
        for _ in range(recalls):
            clock.advance(hours=1)
            memory.archive.search("cat")
        assert memory.render() == before
        memory.maintain()
        assert memory.blocks["notes"].value == value
    clock.advance(days=15)
    assert [action.kind for action in memory.maintain()] == ["sink"]
    assert (memory.maintain(), len(memory.archive)) == ([], 4)


def test_two_favourites_do_not_flap_in_a_block_with_room_for_one(open_memory, clock):
    memory = open_memory({"notes": {"promote_after": 2, "limit": 30}})
    memory.archive.insert_many(NOTES)
    promotions = []
    memory.subscribe(promotions.append)
    for query in ["cat", "rent"] * 10:
        clock.advance(minutes=10)
        memory.archive.search(query)
        memory.core.change("maintain")
    assert [action.kind for action in promotions] == ["promote"]


TASK = {"task": {"kind": "state", "limit": 400}}


def test_a_task_resumes_by_job_and_spends_its_budget(open_memory):
    task = open_memory(TASK).state("task", job="job-7")
    task.start("Refund invoice 42", budget=2)
    task.observe({"status": 500}, error="server error")
    memory = open_memory(TASK)
    assert memory.state("task", job="job-8")["goal"] is None
    assert "Refund" not in memory.render()
    task = memory.state("task", job="job-7")
    task.start("Refund invoice 42", budget=2)
    assert (task["budget_remaining"], task["last_error"]) == (1, "server error")
    assert "Refund" in memory.render()
    task.observe("Refund issued")
    with pytest.raises(InputError, match="spent"):
        task.observe("again")
    assert [passage.text for passage in task.trace()] == ['{"status": 500}', "Refund issued"]
    assert json.loads(memory.blocks["task"].value) == dict(task)


def test_only_an_explicit_new_task_replaces_the_goal(open_memory):
    memory = open_memory(TASK)
    task = memory.state("task")
    for message in "hi there", "Refund invoice 42", "thanks", "What about invoice 43?":
        task.hear(message)
    task.start("ok")
    for tool, arguments in [
        ("state_update", {"fields": {"goal": "x"}}),
        ("state_update", {"fields": {"budget_remaining": 99}}),
        ("state_update", {"fields": {"evidence_ids": 3}}),
        ("state_update", {"fields": {"evidence": []}}),
        ("memory_rethink", {"new_memory": "{}"}),
        ("memory_undo", {}),
    ]:
        assert memory.call(tool, {"label": "task", **arguments}).is_error
    assert not memory.call("state_update", {"label": "task", "fields": '{"evidence_ids": ["e1"]}'}).is_error
    assert (task["goal"], task["evidence_ids"], len(memory.archive)) == ("Refund invoice 42", ["e1"], 0)
    task.start("Close the account")
    assert (task["goal"], task["evidence_ids"]) == ("Close the account", [])


def test_only_trimmable_fields_are_trimmed_and_the_rest_fails_whole(open_memory):
    memory = open_memory(TASK)
    task = memory.state("task")
    task.start("Refund invoice 42", budget=5)
    page = "row INV-2024-0042 " * 100
    task.observe(page)
    [passage] = memory.archive
    assert (passage.text, task["goal"]) == (page, "Refund invoice 42")
    assert task["last_obs"].endswith((f"0042… [archived {passage.id}]", f"row… [archived {passage.id}]"))
    before = dict(task)
    with pytest.raises(InputError, match="working_too_big"):
        task.update({"evidence_ids": [f"evidence-{n}" for n in range(50)]})
    assert (dict(task), len(memory.archive)) == (before, 1)


def test_a_correction_hides_the_recalled_passage_until_it_is_undone(open_memory):
    memory = open_memory({"working": {"kind": "working"}})
    memory.remember("The door code is 4711.")
    block = memory.blocks["working"]
    block.replace("4711", "9000")
    memory.recall("door code")
    assert block.value == "The door code is 9000."
    block.undo()
    block.clear()
    assert [hit.text for hit in memory.archive.search("door code")] == ["The door code is 4711."]


def test_a_lasting_line_does_not_expire_with_the_entry_that_it_joins(open_memory, clock):
    notes = open_memory().blocks["notes"]
    notes.insert("Ada is in Paris.", ttl="1h")
    notes.insert(" Ada is allergic to nuts.")
    clock.advance(hours=2)
    assert "nuts" in notes.value


def test_focusing_on_an_unknown_tag_evicts_nothing(open_memory):
    notes = open_memory().blocks["notes"]
    notes.insert("Restart the queue.", tags=["ops"])
    with pytest.raises(InputError, match="Did you mean 'ops'"):
        notes.focus("opps")
    assert notes.value


def test_a_job_whose_room_was_taken_is_refused_and_can_start_a_smaller_task(open_memory):
    memory = open_memory({"context_window": 200, "blocks": {"team": {"shared": True}, "task": {"kind": "state"}}})
    memory.state("task", "job-1").start("Find the code " + "and more " * 15)
    rule = "A standing rule " + "with words " * 22
    open_memory({"team": {"shared": True}}, agent="other").blocks["team"].insert(rule, pinned=True)
    with pytest.raises(InputError, match="over its budget"):
        memory.render()
    memory.state("task", "job-1").start("Stop")
    assert "Stop" in memory.render()
