"""The prefix holds between prunings, in any process, and the model still sees every change."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from sqlalchemy import event

FILLER = "and so on " * 40


def extends(request, earlier):
    key = "input" if "input" in request else "messages"
    return json.dumps(request | {key: request[key][: len(earlier[key])]}) == json.dumps(earlier)


def test_the_prefix_changes_only_at_a_pruning_and_those_are_rare(open_chat, api, form, clock):
    _, chat = open_chat(window=12_000, knowledge=200)
    api.window = 12_000
    for number in range(50):
        clock.advance(hours=5)
        calls = [[("memory_insert", {"label": "notes", "new_string": f"Fact {number}"})]] * (number % 3 == 0)
        api.turn(chat, form, f"Message {number} {FILLER}", *calls, f"Reply {number} {FILLER}", system="Be brief.")
    breaks = sum(not extends(later, earlier) for earlier, later in pairwise(api.requests))
    assert 0 < breaks == len([each for each in chat.inspect().prunings if "due" not in each.reason]) <= 5


def test_another_process_builds_the_same_request_from_the_id(open_chat, api, place):
    memory, chat = open_chat()
    tool = {"name": "fetch", "input_schema": {"type": "object"}}
    for number in range(15):
        memory.blocks["notes"].insert(f"Fact {number}")
        api.turn(chat, "anthropic", f"Message {number} {FILLER}", system="Be brief.", tools=[tool])
    chat.add({"role": "user", "content": "What was message 1?"})
    request = chat.request()
    code = (
        "import json, sys, memshelf; print(json.dumps(memshelf.Memory(None, sys.argv[1]).conversation('c1').request()))"
    )
    output = subprocess.run([sys.executable, "-c", code, str(place["store"])], capture_output=True, check=True).stdout
    assert output.decode().strip() == json.dumps(request)


def test_a_copied_store_goes_its_own_way(open_chat, open_memory, api, place, tmp_path):
    if "://" in str(place["store"]):
        pytest.skip("Only a folder can be copied.")
    _, chat = open_chat()
    api.turn(chat, "openai", "Hello")
    copy = open_memory(
        {"context_window": 4_000, "conversation": {}, "embedder": "none", "notes": {}},
        store=shutil.copytree(place["store"], tmp_path / "copy"),
    )
    api.turn(chat, "openai", "To the first")
    assert "To the first" not in str(api.turn(copy.conversation("c1"), "openai", "To the copy"))


def test_changing_a_request_does_not_change_the_next(open_chat, api):
    _, chat = open_chat()
    chat.add({"role": "user", "content": "Hello"})
    first = chat.request("openai")
    before = json.dumps(first)
    first["messages"][-1]["content"], first["tools"][0]["type"] = "Changed", "changed"
    assert json.dumps(chat.request("openai")) == before


def test_the_model_sees_what_another_process_did_to_the_blocks(open_chat, api, form):
    memory, chat = open_chat({"notes": {}, "old": {}, "parked": {"parked": True, "value": "Hidden at first"}})
    other, _ = open_chat({"notes": {}, "old": {}, "parked": {"parked": True, "value": "Hidden at first"}})
    memory.blocks["notes"].insert(f"Editor: vim\nShell: zsh {FILLER}")
    first = api.turn(chat, form, "Hello")
    other.blocks["notes"].replace("vim", "nano")
    other.blocks["old"].delete()
    other.blocks["parked"].open()
    other.blocks.create("new", value="Brand new")
    second = api.turn(chat, form, "Hello again")
    assert extends(second, first)
    news = second.get("messages", second.get("input"))[-1]["content"]
    for change in "removed: Editor: vim", "line 1: Editor: nano", 'deleted label="old"', "Hidden at first", "Brand new":
        assert change in news
    assert "zsh" not in news
    assert str(api.turn(chat, form, "And again")).count("Brand new") == 1


def test_a_change_after_a_request_is_added_behind_it(open_chat, api):
    memory, chat = open_chat()
    chat.add({"role": "user", "content": "Hello"})
    first = chat.request("anthropic")
    memory.blocks["notes"].insert("Name: Ada")
    second = chat.request()
    assert extends(second, first)
    assert "Name: Ada" in second["messages"][-1]["content"]
    chat.add(api.reply("anthropic", first, "Hello."))  # the older request is the one that was answered
    api.turn(chat, "anthropic", "Go on.")


def test_thinking_is_replayed_until_the_prefix_changes(open_chat, api):
    _, chat = open_chat()
    api.turn(chat, "anthropic", "One", system="First")
    assert "signature" in str(api.turn(chat, "anthropic", "Two")["messages"])
    assert "signature" not in str(api.turn(chat, "anthropic", "Three", system="Second")["messages"])
    assert str(api.turn(chat, "anthropic", "Four")["messages"]).count("signature") == 1
    assert str(list(chat)).count("signature") == 4


def test_writers_at_once_lose_nothing_and_agree_on_the_request(open_chat, api):
    chats = [open_chat()[1] for _ in range(3)]

    def talk(writer):
        for number in range(12):
            chats[writer].add({"role": "user", "content": f"Writer {writer}, message {number} {FILLER}"})
            api.check("openai", chats[writer].request("openai"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(talk, range(3)))
    assert len({message["content"] for message in chats[0]}) == 36
    assert chats[0].request() == chats[1].request() == chats[2].request()


def test_a_long_log_is_not_read(open_chat):
    memory, chat = open_chat(knowledge=0)
    chat.add_many({"role": "user", "content": "ok"} for _ in range(6_000))
    reads = []

    def note(connection, cursor, statement, *_):
        reads.extend([statement] * ("FROM messages" in statement))

    with memory.core.store.read() as connection:
        event.listen(connection.engine, "before_cursor_execute", note)
    chat.request("openai")
    assert len(reads) <= 4  # two of a page each, and two of the first message
