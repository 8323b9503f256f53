import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner
from lance.file import LanceFileReader
from sqlalchemy import select

from memshelf import InputError, NotFoundError, StoreError
from memshelf.archival.storage import lance
from memshelf.archival.upkeep import rebuild
from memshelf.base.store import schema
from memshelf.cli import main

WORD = "zanzibarquux"
SECRET = f"The vault code is {WORD} until June."
BLOCKS = {"embedder": "none", "blocks": {"notes": {"limit": 300}, "now": {"kind": "working"}}}
TEAM = {"embedder": "none", "blocks": {"team": {"shared": True}, "now": {"kind": "working"}}}


def archive_files(memory, folder):
    """The archive's files; from object storage, copies of them."""
    if "://" not in memory.archive.location:
        return [path for path in Path(memory.archive.location).rglob("*") if path.is_file()]
    import os

    from pyarrow import fs

    keys = {"access_key": os.environ["AWS_ACCESS_KEY_ID"], "secret_key": os.environ["AWS_SECRET_ACCESS_KEY"]}
    s3 = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT"], region=os.environ["AWS_REGION"], **keys)
    paths = []
    for info in s3.get_file_info(fs.FileSelector(memory.archive.location[5:], recursive=True, allow_not_found=True)):
        if info.is_file:
            paths.append(folder / "copies" / info.path)
            paths[-1].parent.mkdir(parents=True, exist_ok=True)
            paths[-1].write_bytes(s3.open_input_file(info.path).read())
    return paths


def decoded(path):
    """A file's bytes and, if it is one of Lance's, every value in it."""
    data = path.read_bytes()
    if path.suffix == ".lance":
        for column in LanceFileReader(str(path)).read_all().to_table().columns:
            for value in column.to_pylist():
                data += value if isinstance(value, bytes) else str(value).encode()
    return data


@pytest.fixture
def traces(tmp_path):
    """The kinds of places that hold a word: SQL tables, and the folders or names of files."""

    def find(memory, word=WORD):
        store, found = memory.core.store, set()
        with store.read() as connection:
            for table in schema.tables.sorted_tables:
                if word in str(connection.execute(select(table)).all()):
                    found.add(table.name)
        for path in archive_files(memory, tmp_path):
            if word.encode() in decoded(path):
                found.add(path.parent.name)
        if store.folder:
            # In a child, because closing a file drops this process's own SQLite locks on it.
            files = [*store.folder.glob("memory.db*"), *store.folder.glob("cache/*")]
            listed = subprocess.run(["grep", "-lF", word, *files], capture_output=True, text=True).stdout
            found |= {"sqlite" if "memory.db" in line else "cache" for line in listed.splitlines()}
        return found

    return find


def write(memory, label, text):
    assert not memory.call("memory_insert", {"label": label, "new_string": text}).is_error


def test_a_passage_leaves_every_table_and_file(open_memory, traces, monkeypatch, tmp_path):
    monkeypatch.setattr(lance, "INDEXED_FROM", 300)
    memory = open_memory({"blocks": BLOCKS["blocks"]})
    passage_id = memory.remember(SECRET)
    write(memory, "notes", f"- {SECRET}")
    memory.archive.link(passage_id, memory.archive.insert_many(f"Filler {n} on codes." for n in range(300))[0])
    chat = memory.conversation("c1")
    chat.add({"role": "user", "content": "What is the vault code?"})
    chat.request("openai")
    memory.maintain()
    in_files = {"cache", "sqlite"} if memory.core.store.folder else set()
    assert traces(memory) >= {"blocks", "history", "conversations", "data", *in_files}
    before = archive_files(memory, tmp_path)
    assert any(path.name.endswith("tokens.lance") for path in before)

    purged = memory.purge(passage_id)

    assert (purged.passages, purged.entries) == (1, 2)
    assert traces(memory) == traces(memory, passage_id) == set()
    # The word index is an automaton that no reader decodes, so none of the files that knew the word may be left.
    assert set(before).isdisjoint(archive_files(memory, tmp_path))
    assert WORD not in str(chat.request("openai"))
    assert len(memory.archive) == 301
    assert memory.archive.search("Filler 17")[0].text == "Filler 17 on codes."
    assert memory.doctor() == []


def test_a_tag_goes_from_the_inbox_and_from_hidden_passages(open_memory, traces):
    memory = open_memory(BLOCKS)
    memory.archive.forget(memory.archive.insert(f"old {WORD}", "private"))
    memory.maintain()
    memory.remember(f"new {WORD}", tags=["private", "other"])
    kept = memory.archive.insert_many([{"text": tag, "tags": [tag]} for tag in ("Private", "private too", "priv")])
    assert memory.purge(tag="private", dry_run=True).passages == 2
    assert "inbox" in traces(memory)
    assert memory.purge(tag="private").passages == 2
    assert traces(memory) == set()
    assert [passage.id for passage in memory.archive] == kept


def test_a_pointer_and_its_excerpt_go_with_the_passage(open_memory, traces):
    memory = open_memory(BLOCKS)
    write(memory, "notes", f"{WORD} " + "and so on " * 50)
    assert memory.blocks["notes"].value.startswith("[archived")
    memory.purge(next(iter(memory.archive)).id)
    assert (memory.blocks["notes"].value, traces(memory)) == ("", set())


def test_task_state_loses_only_the_fields_that_held_the_text(open_memory, traces):
    memory = open_memory({"embedder": "none", "blocks": {"task": {"kind": "state"}}})
    task = memory.state("task", job="job-7")
    task.start("Open the vault", budget=5)
    task.observe({"say": f'"{WORD}"\nand go'})
    task.observe(f"{WORD} " + "at length " * 2_000)
    memory.purge(tag=task["trace_id"])
    assert (task["goal"], task["budget_remaining"], task["last_obs"]) == ("Open the vault", 3, None)
    assert traces(memory) == set()


def test_words_are_purged_from_wherever_they_are(open_memory, traces):
    memory = open_memory(BLOCKS)
    write(memory, "notes", f"Likes tea.\nPIN: {WORD}")
    memory.call("memory_replace", {"label": "notes", "old_string": WORD, "new_string": "changed"})
    memory.call("memory_create", {"label": "extra", "description": f"About {WORD}", "value": "Stays."})
    memory.archive.insert_many([f"It is {WORD}!", {"text": "A note", "metadata": {"pin": [WORD]}}, "Stays too."])
    chat = memory.conversation("c1")
    call = {"id": "1", "type": "function", "function": {"name": "unlock", "arguments": json.dumps({"pin": WORD})}}
    chat.add({"role": "user", "content": f"Use {WORD} on the door"})
    chat.add({"role": "assistant", "content": None, "tool_calls": [call]})
    chat.add({"role": "tool", "tool_call_id": "1", "content": "The door is open now."})
    memory.maintain()
    memory.purge(text=WORD.upper())
    assert traces(memory) == set()
    assert (memory.blocks["notes"].value, memory.blocks["extra"].value) == ("Likes tea.\nPIN: changed", "Stays.")
    assert "Stays too." in [passage.text for passage in memory.archive]
    assert "The door is open now." in str(chat.request("openai"))


def test_a_conversation_goes_whole_and_alone(open_memory, traces):
    memory = open_memory(BLOCKS)
    memory.conversation(f"c-{WORD}").add({"role": "user", "content": SECRET})
    memory.conversation("other").add({"role": "user", "content": "Lunch is at noon on Fridays."})
    assert memory.purge(conversation=f"c-{WORD}").messages == 1
    assert traces(memory) == set()
    assert "Lunch" in str(memory.conversation("other").request("openai"))


def test_other_changes_can_still_be_undone_in_order(open_memory):
    memory = open_memory(BLOCKS)
    notes = memory.blocks["notes"]
    for line in SECRET, "a", "b", "c":
        write(memory, "notes", line)
    memory.call("memory_replace", {"label": "notes", "old_string": "b\n", "new_string": "B\n"})
    memory.call("memory_rethink", {"label": "notes", "new_memory": "z"})
    memory.purge(text=WORD)
    seen = []
    while not memory.call("memory_undo", {"label": "notes"}).is_error:
        seen.append(notes.value)
    assert seen == ["a\nB\nc", "a\nb\nc", "a\nb", "a", ""]


def test_a_short_text_is_not_erased_from_inside_other_entries(open_memory):
    memory = open_memory(BLOCKS)
    write(memory, "notes", "tea\nLikes tea.\nsteam")
    memory.purge(memory.archive.insert("Tea"))
    assert memory.blocks["notes"].value == "Likes tea.\nsteam"


@pytest.mark.parametrize("how", ["id", "tag", "text", "everything"])
def test_agents_with_like_names_purge_only_their_own(open_memory, how):
    memories = [open_memory(BLOCKS, agent=name) for name in ("app", "apple", "o'clock", "%")]
    [passage_id] = {memory.remember(SECRET, tags="t") for memory in memories}
    memories[0].maintain()
    options = {"id": {}, "tag": {"tag": "t"}, "text": {"text": WORD}, "everything": {"everything": True}}[how]
    while memories:
        gone = memories.pop(0 if len(memories) > 3 else -1)
        gone.purge(*([] if options else [passage_id]), **options)
        assert not gone.archive.search("vault") and WORD not in gone.render()
        assert all(memory.archive.get(passage_id).text == SECRET == memory.blocks["now"].value for memory in memories)


def test_a_whole_agent_goes_with_its_name_definitions_jobs_and_conversations(open_memory, traces):
    blocks = {"persona": {"value": SECRET}, "task": {"kind": "state"}, "team": {"shared": True}}
    memory = open_memory({"embedder": "none", "blocks": blocks}, agent=f"{WORD}@example.com")
    other = open_memory(TEAM, agent="other")
    memory.state("task", job="job-1").start(SECRET)
    memory.conversation("c1").add({"role": "user", "content": SECRET})
    write(memory, "team", "Releases are on Friday.")
    memory.maintain()
    memory.archive.insert(f"waiting {WORD}")
    memory.purge(everything=True)
    memory.close()
    assert traces(other) == set()
    assert other.blocks["team"].value == "Releases are on Friday."


def test_a_memory_that_is_open_elsewhere_sees_the_purge_and_starts_afresh(open_memory):
    here, there = open_memory(BLOCKS), open_memory(BLOCKS)
    there.remember(SECRET)
    chat = there.conversation("c1")
    chat.add({"role": "user", "content": SECRET})
    assert there.archive.search("vault") and WORD in str(chat.request("openai"))
    for afresh in there.archive.insert, lambda text: chat.add({"role": "user", "content": text}), there.remember:
        here.purge(everything=True)
        afresh("The vault is empty.")
        assert [hit.text for hit in there.archive.search("vault")] == ["The vault is empty."]
        assert WORD not in there.render()


def test_shared_text_goes_from_the_agents_that_recalled_it(open_memory, traces):
    one, other = open_memory(TEAM, agent="one"), open_memory(TEAM, agent="other")
    write(one, "team", SECRET)
    one.call("memory_archive", {"label": "team", "text": SECRET})
    [hit] = other.recall("vault")
    assert WORD in other.render()
    one.purge(hit.id)
    assert WORD not in other.render()
    assert traces(one) == set()


def test_what_cannot_be_purged_is_refused_with_nothing_changed(open_memory):
    memory = open_memory({"embedder": "none", "blocks": {"persona": {"value": SECRET}}})
    passage_id = memory.archive.insert("tea")
    with pytest.raises(InputError, match="definition of the block persona"):
        memory.purge(passage_id, text=WORD)
    with pytest.raises(NotFoundError, match="absent"):
        memory.purge(passage_id, "absent")
    for options in {}, {"text": " "}, {"tag": ""}, {"tag": "t", "everything": True}:
        with pytest.raises(InputError):
            memory.purge(**options)
    assert len(memory.archive) == 1 and WORD in memory.render()
    assert "purge" not in json.dumps([tool["function"]["name"] for tool in memory.tools(groups="all")])


@pytest.mark.parametrize(
    ("step", "finish"),
    [
        ("rebuild.drop_stale_caches", lambda memory, passage_id: memory.purge(passage_id)),
        ("lance.LanceArchive.tidy", lambda memory, _: memory.doctor()),
        ("lance.LanceArchive.drop", lambda memory, _: memory.maintain()),
    ],
)
def test_a_killed_purge_is_finished_later(open_memory, place, traces, step, finish):
    memory = open_memory(BLOCKS)
    passage_id, kept = memory.remember(SECRET), memory.remember("The vault is in the cellar.")
    memory.maintain()
    assert len(memory.archive.search("vault")) == 2
    code = f"""
import os, sys
from memshelf.archival.storage import lance
from memshelf.archival.upkeep import rebuild
from memshelf.cli import main
{step} = lambda *_: os._exit(9)
main(["purge", {passage_id!r}, "--yes", *sys.argv[1:]])
"""
    options = [f"--{name}={value}" for name, value in place.items()]
    assert subprocess.run([sys.executable, "-c", code, *options]).returncode == 9
    assert [hit.id for hit in memory.archive.search("vault")] == [kept]
    assert "data" in traces(memory)
    finish(memory, passage_id)
    assert traces(memory) == set()
    assert memory.doctor() == []


def test_a_purge_that_cannot_reach_the_archive_says_that_it_is_unfinished(open_memory, tmp_path):
    memory = open_memory(BLOCKS)
    memory.archive.insert(SECRET)
    memory.maintain()
    with pytest.raises(StoreError, match="not yet out of every file"):
        open_memory(BLOCKS, archive=tmp_path / "elsewhere").purge(everything=True)
    assert rebuild.purge_is_unfinished(memory.core.store)


def test_others_read_and_write_while_purges_run(open_memory):
    memory = open_memory(BLOCKS)
    kept = memory.archive.insert_many(f"note {number}" for number in range(20))
    doomed = memory.archive.insert_many(f"note doomed {number}" for number in range(6))
    memory.maintain()
    with ThreadPoolExecutor(1) as thread:
        purging = thread.submit(lambda: [memory.purge(each) for each in doomed])
        while not purging.done():
            kept.append(memory.archive.insert(f"note {len(kept)}"))
            assert {passage.id for passage in memory.archive} >= set(kept)
            assert memory.archive.search(f"note {len(kept) - 1}")
        purging.result()
    assert [passage.id for passage in memory.archive] == kept


def test_the_command_shows_what_it_would_erase_and_asks(open_memory, place):
    memory = open_memory(BLOCKS)
    passage_id = memory.archive.insert(SECRET + "\x1b[2J")
    command = ["purge", passage_id, *(f"--{name}={value}" for name, value in place.items())]
    declined = CliRunner().invoke(main, command, input="n\n")
    assert declined.exit_code == 1 and WORD in declined.output and "\x1b" not in declined.output
    assert CliRunner().invoke(main, command).exit_code == 1  # nobody there to ask
    assert len(memory.archive) == 1
    assert "Erased 1 passage" in CliRunner().invoke(main, [*command, "--yes"]).output
    assert len(memory.archive) == 0


def test_words_go_from_escaped_json_and_from_a_remembered_system_prompt(open_memory, traces):
    memory = open_memory(BLOCKS)
    chat = memory.conversation("c1")
    call = {"name": "book", "arguments": json.dumps({"who": f"Zoë {WORD}"})}
    chat.add({"role": "user", "content": "Book her in."})
    chat.request("openai", system=f"The patient is Zoë {WORD}.")
    chat.add({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]})
    chat.add({"role": "tool", "tool_call_id": "1", "content": "Booked for noon."})
    assert WORD in memory.archive.search("Zoë")[0].text

    assert memory.purge(text=f"Zoë {WORD}").passages == 1
    assert not traces(memory)
    assert WORD not in str(chat.request())
