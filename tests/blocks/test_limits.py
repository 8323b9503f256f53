"""It fits."""

import pytest

from memshelf import ConfigError, DoesNotFitError
from memshelf.base.tokens import encoding

LONG = "The quarterly report is due on the first Monday after the books close, by noon.."


def archived(memory):
    return [passage.text for passage in memory.archive]


def tokens(memory):
    return len(encoding().encode_ordinary(memory.render()))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("memory_insert", {"new_string": LONG}),
        ("memory_replace", {"old_string": "short", "new_string": LONG}),
        ("memory_rethink", {"new_memory": LONG}),
    ],
)
def test_text_larger_than_its_block_is_archived_whole_and_leaves_a_pointer(open_memory, tool, arguments):
    memory = open_memory({"notes": {"limit": 50, "value": "short"}})
    assert not memory.call(tool, {"label": "notes", **arguments}).is_error
    [passage] = [passage for passage in memory.archive if passage.text == LONG]
    assert len(memory.blocks["notes"].value) <= 50
    assert passage.id in memory.blocks["notes"].value
    assert memory.call("memory_view", {"label": passage.id}).text == LONG


def test_a_new_block_is_held_to_its_limit(open_memory):
    memory = open_memory()
    memory.blocks.create("small", value=LONG, limit=50)
    assert len(memory.blocks["small"].value) <= 50
    assert archived(memory) == [LONG]


def test_a_lowered_limit_archives_and_undo_cannot_pass_it(open_memory):
    roomy = open_memory({"notes": {"limit": 200}})
    roomy.blocks["notes"].insert(LONG)
    roomy.blocks["notes"].replace(LONG, "x" * 60)
    memory = open_memory({"notes": {"limit": 50}})
    assert archived(memory) == ["x" * 60]
    for _ in "what the new limit moved", "the replace":
        memory.blocks["notes"].undo()
        assert len(memory.blocks["notes"].value) <= 50
    assert LONG in archived(memory)


def test_a_rejecting_block_refuses_and_stays_as_it_was(open_memory):
    definitions = {"notes": {"limit": 20, "overflow": ["reject"], "value": "x" * 19}}
    memory = open_memory(definitions)
    assert "limit of 20" in memory.call("memory_insert", {"label": "notes", "new_string": "hello"}).text
    assert memory.call("memory_replace", {"label": "notes", "old_string": "", "new_string": "x"}).is_error
    assert open_memory(definitions).blocks["notes"].value == "x" * 19
    assert archived(memory) == []


def test_a_write_to_a_full_block_succeeds_and_says_what_moved(open_memory):
    memory = open_memory({"notes": {"limit": 100}})
    memory.blocks["notes"].insert("a" * 47 + "\n" + "b" * 47)
    result = memory.call("memory_insert", {"label": "notes", "new_string": "Deploy day is Friday."})
    assert not result.is_error
    assert "1 entry from notes to the archive" in result.text
    assert memory.blocks["notes"].value == "b" * 47 + "\nDeploy day is Friday."


def test_replies_flag_a_plain_block_past_80_percent(open_memory):
    memory = open_memory({"notes": {"limit": 100}, "other": {}})
    assert "Nearly full" not in memory.blocks["notes"].insert("a" * 79).text
    for reply in memory.blocks["notes"].insert("b"), memory.blocks["other"].insert("c"):
        assert "Nearly full: notes has 81/100" in reply.text
        assert "memory_rethink" in reply.text
    assert archived(memory) == []


def test_the_newest_notes_stay_and_the_oldest_is_found(open_memory):
    memory = open_memory({"notes": {"limit": 79}})
    for number in range(1, 31):
        memory.blocks["notes"].insert(f"note {number:02}")
    assert memory.blocks["notes"].value.split("\n") == [f"note {number}" for number in range(21, 31)]
    assert memory.archive.search("note 01")[0].text == "note 01"


@pytest.mark.parametrize("settings", [{}, {"overflow": "archive"}, {"overflow": "split, rethink"}])
def test_blocks_over_the_budget_are_brought_under_it_once(open_memory, settings):
    blocks = dict.fromkeys("abc", settings)
    roomy = open_memory(blocks)
    lines = {label: [f"{label} fact {n}: {n * 7919} units were shipped" for n in range(40)] for label in blocks}
    for label in blocks:
        roomy.blocks[label].insert("\n".join(lines[label]))
    memory = open_memory({"context_window": 1000, "blocks": blocks}, lazy=True)
    planned = memory.maintain(dry_run=True)
    assert planned
    assert tokens(roomy) > 800
    memory.maintain()
    assert tokens(memory) == memory.report().tokens <= 800
    assert memory.maintain() == []
    kept = "\n".join([*(block.value for block in memory.blocks.values()), *archived(memory)])
    assert all(line in kept for block in lines.values() for line in block)


def test_the_least_used_block_is_parked_and_can_be_opened(open_memory, clock):
    memory = open_memory({"context_window": 500, "a": {}, "b": {}, "c": {}})
    for label in "bac":
        clock.advance(minutes=1)
        memory.blocks[label].insert(f"{label}{label} " * 140)
    assert [block.parked for block in memory.blocks.values()] == [False, True, False]
    assert "bb bb" not in memory.render()
    memory.blocks["b"].open()
    assert [block.parked for block in memory.blocks.values()] == [True, False, False]


def test_an_entry_too_large_for_the_budget_disturbs_nothing_else(open_memory):
    memory = open_memory({"context_window": 400, "a": {}, "b": {}})
    memory.blocks["a"].insert("stay here")
    memory.blocks["b"].insert("word " * 900)
    assert "stay here" in memory.render()
    assert archived(memory) == ["word " * 900]


def test_read_only_blocks_over_the_budget_fail_at_open_by_name(open_memory):
    with pytest.raises(ConfigError, match=r"In the way: rules \(9\d\d\)"):
        open_memory({"context_window": 1000, "rules": {"read_only": True, "value": "rule " * 900}})


def test_the_definitions_text_over_its_limit_fails_at_open(open_memory):
    with pytest.raises(ConfigError, match="persona would hold 80 characters"):
        open_memory({"persona": {"limit": 50, "value": LONG}})


def test_the_budget_holds_for_chinese_by_real_tokens(open_memory):
    memory = open_memory({"context_window": 500, "notes": {}})
    for number in range(60):
        memory.blocks["notes"].insert(f"第{number}次会议改到星期四下午，请提醒鑫淼")
        assert tokens(memory) <= 400
    assert len(memory.render()) / 4 < 200


def test_a_hosts_own_counter_sets_the_budget(open_memory):
    memory = open_memory({"context_window": 500, "notes": {}}, token_counter=len)
    for number in range(60):
        memory.blocks["notes"].insert(f"note number {number}")
        assert len(memory.render()) <= 400


def test_pinned_text_that_cannot_fit_fails_and_changes_nothing(open_memory):
    memory = open_memory({"notes": {"limit": 50}})
    memory.blocks["notes"].insert("keep me")
    with pytest.raises(DoesNotFitError, match="Pinned"):
        memory.blocks["notes"].insert(LONG, pinned=True)
    assert (memory.blocks["notes"].value, archived(memory)) == ("keep me", [])


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("memory_insert", {"new_string": "x"}),
        ("memory_replace", {"old_string": "kind", "new_string": "x"}),
        *[(f"memory_{name}", {}) for name in ("rethink", "delete", "split", "park", "undo", "archive", "create")],
        ("memory_rotate", {"keep_last": 0}),
    ],
)
def test_no_tool_changes_a_read_only_block(open_memory, tool, arguments):
    memory = open_memory({"persona": {"read_only": True, "value": "Be kind."}})
    before = memory.render()
    assert memory.call(tool, {"label": "persona", **arguments}).is_error
    assert memory.call("archival_memory_forget", {"id": memory.blocks["persona"].entries[0].id}).is_error
    assert memory.render() == before


def test_the_agents_search_finds_parked_text(open_memory):
    memory = open_memory({"human": {}, "working": {"kind": "working"}})
    memory.blocks["human"].insert("Ada is allergic to peanuts.")
    memory.blocks["human"].park()
    for tool in "archival_memory_search", "memory_recall":
        assert "from human) Ada is allergic" in memory.call(tool, {"query": "peanuts"}).text
    chat = memory.conversation("c1")
    chat.add({"role": "user", "content": "What can Ada not eat?"})
    assert "peanuts" in chat.request("openai")["messages"][-1]["content"]


def test_a_lowered_limit_moves_no_more_than_it_must_and_can_be_undone(open_memory):
    lines = ["Name: Ada", "Likes tea", "Has worked on the engine since 1842."]
    for line in lines:
        open_memory({"human": {}}).blocks["human"].insert(line)
    assert open_memory({"human": {"limit": 30}}).blocks["human"].value == "Name: Ada\nLikes tea"
    human = open_memory({"human": {}}).blocks["human"]
    human.undo()
    assert human.value.split("\n") == lines
