import asyncio
import json

import pytest
from jsonschema import Draft202012Validator

from memshelf.base.tokens import count_tokens

PROVIDERS = ["openai", "openai-responses", "anthropic", "gemini"]


def names(memory, groups=None):
    return [tool["name"] for tool in memory.tools("anthropic", groups)]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("strict", [False, True])
def test_the_default_tools_stay_under_1500_tokens_and_never_change(open_memory, provider, strict):
    memory = open_memory()
    before = json.dumps(memory.tools(provider, strict=strict))
    assert count_tokens(before) < 1500
    memory.blocks.create("more")
    memory.blocks["notes"].park()
    assert json.dumps(memory.tools(provider, strict=strict)) == before


def test_each_provider_gets_its_own_form(open_memory):
    memory = open_memory()
    about = {"name": "memory_open", "description": "Bring a parked block's text back into view."}
    schema = {"type": "object", "properties": {"label": {"type": "string"}}, "required": ["label"]}
    assert [memory.tools(provider, "memory_open")[0] for provider in PROVIDERS] == [
        {"type": "function", "function": about | {"parameters": schema}},
        about | {"type": "function", "strict": False, "parameters": schema},
        about | {"input_schema": schema},
        about | {"parameters_json_schema": schema},
    ]


def test_strict_schemas_are_closed_and_take_null_for_an_optional(open_memory):
    memory = open_memory()
    for tool in memory.tools("openai-responses", "all", strict=True):
        schema = tool["parameters"]
        Draft202012Validator.check_schema(schema)
        assert (tool["strict"], schema["additionalProperties"], schema["required"]) == (
            True,
            False,
            [*schema["properties"]],
        )
    [search] = memory.tools("openai-responses", "archival_memory_search", strict=True)
    arguments = dict.fromkeys(search["parameters"]["properties"]) | {"query": "x"}
    Draft202012Validator(search["parameters"]).validate(arguments)
    assert not memory.call("archival_memory_search", arguments).is_error


def test_only_useful_tools_are_offered_and_a_toolbox_runs_no_others(open_memory):
    fixed = open_memory({"persona": {"read_only": True}}, agent="fixed")
    assert "memory_insert" not in names(fixed)
    assert "memory_insert" in names(fixed, ["edit", "manage"])
    assert {"memory_recall", "state_update"}.isdisjoint(names(fixed, "all"))
    assert "memory_recall" in names(open_memory({"w": {"kind": "working"}}, agent="worker"))
    assert open_memory().toolbox("edit, archive").call("memory_delete", {"label": "notes"}).is_error


def test_loose_arguments_are_understood(open_memory):
    memory = open_memory()
    for tags in "a,b", '["a", "b"]', ["a", "b"]:
        assert not memory.call("archival_insert", {"content": "The sky is blue.", "tags": tags}).is_error
    assert [passage.tags for passage in memory.archive] == [["a", "b"]]
    assert "sky" in memory.call("archival_search", '{"query": "sky", "top_k": "3", "tags": null}').text
    memory.call("memory_insert", {"label": "Notes", "new_str": 42, "request_heartbeat": True})
    asyncio.run(memory.acall("memory_replace", '{"label": "notes", "old_str": "2", "new_str": "3\n5"}'))
    assert memory.blocks["notes"].value == "43\n5"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("memory_insert", '{"label": "notes", ', "not valid JSON"),
        ("memory_insert", "[1]", "one JSON object"),
        ("memory_insrt", {}, "Did you mean 'memory_insert'"),
        ("memory_insert", {"label": "note", "new_string": "x"}, "Did you mean 'notes'"),
        ("memory_insert", {"label": "notes", "new_strng": "x"}, "Did you mean 'new_string'"),
        ("memory_insert", {"label": "notes", "new_string": "x", "insert_line": "top"}, "insert_line"),
        ("memory_insert", {"label": "notes", "new_string": "a\0b"}, "not text"),
        ("memory_rotate", {"label": "notes"}, "older_than"),
        ("archival_search", {"query": "x", "start_datetime": "soon"}, "2024-05-31"),
        ("archival_memory_forget", {"id": "nothing"}, "nothing"),
    ],
)
def test_a_mistake_is_a_readable_error(open_memory, name, arguments, message):
    result = open_memory().call(name, arguments)
    assert result.is_error
    assert result.text.startswith("Error: ")
    assert message in result.text


def test_a_long_hit_shows_the_part_that_was_asked_for(open_memory):
    memory = open_memory()
    id = memory.archive.insert("Nothing of note happened today. " * 2000 + "The spare key is under the blue pot.")
    reply = memory.call("archival_search", {"query": "where is the spare key"}).text
    assert "under the blue pot" in reply
    assert len(reply) < 17_000
    assert "call again with offset 16000" in memory.call("memory_view", {"label": id}).text
