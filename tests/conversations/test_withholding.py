"""Text that is forgotten or expires leaves the next request, wherever that had copied it."""

import json

import pytest
from sqlalchemy import event, select, update

from memshelf.base.store import schema

CODE = "771144"
LINE = f"One-time code {CODE}"


@pytest.fixture
def roomy(open_chat, api):
    """Opens a chat in a window that these tests never fill."""
    api.window = 32_000
    return lambda *blocks, **settings: open_chat(*blocks, window=32_000, **settings)


def insert(text, **arguments):
    return "memory_insert", {"label": "notes", "new_string": text, **arguments}


def id_of(memory, words):
    return next(passage.id for passage in memory.archive if words in passage.text)


def test_an_expired_entry_leaves_the_blocks_and_is_not_named_as_removed(roomy, api, form, clock):
    memory, chat = roomy()
    memory.blocks["notes"].insert("Name: Ada\n" + "A long line that stays. " * 10)
    memory.blocks["notes"].insert(LINE, ttl="5m")
    assert CODE in str(api.turn(chat, form, "Hello"))
    clock.advance(days=30)
    request = str(api.turn(chat, form, "Tell me a story"))
    assert CODE not in request and "Name: Ada" in request
    assert "expired" in chat.inspect().prunings[0].reason


def test_an_entry_that_came_and_was_evicted_in_updates_leaves_when_it_expires(roomy, api, clock):
    memory, chat = roomy(knowledge=0)
    first = api.turn(chat, "openai", "Hello")
    memory.blocks["notes"].insert(LINE, ttl="5m")
    api.turn(chat, "openai", "Go on")
    memory.blocks["notes"].archive(LINE)
    request = api.turn(chat, "openai", "And on")
    assert CODE in str(request) and request["messages"][0] == first["messages"][0]
    clock.advance(minutes=6)
    assert CODE not in str(api.turn(chat, "openai", "And on again"))


def test_retrieved_knowledge_leaves_when_it_is_forgotten_and_returns_when_it_is_restored(roomy):
    memory, chat = roomy()
    passage = memory.archive.insert(LINE)
    chat.add({"role": "user", "content": "What is the one-time code?"})
    assert CODE in str(chat.request("openai"))
    memory.archive.forget(passage)
    assert CODE not in str(chat.request())
    memory.archive.restore(passage)
    assert CODE in str(chat.request())


@pytest.mark.parametrize("shown_by", ["a block", "knowledge", "a search"])
def test_a_forgotten_heading_leaves_the_texts_that_were_shown_under_it(roomy, api, shown_by):
    memory, chat = roomy(**{} if shown_by == "knowledge" else {"knowledge": 0})
    notes = memory.blocks["notes"]
    notes.insert(f"## Locker {CODE}\nThe spare key is in the blue bag")
    heading, line = notes.entries
    memory.entries.move(line.id, None)
    if shown_by == "a block":
        memory.entries.move(line.id, "notes")
    calls = [[("archival_memory_search", {"query": "spare key"})]] if shown_by == "a search" else []
    assert CODE in str(api.turn(chat, "openai", "Where is the spare key?", *calls, "In the bag."))
    memory.archive.forget(heading.id)
    assert CODE not in str(api.turn(chat, "openai", "Thanks"))


def test_tools_lose_the_lines_that_wrote_or_showed_an_entry_and_keep_the_rest(roomy, api, form, clock):
    _, chat = roomy()
    calls = [insert("Likes green tea"), insert(LINE, ttl="5m")], [("memory_view", {"label": "notes"})]
    api.turn(chat, form, "Note these down", *calls, "Done.")
    clock.advance(minutes=6)
    request = str(api.turn(chat, form, "Tell me a story"))
    assert CODE not in request
    assert request.count("Likes green tea") == 3  # the block, the call and the view
    assert str(list(chat)).count(CODE) == 2


@pytest.mark.parametrize(
    "text", [LINE, f"验证码是{CODE}", f'Code "{CODE}" <memory_x>\n  é', f"{LINE} " + "and so on " * 900]
)
def test_what_a_tool_wrote_leaves_even_if_it_expired_before_any_request_saw_it(roomy, api, clock, text):
    _, chat = roomy({"notes": {"limit": 300}})
    api.turn(chat, "openai", "Note it down", [insert(text, ttl="5m")])
    clock.advance(minutes=6)
    assert CODE not in str(chat.request())


def test_a_reply_that_quotes_the_start_of_an_evicted_entry_loses_it(roomy, api, clock):
    memory, chat = roomy()
    memory.blocks["notes"].insert(f"{LINE} opens the side gate until the builders have left", ttl="5m")
    api.turn(chat, "openai", "Tidy up", [("memory_archive", {"label": "notes", "text": "side gate"})], "Done.")
    assert CODE in list(chat)[2]["content"]
    clock.advance(minutes=6)
    assert CODE not in str(api.turn(chat, "openai", "Tell me a story"))


def test_tools_lose_a_forgotten_passage_until_it_is_restored(roomy, api, form):
    memory, chat = roomy(knowledge=0)
    memory.archive.insert("The postal code is LS1.")
    api.turn(chat, form, "Keep it", [("archival_memory_insert", {"content": f"{LINE}\nPIN 4242"})], "Kept.")
    passage = id_of(memory, CODE)
    reads = [("archival_memory_search", {"query": "code"}), ("memory_view", {"label": passage})]
    assert str(api.turn(chat, form, "Find it", reads, "Found.")).count(CODE) == 3
    request = str(api.turn(chat, form, "Drop it", [("archival_memory_forget", {"id": passage})], "Dropped."))
    assert CODE not in request and "PIN 4242" not in request and "code is LS1" in request
    memory.archive.restore(passage)
    assert str(api.turn(chat, form, "Once more")).count(CODE) == 3


def test_a_forgotten_message_leaves_and_its_call_keeps_its_result(roomy, api, form):
    memory, chat = roomy()
    functions = {"unlock": lambda code: "The door is open now."}
    api.turn(chat, form, f"Use {CODE} on the door", [("unlock", {"code": CODE})], "Done.", functions=functions)
    forgotten = [passage.id for passage in memory.archive if CODE in passage.text]
    for id in forgotten:
        memory.archive.forget(id)
    request = str(api.turn(chat, form, "What now?"))
    assert CODE not in request and "The door is open now." in request
    for id in forgotten:
        memory.archive.restore(id)
    assert str(api.turn(chat, form, "And now?")).count(CODE) == 2


def test_the_prefix_holds_again_afterwards_and_through_ordinary_edits(roomy, api, clock):
    memory, chat = roomy()
    api.turn(chat, "openai", "Note these down", [insert("Lives in Leeds"), insert(LINE, ttl="5m")], "Done.")
    clock.advance(minutes=6)
    first = api.turn(chat, "openai", "Tell me a story")["messages"]
    memory.blocks["notes"].replace("Leeds", "Bristol")
    api.turn(chat, "openai", "Another story")
    memory.blocks["notes"].archive("Bristol")
    assert api.turn(chat, "openai", "One more story")["messages"][: len(first)] == first


def test_expired_text_does_not_return_after_a_pruning_or_a_purge_of_something_else(roomy, api, clock):
    memory, chat = roomy()
    calls = [insert(LINE, ttl="5m"), ("archival_memory_insert", {"content": "The safe opens with 990011"})]
    api.turn(chat, "openai", "Note these down", calls, "Done.")
    clock.advance(minutes=6)
    assert CODE not in str(api.turn(chat, "openai", "Tell me a story"))
    assert CODE not in str(api.turn(chat, "openai", "Another story", system="Be brief."))
    memory.purge(memory.archive.insert("Something else entirely"))
    memory.archive.forget(id_of(memory, "990011"))
    request = str(api.turn(chat, "openai", "One more story"))
    assert CODE not in request and "990011" not in request


def test_the_llm_that_summarizes_is_not_shown_forgotten_text(open_chat):
    prompts = []
    memory, chat = open_chat(pruning="summarize", rethinker=lambda prompt: prompts.append(prompt) or "They talked.")
    chat.add_many({"role": "user", "content": text} for text in [LINE, "The first topic was gardening."])
    memory.archive.forget(id_of(memory, CODE))
    while not prompts:
        chat.add({"role": "user", "content": "and so on " * 40})
        chat.request("openai")
    assert "gardening" in prompts[0] and CODE not in prompts[0]


def test_finding_that_nothing_is_hidden_takes_one_query(roomy, api):
    memory, chat = roomy(knowledge=0)
    api.turn(chat, "openai", "Note it down", [insert(LINE, ttl="5m")], "Done.")
    chat.add({"role": "user", "content": "Tell me a story"})
    memory.maintain()
    statements = []
    with memory.core.store.read() as connection:
        event.listen(connection.engine, "before_cursor_execute", lambda *details: statements.append(details[2]))
    chat.request()
    assert sum("FROM records" in statement for statement in statements) == 1


def test_a_state_that_was_stored_without_the_ids_of_entries_keeps_its_prefix(roomy, api):
    memory, chat = roomy({"notes": {"value": "Name: Ada"}})
    first = api.turn(chat, "openai", "Hello")["messages"]
    with memory.core.store.write() as connection:
        seen = json.loads(connection.scalar(select(schema.conversations.c.seen)))
        connection.execute(update(schema.conversations).values(seen=json.dumps({"notes": seen["notes"]})))
    assert api.turn(chat, "openai", "Go on")["messages"][: len(first)] == first
