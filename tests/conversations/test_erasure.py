"""What a purge erases from conversations, and what it leaves."""

import json

import pytest
from sqlalchemy import select

from memshelf.base.store import schema
from memshelf.conversations.erasure import count_messages, delete_conversation, erase_copies

TABLES = schema.conversations, schema.messages, schema.inserts, schema.prunings


def erase(memory, *, passage_ids=(), words=None, copy="\0", dry_run=False, **options):
    with memory.core.store.write() as connection:
        return erase_copies(
            connection,
            memory.core.view.own,
            passage_ids=passage_ids,
            holds_words=words and (lambda data: words in json.dumps(data)),
            is_copy=lambda text: copy in text,
            dry_run=dry_run,
            **options,
        )


def stored(memory):
    with memory.core.store.read() as connection:
        return [connection.execute(select(table)).all() for table in TABLES]


def test_arguments_go_only_if_they_copy_the_text_even_at_a_later_purge(open_chat, api, form):
    memory, chat = open_chat()
    calls = [("memory_insert", {"label": "notes", "new_string": text}) for text in ("Likes tea", "Lives in Leeds")]
    api.turn(chat, form, "Note these down", calls, "Done.")
    assert erase(memory, copy="notes") == 0  # a label is no copy
    log = str(list(chat))
    assert "Likes tea" in log and "Leeds" in log and log.count("[erased]") == 2  # the results
    erase(memory, copy="tea")
    assert "Likes tea" not in str(list(chat)) and "Leeds" in str(list(chat))
    erase(memory, copy="Leeds")
    assert "Leeds" not in str(list(chat))
    api.check(form, chat.request())


@pytest.mark.parametrize(
    "arguments", ['{"fields": {"said": ["Likes tea"]}}', '{"new_string": "Likes tea', '"Likes tea"']
)
def test_a_copy_is_found_in_nested_or_broken_arguments(open_chat, arguments):
    memory, chat = open_chat()
    call = {"id": "a", "type": "function", "function": {"name": "state_update", "arguments": arguments}}
    chat.add({"role": "assistant", "tool_calls": [call]})
    erase(memory, copy="Likes tea")
    assert "tea" not in str(list(chat))


def test_messages_and_prompts_are_emptied_and_counted_and_a_dry_run_writes_nothing(open_chat):
    memory, chat = open_chat()
    chat.add_many({"role": "user", "content": text} for text in ["My cat is called Tom", "My dog is Rex", "I row"])
    chat.request("openai", system="The dog is Rex.")
    chosen = {"passage_ids": [memory.archive.search("cat")[0].id], "words": "Rex"}
    before = stored(memory)
    assert erase(memory, **chosen, dry_run=True) == 3
    assert erase(memory, **chosen, dry_run=True, except_in="c1") == 0
    assert stored(memory) == before
    assert erase(memory, **chosen) == 3
    assert [message["content"] for message in chat] == ["[erased]", "[erased]", "I row"]
    assert "Rex" not in str(stored(memory))


def test_a_system_prompt_that_is_a_copy_is_dropped(open_chat):
    memory, chat = open_chat()
    chat.add({"role": "user", "content": "Hello"})
    chat.request("openai", system="The dog is Rex.")
    assert erase(memory, copy="dog is Rex") == 1
    assert "Rex" not in str(chat.request())


def test_a_conversation_is_counted_and_deleted_alone_however_many_pages_it_has(open_chat):
    memory, chat = open_chat()
    chat.add_many({"role": "system", "content": f"Rule {number}"} for number in range(1_200))
    memory.conversation("c2").add({"role": "user", "content": "Rule 0"})
    assert erase(memory, words="Rule") == 1_201
    owner = memory.core.view.own
    with memory.core.store.write() as connection:
        assert (count_messages(connection, [owner]), count_messages(connection, [owner], "c2")) == (1_201, 1)
        assert delete_conversation(connection, owner, "c1") == 1_200
    assert [(each.id, each.messages) for each in memory.conversations()] == [("c2", 1)]
