"""Moving in from Letta's agent files and from Letta Code's folders."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memshelf import InputError, Memory
from memshelf.blocks.definitions.loading import load_definitions
from memshelf.transfer import import_memory
from memshelf.transfer.letta.definitions import as_yaml


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def block(label, value, **more):
    return {"id": label, "label": label, "value": value, "limit": 2_000, "description": None} | more


def agent_file(*blocks, window=8_000, **more):
    agent = {"name": "Sam", "block_ids": [each["id"] for each in blocks], "llm_config": {"context_window": window}}
    return {"agents": [agent | more], "blocks": list(blocks)}


def move(data, encoding="utf-8", **options):
    Path("agent.af").write_text(json.dumps(data), encoding)
    return str(import_memory("agent.af", **options))


def opened(config="blocks.yaml", agent="default"):
    return Memory(config, agent=agent, embedder="none")


def lines(label, count):
    return [f"{label} fact number {number:03}." for number in range(count)]


BLOCKS = [block("persona", "I am Sam."), block("human", "\nName: Zoë\n", description="The user.", limit=300)]
SHAPES = {
    "current": agent_file(*BLOCKS),
    "encoded twice": json.dumps(agent_file(*BLOCKS)),
    "legacy": {"name": "Sam", "core_memory": BLOCKS, "llm_config": {"context_window": 8_000}, "messages": None},
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("data", SHAPES.values(), ids=SHAPES)
def test_every_shape_gives_the_same_agent(data, encoding):
    move(data, encoding)
    with opened() as memory:
        human = memory.blocks["human"]
        assert (human.value, human.description, human.limit) == ("\nName: Zoë", "The user.", 300)
        assert (memory.blocks["persona"].value, memory.report().budget) == ("I am Sam.", 6_400)
    written = Path("blocks.yaml").read_text("utf-8")
    assert "I am Sam." in written and "Zoë" not in written


@pytest.mark.parametrize("label", ["human", "persona"])
def test_a_block_over_its_limit_keeps_the_limit_and_archives_the_rest(label):
    facts = [*lines(label, 20), "One line that is longer than the whole block. " * 3 + "End."]
    assert "over its limit of 100" in move(agent_file(block(label, "\n".join(facts), limit=100)))
    with opened() as memory:
        value = memory.blocks[label].value
        assert len(value) <= memory.blocks[label].limit == 100
        assert set(facts) <= {*value.split("\n"), *(passage.text for passage in memory.archive)}


def test_a_read_only_block_over_its_limit_stays_whole():
    rules = "\n".join(lines("rule", 20))
    assert "limit was raised" in move(agent_file(block("rules", rules, limit=100, read_only=True)))
    with opened() as memory:
        assert (memory.blocks["rules"].value, memory.blocks["rules"].read_only) == (rules, True)


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("window", [1_000, 30])
def test_blocks_over_the_budget_are_parked_whole(read_only, window):
    values = {label: "\n".join(lines(label, 60)) for label in ("persona", "a", "b", "c")}
    report = move(agent_file(*(block(*each, read_only=read_only) for each in values.items()), window=window))
    with opened() as memory:
        assert {label: each.value for label, each in memory.blocks.items()} == values
        assert memory.report().tokens <= memory.report().budget
        assert memory.blocks["persona"].parked == ("context_window is raised" in report) == (window == 30)


def test_several_agents_share_what_they_shared_and_keep_the_rest_apart():
    data = agent_file(block("team", "Ship on Friday."), block("human", "Ada"))
    data["blocks"] += [block("human", "Bob", id="other"), block("loose", "Nobody's.")]
    data["agents"].append({"name": "../night shift", "block_ids": ["team", "other"]})
    assert "no agent has them: the blocks loose" in move(data)
    with opened() as first, opened("blocks._night_shift.yaml", "../night shift") as second:
        first.blocks["team"].insert("Or Monday.")
        assert second.blocks["team"].value == "Ship on Friday.\nOr Monday."
        assert (first.blocks["human"].value, second.blocks["human"].value) == ("Ada", "Bob")


def test_odd_labels_stay_labels():
    labels = ["/a//b", "../up", "null", "<<", "1", "blocks", "Log", "log", "", "two\nlines"]
    move(agent_file(*(block(label, f"Text {number}") for number, label in enumerate(labels))))
    with opened() as memory:
        assert list(memory.blocks) == [
            "/a//b",
            "../up",
            "null",
            "<<_2",
            "1",
            "blocks",
            "Log",
            "log_2",
            "block",
            "two lines",
        ]
        assert [each.value for each in memory.blocks.values()] == [f"Text {number}" for number in range(10)]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(" \t\n\r#:-|'\"~\x1b\x85\u2028\ufeffaé😀", min_size=1) | st.sampled_from(["null", "~", "no", "12:30"]))
def test_any_text_comes_back_from_the_yaml(text):
    Path("blocks.yaml").write_bytes(as_yaml({"blocks": {"a": {"value": text}}}))
    assert load_definitions("blocks.yaml").blocks["a"].value == text.rstrip("\n")


def test_messages_become_a_conversation_that_can_go_on():
    def message(role, text, call=None, **more):
        calls = call and [{"id": call[0], "function": {"name": call[0], "arguments": json.dumps(call[1])}}]
        content = [{"type": "text", "text": text if isinstance(text, str) else json.dumps(text)}]
        return {"role": role, "content": content, "tool_calls": calls, "created_at": "2025-04-01T03:47:27"} | more

    messages = [
        message("system", "You are Letta."),
        message("user", {"type": "user_message", "message": "My cat is Biscuit.", "time": "x"}),
        message("assistant", "Looking it up.", ("web_search", {"q": "cats"})),
        message("system", "You are Letta, rebuilt."),
        message("tool", "Cats purr.", tool_call_id="web_search"),
        message("user", {"type": "heartbeat", "time": "x"}),
        message("assistant", "I should be warm.", ("send_message", {"message": "A fine name!"})),
        message("tool", "OK", tool_call_id="send_message"),
        message("assistant", "", ("unanswered", {})),
    ]
    data = agent_file(messages=messages, secrets={"KEY": "hunter2"})
    report = move(data | {"tools": [{"source_code": "open('ran', 'w')"}]})
    for kind in ("system messages (2)", "private thoughts (1)", "no result (1)", "secrets (1)", "tools (1)"):
        assert kind in report
    assert "hunter2" not in Path("blocks.yaml").read_text() and not Path("ran").exists()
    with opened() as memory:
        assert memory.archive.search("Biscuit")[0].at == datetime(2025, 4, 1, 3, 47, 27, tzinfo=UTC)
        sent = memory.conversation("letta").request("openai")["messages"]
        assert [(each["role"], each["content"]) for each in sent[1:]] == [
            ("user", "My cat is Biscuit."),
            ("assistant", "Looking it up."),
            ("tool", "Cats purr."),
            ("assistant", "A fine name!"),
        ]


def test_an_import_overwrites_neither_the_definitions_nor_an_agent():
    Path("blocks.yaml").write_text("mine: Keep.")
    with pytest.raises(InputError, match=r"blocks\.yaml exists"):
        move(SHAPES["current"])
    assert not Path(".memshelf").exists()
    opened().close()
    with pytest.raises(InputError, match="already has the agent 'default'"):
        move(SHAPES["current"], config="sam.yaml")
    assert not Path("sam.yaml").exists()
    move(SHAPES["current"], config="sam.yaml", agent="sam")
    assert (list(opened().blocks), list(opened("sam.yaml", "sam").blocks)) == (["mine"], ["persona", "human"])


def test_an_import_that_was_cut_off_after_writing_the_definitions_can_be_run_again():
    move(SHAPES["current"], store="elsewhere")
    opened().close()
    move(SHAPES["current"])
    assert "Zoë" in opened().render()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "neither an export nor"),
        ('{"agents": [', "not JSON"),
        ({"agents": []}, "0 agents"),
        (agent_file(block("a", 5)), r"At blocks\.0\.value"),
        (agent_file(block("a", "x", limit=-1)), r"At blocks\.0\.limit"),
        (agent_file(block("a", "x\0")), "The block a holds"),
        (agent_file(messages=[{"role": "usr", "content": "Hi"}]), r"messages\.0\.role"),
        (agent_file(block_ids=["gone"]), "'gone'"),
        (agent_file(messages=[{"role": "user", "content": "\ud800"}]), "messages"),
    ],
)
def test_a_bad_agent_file_changes_nothing(data, message):
    with pytest.raises(InputError, match=f"agent.af: .*{message}"):
        move(data)
    assert [path.name for path in Path().iterdir()] == ["agent.af"]


@pytest.mark.parametrize("core", ["", "system/"])
def test_a_letta_code_folder_in_either_layout(core):
    contents = {
        f"{core}human.md": "---\r\nname: Human\r\ndescription: The user.\r\nlimit: 2,000\r\n---\r\n\r\nName: Ada\r\n",
        f"{core}rules.md": "---\nread_only: true\n---\nNever push to main.\n",
        f"{core}torn.md": "---\ndescription: a: b\nlimit:\xa050\n---\nNot YAML.",
        "MEMORY.md": "- [Build](reference/build.md)",
        "reference/build.md": "---\ndescription: Building.\n---\n# Build\nIt uses Make.",
        "skills/run.py": "raise SystemExit",
        ".git/HEAD.md": "Not memory.",
    }
    for name, content in contents.items():
        Path("memory", name).parent.mkdir(parents=True, exist_ok=True)
        Path("memory", name).write_bytes(content.encode())
    assert "skills/run.py" in str(import_memory("memory"))
    with opened() as memory:
        found = [
            (each.label, each.value, each.description, each.limit, each.read_only) for each in memory.blocks.values()
        ]
        assert found == [
            ("human", "Name: Ada", "The user.", 2_000, False),
            ("rules", "Never push to main.", "", 20_000, True),
            ("torn", "Not YAML.", "a: b", 50, False),
        ]
        assert [passage.metadata["source"] for passage in memory.archive] == ["MEMORY.md", "reference/build.md"]
        assert memory.archive.search("Make")[0].text == "# Build\nIt uses Make."
