"""A request is always within the window and in a form that the provider takes."""

import json
import random
import re

import pytest

from memshelf import DoesNotFitError

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBORw0K" * 50_000}}


def words(number, seed=0):
    return " ".join(random.Random(seed).choices(["apple", "river", "stone", "会议", "7731", "cloud", "x9z"], k=number))


@pytest.mark.parametrize("pruning", ["fifo", "sliding_window", "summarize"])
def test_a_long_random_conversation_is_never_refused(open_chat, api, form, pruning):
    memory, chat = open_chat(pruning=pruning, rethinker=lambda prompt: words(900))
    dice = random.Random(form + pruning)
    sizes = [3, 3, 30, 30, 300, 3_000]

    def call():
        size = dice.choice(sizes)
        insert = "memory_insert", {"label": "notes", "new_string": words(min(size, 300), dice.random())}
        return dice.choice([insert, ("fetch", {"size": size}), ("conversation_search", {"query": "river"})])

    for _ in range(12):
        if dice.random() < 0.3:
            memory.blocks["notes"].insert(words(40, dice.random()))
        rounds = [[call() for _ in range(dice.choice([1, 2, 6]))] for _ in range(dice.choice([0, 0, 1, 4]))]
        text, reply = (words(dice.choice(sizes), dice.random()) for _ in range(2))
        api.turn(chat, form, text, *rounds, reply, functions={"fetch": words}, system="Be brief.")
    assert chat.inspect().shown < len(chat) == len(list(chat))


@pytest.mark.parametrize("window", [4_000, 32_000])
def test_blocks_at_their_budget_leave_room_to_talk(open_chat, api, form, window):
    memory, chat = open_chat({"notes": {"limit": 500_000}}, window)
    api.window = window
    memory.blocks["notes"].insert("\n".join(f"Fact {number}: {words(12, number)}" for number in range(window // 20)))
    assert memory.report().tokens > 0.75 * window
    for number in range(8):
        request = api.turn(chat, form, f"Question {number}. {words(200)}", system="Be brief.")
        assert f"Question {number}" in str(request)
    assert ("left out for lack of room" in str(request)) == (window == 4_000)


def test_an_entry_that_had_no_room_is_retrieved(open_chat, api):
    memory, chat = open_chat({"notes": {"limit": 500_000}})
    memory.blocks["notes"].insert("The spare key is under the blue pot.", importance="low")
    memory.blocks["notes"].insert("\n".join(f"Fact {number}: {words(12, number)}" for number in range(100)))
    system, question = api.turn(chat, "openai", "Where is the spare key?")["messages"]
    assert "blue pot" in memory.render()
    assert "blue pot" not in system["content"]
    assert "blue pot" in question["content"]


def test_tools_give_way_to_text_that_cannot_move(open_chat, api, form):
    persona = "word " * 3_100
    _, chat = open_chat({"persona": {"value": persona, "limit": 20_000, "read_only": True}, "notes": {}})
    for _ in range(5):
        request = api.turn(chat, form, words(500))
    assert persona in str(request)
    assert "tools" not in request


def test_a_system_prompt_that_leaves_no_room_is_an_error_that_changes_nothing(open_chat, api):
    _, chat = open_chat()
    chat.add({"role": "user", "content": "Hello"})
    before = chat.request("openai", system="Be brief.")
    with pytest.raises(DoesNotFitError, match="the system prompt takes 4,0"):
        chat.request("openai", system="word " * 4_000)
    assert chat.request() == before


def test_the_hosts_tools_are_counted(open_chat, api):
    _, chat = open_chat()
    tool = {"name": "fetch", "description": "word " * 1_200, "input_schema": {"type": "object"}}
    for number in range(8):
        request = api.turn(chat, "anthropic", words(150, number), tools=[tool])
    assert request["tools"][-1] == tool


def test_one_endless_turn_keeps_its_task_and_its_latest_steps(open_chat, api, form):
    _, chat = open_chat()
    steps = [[("fetch", {"page": number})] for number in range(40)]
    functions = {"fetch": lambda page: f"Page {page}. {words(80)}"}
    request = str(api.turn(chat, form, "Read all the pages.", *steps, "Done.", functions=functions))
    assert "Read all the pages." in request
    assert "Page 39." in request
    assert "Page 0." not in request.partition("</memory_knowledge>")[2]


def test_the_reply_that_a_message_refers_to_outlives_its_long_turn(open_chat, api, form):
    _, chat = open_chat()
    steps = [[("fetch", {"number": 100, "seed": seed})] for seed in range(5)]
    api.turn(chat, form, "Write a report.", *steps, words(380, "report"), functions={"fetch": words})
    request = str(api.turn(chat, form, f"Shorten that. {words(300)}"))
    assert chat.inspect().shown < len(chat)
    assert "Write a report." in request
    assert words(380, "report") in request


def test_an_oversized_result_leaves_a_handle_to_the_whole(open_chat, api, form):
    memory, chat = open_chat()
    whole = f"Start. {words(5_000)} The spare key is under the blue pot. {words(5_000)} End."
    request = api.turn(chat, form, "Fetch it.", [("fetch", {})], "Done.", functions={"fetch": lambda: whole})
    text = json.dumps(request)
    assert "Start." in text and "End." in text and "blue pot" not in text
    assert memory.archive.get(re.search(r'memory_view\(label=\\"(\w+)', text)[1]).text == whole
    assert "blue pot" in memory.call("conversation_search", {"query": "spare key"}).text


def test_oversized_arguments_stay_valid_json(open_chat, api):
    _, chat = open_chat()
    request = api.turn(chat, "openai", "Save it.", [("save", {"text": words(9_000)})], "Done.")
    [call] = request["messages"][-2]["tool_calls"]
    assert "cut from" in json.loads(call["function"]["arguments"])["excerpt"]


def test_many_results_at_once_are_cut_harder_but_later_messages_are_not(open_chat, api, form):
    _, chat = open_chat()
    calls = [("fetch", {"number": 300, "seed": seed}) for seed in range(12)]
    api.turn(chat, form, "Fetch them.", calls, "Done.", functions={"fetch": words})
    assert words(150) in str(api.turn(chat, form, words(150)))


def test_full_blocks_give_way_to_a_crowd_of_calls_until_nothing_can(open_chat, api, form):
    memory, chat = open_chat({"notes": {"limit": 500_000}})
    memory.blocks["notes"].insert("\n".join(f"Fact {number}: {words(12, number)}" for number in range(200)))
    calls = [("fetch", {"number": 100, "seed": seed}) for seed in range(60)]
    api.turn(chat, form, "Fetch them.", calls[:12], "Done.", functions={"fetch": words})
    with pytest.raises(DoesNotFitError, match="Add a user message"):
        api.turn(chat, form, "Fetch more.", calls, "Done.", functions={"fetch": words})
    api.turn(chat, form, "Never mind.")


def test_an_image_counts_as_an_image_and_goes_only_if_it_cannot_fit(open_chat, api):
    _, chat = open_chat()
    question = {"type": "text", "text": "What is this?"}
    assert api.turn(chat, "openai", [question, IMAGE])["messages"][-1]["content"] == [question, IMAGE]
    last = str(api.turn(chat, "openai", [question, IMAGE, IMAGE])["messages"][-1])
    assert "What is this?" in last
    assert "no room" in last


def test_the_hosts_counter_is_used(open_memory):
    definitions = {"context_window": 9_000, "embedder": "none", "blocks": {"notes": {}}}
    chat = open_memory(definitions, token_counter=len).conversation("c1")
    chat.add_many({"role": "user", "content": words(100, seed)} for seed in range(30))
    request = chat.request("openai")
    assert len(json.dumps(request["tools"])) + sum(len(each["content"]) for each in request["messages"]) < 8_500
