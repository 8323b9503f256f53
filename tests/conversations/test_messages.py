"""What `add` takes and refuses, and how messages pass from one provider's form to another."""

import json

import pytest

from memshelf import InputError

CALL = {"id": "a", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}


def test_a_conversation_can_change_provider_at_any_turn(open_chat, api):
    _, chat = open_chat(window=32_000)
    api.window = 32_000
    for number, form in enumerate(["openai", "anthropic", "openai-responses"] * 2 + ["openai", "anthropic"]):
        calls = [("fetch", {"page": f"{number}a"}), ("fetch", {"page": f"{number}b"})]
        text = str(api.turn(chat, form, "Go on.", calls, "Done.", functions={"fetch": lambda page: f"Page {page}"}))
        assert all(f"Page {earlier}{half}" in text for earlier in range(number + 1) for half in "ab")
        assert ("signature" in text, "opaque" in text) == (form == "anthropic", form == "openai-responses")


def test_unknown_parts_and_fields_pass_through(open_chat, form):
    _, chat = open_chat()
    strange = {"type": "hologram", "depth": [1, None], "content": "<memory_x>"}
    chat.add({"role": "user", "content": [{"type": "text", "text": "Look."}, strange]})
    request = chat.request(form)
    assert request.get("messages", request.get("input"))[-1]["content"][1] == strange
    reply = {"role": "assistant", "tool_calls": [CALL | {"extra_content": {"thought_signature": "s"}}], "extra": 1}
    chat.add([reply, {"role": "tool", "tool_call_id": "a", "content": "A \0 byte"}])
    assert chat.request("openai")["messages"][-2] == reply


def test_results_come_in_the_replys_form_and_a_failure_is_a_result(open_chat, api):
    memory, chat = open_chat()
    chat.add({"role": "user", "content": "Hello"})
    calls = [("memory_insert", {"label": "notes", "new_string": "Ada"}), ("memory_delete", {"label": "notes"})]
    reply = api.reply("anthropic", chat.request("anthropic"), [*calls, ("divide", {"by": 0}), ("divide", {"by": 2})])
    [message] = chat.run_tools(reply, {"divide": lambda by: {"half": 1 / by}})
    assert [part.get("is_error", False) for part in message["content"]] == [False, True, True, False]
    assert [part["content"] for part in message["content"][2:]] == [
        "Error: ZeroDivisionError: division by zero",
        '{"half": 0.5}',
    ]
    assert memory.blocks["notes"].value == "Ada"  # memory_delete was not on offer


def test_a_result_past_the_limit_becomes_an_error_for_the_model(open_chat, api):
    _, chat = open_chat()
    request = api.turn(chat, "openai", "Hello", [("dump", {})], "Sorry.", functions={"dump": lambda: "x" * 1_000_001})
    assert "Send less" in request["messages"][-1]["content"]


def test_calls_that_a_crash_left_open_are_closed_by_the_next_message(open_chat, api, form):
    _, chat = open_chat()
    chat.add({"role": "user", "content": "Hello"})
    chat.add(api.reply(form, chat.request(form), [("fetch", {}), ("fetch", {})]))
    with pytest.raises(InputError, match="call_0, call_1 have no results"):
        chat.request()
    assert str(api.turn(chat, form, "Are you there?")).count("interrupted") == 2


def test_a_greeting_and_a_system_message_suit_every_provider(open_chat, api, form):
    _, chat = open_chat()
    chat.add([{"role": "assistant", "content": "Welcome."}, {"role": "system", "content": "The user is on a phone."}])
    text = str(api.turn(chat, form, "Hello"))
    assert "Welcome." in text and "on a phone" in text


def test_a_reply_that_says_nothing_is_left_out(open_chat, api, form):
    _, chat = open_chat()
    chat.add([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": None}])
    chat.add([{"role": "user", "content": "Well?"}, {"type": "reasoning", "id": "rs_0", "summary": []}])
    request = str(api.turn(chat, form, "Anyone?"))
    assert "'assistant'" not in request and "rs_0" not in request


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ("Hello", "such as"),
        (None, "such as"),
        ({"content": "Hello"}, "lacks 'role'"),
        ({"type": "human", "content": "Hello"}, "lacks 'role'"),
        ({"type": "text", "text": "A part, not a message"}, "lacks 'role'"),
        ({"role": "user", "content": "Hello", "extra": json.loads("[" * 400 + "]" * 400)}, "too deeply"),
        ({"role": "usr", "content": "Hello"}, "Did you mean 'user'"),
        ({"role": "user", "content": " "}, "empty"),
        ({"role": "user", "content": 7}, "must be text"),
        ({"role": "user", "content": ["Hello"]}, "such as"),
        ({"role": "user", "content": b"Hello"}, "bytes"),
        ({"role": "user", "content": "\ud800"}, "not text"),
        ({"role": "user", "content": "x" * 1_000_001}, "1,000,000"),
        ({"role": "system", "content": "x" * 1_000_001}, "1,000,000"),
        ({"role": "developer", "content": [{"type": "text", "text": "x" * 600_000}] * 2}, "1,000,000"),
        ({"role": "assistant", "content": "ok " * 400_000}, "1,000,000"),
        ({"role": "user", "content": "Hello", "at": "soon"}, "not a time"),
        ({"role": "tool", "content": "Done"}, "lacks 'tool_call_id'"),
        ({"role": "tool", "tool_call_id": "z", "content": "Done"}, "No tool call with the id 'z'"),
        ({"role": "assistant", "tool_calls": [CALL, CALL]}, "Two tool calls"),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "replace").decode(),
)
def test_a_bad_message_is_explained_and_nothing_is_stored(open_chat, message, error):
    memory, chat = open_chat()
    with pytest.raises(InputError, match=error):
        chat.add_many([{"role": "user", "content": "A good one."}, message])
    assert (memory.conversations(), len(memory.archive)) == ([], 0)


def test_a_bad_request_is_explained(open_chat):
    _, chat = open_chat()
    with pytest.raises(InputError, match="no messages"):
        chat.request("openai")
    chat.add({"role": "user", "content": "Hello"})
    with pytest.raises(InputError, match="Did you mean 'anthropic'"):
        chat.request("antropic")
    with pytest.raises(InputError, match="no tool or group"):
        chat.request("openai", groups="edt")


def test_a_call_id_that_is_used_again_is_made_unique_for_anthropic(open_memory):
    chat = open_memory(embedder="none").conversation("c1")
    call = {"id": "call_0", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    for _ in range(2):
        chat.add([{"role": "user", "content": "Look."}, reply := {"role": "assistant", "tool_calls": [call]}])
        chat.add(chat.run_tools(reply, {"look": lambda: "A wall."}))
    messages = chat.request("anthropic")["messages"]
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    ids = [part.get("id") or part["tool_use_id"] for part in parts if part["type"] != "text"]
    assert ids[0] == ids[1] != ids[2] == ids[3]


def test_an_async_function_is_refused(open_memory):
    async def look():
        return "A wall."

    with pytest.raises(InputError, match="look is async"):
        open_memory().conversation("c1").run_tools({"role": "assistant", "content": "Hm."}, {"look": look})
