"""Anthropic's memory tool on blocks, called directly and through the SDK's own tool runner."""

import asyncio
import json
import re

import pytest

from memshelf import InputError

anthropic = pytest.importorskip("anthropic")

import httpx2  # noqa: E402
from anthropic.tools import ToolError  # noqa: E402

from memshelf.tools.anthropic_memory import MemoryTool, async_memory_tools, memory_tools  # noqa: E402

DEFINITIONS = {
    "embedder": "none",
    "blocks": {
        "rules/persona": {"read_only": True, "value": "You are patient."},
        "human": {"description": "Facts about the user.", "limit": 100},
        "team": {"shared": True},
        "task": {"kind": "state"},
        "/odd//label": {"value": "From Letta."},
    },
}


@pytest.fixture
def memory(open_memory):
    return open_memory(DEFINITIONS)


@pytest.fixture
def run(memory):
    tool = MemoryTool(memory)
    return lambda command, **arguments: tool.call({"command": command, **arguments})


def values(memory):
    return {label: block.value for label, block in memory.blocks.items()}


def test_a_files_life(run, memory):
    path = "/memories/notes.md"
    assert run("create", path=path, file_text="one\nthree\n").startswith(f"File created successfully at: {path}\n")
    assert run("insert", path=path, insert_line=1, insert_text="two\n").startswith(f"The file {path} has been edited.")
    assert "     2\t2\n" in run("str_replace", path=path, old_str="two", new_str="2")
    run("str_replace", path=path, old_str="three\n", new_str="3\nfour\n")
    run("str_replace", path=path, old_str="four\n", new_str="")
    assert memory.blocks["notes.md"].value == "one\n2\n3"
    header = f"Here's the content of {path} with line numbers:\n"
    assert run("view", path=path) == f"{header}     1\tone\n     2\t2\n     3\t3"
    assert run("view", path=path, view_range=[2, 2]) == f"{header}     2\t2"
    assert run("delete", path=path).startswith(f"Successfully deleted {path}")
    assert {passage.text for passage in memory.archive} == {"one", "2", "3"}
    memory.blocks.undo("notes.md")
    assert memory.blocks["notes.md"].value == "one\n2\n3"


def test_every_listed_path_can_be_viewed(run, memory):
    listing = run("view", path="/memories")
    assert "0\t/memories/human\t(limit 100; Facts about the user.)" in listing
    paths = [row.split("\t")[1] for row in listing.split("\n")[2:]]
    assert paths == [f"/memories/{label}" for label in memory.blocks]
    assert all("content of" in run("view", path=path) for path in paths)
    assert run("view", path="/memories/rules/").split("\n")[2:] == ["16\t/memories/rules/persona\t(read-only)"]


def test_a_full_file_archives_and_says_so(run, memory):
    lines = [f"Fact {number} about the garden" for number in range(10)]
    assert "to the archive" in run("create", path="/memories/human", file_text="\n".join(lines))
    human = memory.blocks["human"].value
    assert len(human) <= 100
    assert sorted([*human.split("\n"), *(hit.text for hit in memory.archive.search("garden"))]) == lines


def test_a_long_file_is_viewed_in_parts(memory):
    tool, path = MemoryTool(memory, limit=30_000), "/memories/long"
    tool.call({"command": "create", "path": path, "file_text": "\n".join(f"{n:0100}" for n in range(1, 251))})
    shown, rest = [], [1, -1]
    while rest:
        reply = tool.call({"command": "view", "path": path, "view_range": rest})
        shown.append(re.findall(r"\t(\d+)", reply))
        rest = [int(number) for number in re.findall(r"\d+", reply.partition("view again with view_range")[2])]
    assert len(shown) > 1 and [int(line) for page in shown for line in page] == list(range(1, 251))
    with pytest.raises(InputError, match="limit"):
        MemoryTool(memory, limit=0)


@pytest.mark.parametrize("text", ["", "Name: Ada\n  born 1815\nLikes tea"], ids=["empty", "full"])
@pytest.mark.parametrize("undone_by", ["human", "people/ada.md"])
def test_a_rename_keeps_everything_and_is_undone_by_either_name(run, memory, open_memory, text, undone_by):
    if text:
        memory.blocks["human"].insert(text, pinned=True)
    before, entries = values(memory), [(each.id, each.text) for each in memory.blocks["human"].entries]
    run("rename", old_path="/memories/human", new_path="/memories/people/ada.md")
    reopened = open_memory(DEFINITIONS)
    renamed = reopened.blocks["people/ada.md"]
    assert (renamed.limit, renamed.description) == (100, "Facts about the user.")
    assert [(each.id, each.text) for each in renamed.entries] == entries
    assert all(each.pinned for each in renamed.entries)
    assert "human" not in reopened.blocks
    memory.blocks.undo(undone_by)
    assert values(memory) == before
    assert len(memory.archive) == 0


def test_a_directory_is_renamed_or_deleted_whole_or_not_at_all(run, memory):
    for path in ("work/a", "work/deep/b", "workshop", "rules/a"):
        run("create", path=f"/memories/{path}", file_text=f"In {path}")
    run("rename", old_path="/memories/work", new_path="/memories/done/")
    assert values(memory).items() >= {"done/a": "In work/a", "done/deep/b": "In work/deep/b"}.items()
    run("delete", path="/memories/done")
    assert {passage.text for passage in memory.archive} == {"In work/a", "In work/deep/b"}
    assert [label for label in memory.blocks if label.startswith(("work", "done"))] == ["workshop"]
    memory.blocks.create("pins/a", value="Loose")
    memory.blocks.create("pins/b")
    memory.blocks["pins/b"].insert("Pinned", pinned=True)
    with pytest.raises(ToolError, match="pinned"):
        run("delete", path="/memories/pins")
    assert memory.blocks["pins/a"].value == "Loose"


PERSONA = "/memories/rules/persona"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"command": "create", "path": PERSONA, "file_text": "x"}, "read-only"),
        ({"command": "insert", "path": PERSONA, "insert_line": 0, "insert_text": "x"}, "read-only"),
        ({"command": "str_replace", "path": PERSONA, "old_str": "patient", "new_str": "x"}, "read-only"),
        ({"command": "delete", "path": PERSONA}, "read-only"),
        ({"command": "delete", "path": "/memories/rules"}, "read-only"),
        ({"command": "rename", "old_path": PERSONA, "new_path": "/memories/x"}, "read-only"),
        ({"command": "rename", "old_path": "/memories/human", "new_path": PERSONA}, "already exists"),
        ({"command": "rename", "old_path": "/memories/team", "new_path": "/memories/x"}, "its role"),
        ({"command": "rename", "old_path": "/memories/task", "new_path": "/memories/x"}, "task state"),
        ({"command": "rename", "old_path": "/memories/human", "new_path": "/memories/a\nb"}, "line break"),
        ({"command": "rename", "old_path": "/memories/human", "new_path": "/memories"}, "already exists"),
        ({"command": "delete", "path": "/memories/"}, "cannot be deleted"),
        ({"command": "create", "path": "/memories//odd//label", "file_text": "x"}, "already exists"),
        ({"command": "create", "path": "/memories/rules", "file_text": "x"}, "is a directory"),
        ({"command": "create", "path": "/memories/../out.txt", "file_text": "x"}, "not a plain path"),
        ({"command": "create", "path": "/memories_other/a", "file_text": "x"}, "must start with /memories"),
        ({"command": "create", "path": "/memories/" + "a" * 201, "file_text": "x"}, "most allowed is 200"),
        ({"command": "create", "path": "/memories/a"}, "file_text is required"),
        ({"command": "view", "path": "/memories/../store/memory.db"}, "does not exist"),
        ({"command": "view", "path": "/memories/human.md"}, "Did you mean '/memories/human'"),
        ({"command": "view", "path": PERSONA, "view_range": [5, 9]}, "within lines 1 to 1"),
        ({"command": "view", "path": PERSONA, "view_range": [1]}, "view_range"),
        ({"command": "view", "path": ["/memories"]}, "path"),
        ({"command": "insert", "path": "/memories/human", "insert_line": 7, "insert_text": "x"}, "no line 7"),
        ({"command": "str_replace", "path": "/memories/human", "old_str": "", "new_str": "x"}, "empty"),
        ({"command": "append"}, "Choose from: view, create"),
        ("view", "Choose from: view, create"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(memory, given, cause):
    before = values(memory), memory.blocks.history()
    with pytest.raises(ToolError, match=cause):
        MemoryTool(memory).call(given)
    assert (values(memory), memory.blocks.history()) == before


def test_the_sdks_typed_commands_work_too(memory):
    command = anthropic.types.beta.BetaMemoryTool20250818ViewCommand(command="view", path=PERSONA)
    assert MemoryTool(memory).view(command).endswith("You are patient.")


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_in_the_sdks_tool_runner(memory, is_async):
    create = {"command": "create", "path": "/memories/a.md", "file_text": "Locker 4711"}
    batches = [
        [("memory", create), ("memory", {"command": "delete", "path": PERSONA})],
        [("memory", {"command": "delete", "path": "/memories/a.md"})],
        [("archival_memory_search", {"query": "locker"})],
        [("memory_undo", {"label": "/memories/a.md"})],
        [],
    ]
    requests = []

    def answer(request):
        requests.append(json.loads(request.content))
        calls = enumerate(batches[len(requests) - 1])
        uses = [{"type": "tool_use", "id": f"t{len(requests)}{n}", "name": k, "input": v} for n, (k, v) in calls]
        content, stop = (uses, "tool_use") if uses else ([{"type": "text", "text": "Done"}], "end_turn")
        usage = {"input_tokens": 1, "output_tokens": 1}
        return httpx2.Response(200, json={"role": "assistant", "content": content, "stop_reason": stop, "usage": usage})

    transport = httpx2.MockTransport(answer)
    request = {"model": "scripted", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
    if is_async:
        client = anthropic.AsyncAnthropic(api_key="unused", http_client=httpx2.AsyncClient(transport=transport))
        asyncio.run(client.beta.messages.tool_runner(tools=async_memory_tools(memory), **request).until_done())
    else:
        client = anthropic.Anthropic(api_key="unused", http_client=httpx2.Client(transport=transport))
        client.beta.messages.tool_runner(tools=memory_tools(memory), **request).until_done()

    assert requests[0]["tools"][0] == {"type": "memory_20250818", "name": "memory"}
    results = [result for each in requests[1:] for result in each["messages"][-1]["content"]]
    assert [result.get("is_error", False) for result in results] == [False, True, False, False, False]
    assert "Locker 4711" in str(results[3]["content"])
    assert memory.blocks["a.md"].value == "Locker 4711"
