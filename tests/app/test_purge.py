import json
import subprocess
import sys
import unicodedata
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
    assert traces(memory) >= {"blocks", "history", "conversation_states", "data", *in_files}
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
    assert "archive_inbox" in traces(memory)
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


@pytest.mark.parametrize(
    ("words", "gone", "staying"),
    [
        ("Ann", ["Ann is her sister.", "It is ANN's.", "(ann)"], ["Ada cannot come.", "The annual report", "Anna"]),
        ("Zoë's Smith", ["Zoë’s Smith", "**Zoë's** _Smith_"], ["Zoës Smith"]),
        ("4111", ["Card 4111-1111"], ["Order 41112", "A4111"]),
        ("José Müller", [unicodedata.normalize("NFD", "José  Müller owes rent"), "JOSÉ MÜLLER"], ["José Müllerin"]),
        ("राम", ["राम घर गया"], ["रामा घर गई"]),
        ("张伟", ["我和张伟开会"], ["张先生很伟大"]),
    ],
)
def test_only_whole_words_are_purged(open_memory, words, gone, staying):
    memory = open_memory(BLOCKS)
    memory.blocks["notes"].insert("\n".join([*gone, *staying]), pinned=True)
    memory.archive.insert_many([*gone, *staying])
    memory.purge(text=words)
    assert memory.blocks["notes"].value.split("\n") == [passage.text for passage in memory.archive] == staying


@pytest.mark.parametrize("archived", [False, True])
def test_words_that_span_entries_all_go(open_memory, traces, archived):
    memory, address = open_memory(BLOCKS), f"Ada Lovelace\n12 {WORD} Street\nLondon"
    write(memory, "notes", f"Likes tea.\n{address}\nLondon is large.")
    if archived:
        memory.blocks["notes"].clear()
    memory.purge(text=address)
    assert traces(memory) == traces(memory, "Lovelace") == set()
    assert sorted(hit.text for hit in memory.search("tea London")) == ["Likes tea.", "London is large."]


def test_words_go_from_metadata_keys_and_from_tags_that_were_changed(open_memory, traces):
    memory = open_memory(BLOCKS)
    memory.archive.insert("A note", metadata={f"{WORD}@example.com": "owner"})
    memory.blocks["notes"].insert("Likes tea.", tags=[WORD])
    memory.entries.update(memory.blocks["notes"].entries[0].id, tags=["drinks"])
    memory.purge(text=WORD)
    assert (traces(memory), memory.blocks["notes"].value) == (set(), "Likes tea.")


@pytest.mark.parametrize("by", ["words", "id"])
def test_a_text_goes_with_its_earlier_versions(open_memory, traces, by):
    memory = open_memory(BLOCKS)
    write(memory, "notes", f"Likes tea.\nCard {WORD} exp 03/27")
    memory.blocks["notes"].replace("03/27", "03/29")
    memory.blocks["notes"].archive("Card")
    latest = memory.entries.update(memory.search("card")[0].id, "The card was cancelled.")
    memory.maintain()
    memory.purge(text="cancelled") if by == "words" else memory.purge(latest)
    assert (traces(memory), memory.blocks["notes"].value) == (set(), "Likes tea.")


def test_a_purged_heading_leaves_the_texts_that_were_archived_under_it(open_memory, traces):
    memory = open_memory(BLOCKS)
    write(memory, "notes", f"# Friends\n## {WORD}\nLikes tea.\nKeeps bees.")
    memory.blocks["notes"].archive("tea")
    memory.maintain()
    memory.recall("tea")
    memory.purge(text=WORD)
    assert traces(memory) == set()
    assert [hit.text for hit in memory.archive.search("tea")] == ["# Friends\nLikes tea."]
    assert "Likes tea." in memory.blocks["now"].value and memory.doctor() == []


def test_a_conversation_that_quotes_a_line_takes_its_copies_and_not_the_original(open_memory, clock):
    lines = ["Refunds over $500 need a manager.", "I am Sam, the assistant of Acme.", "Ada has a severe nut allergy."]
    blocks = {"team": {"shared": True}, "persona": {"value": lines[1]}, "notes": {}}
    memory = open_memory({"embedder": "none", "blocks": blocks})
    write(memory, "team", lines[0])
    write(memory, "notes", lines[2])
    chat = memory.conversation("c1")
    chat.add([{"role": "user", "content": SECRET}, *({"role": "assistant", "content": line} for line in lines)])
    clock.advance(seconds=1)
    write(memory, "notes", SECRET)
    assert memory.purge(conversation="c1").messages == 4
    assert [block.value for block in memory.blocks.values()] == lines


def note_in_a_call(memory, text):
    function = {"name": "memory_insert", "arguments": json.dumps({"label": "now", "new_string": text})}
    reply = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
    chat = memory.conversation("c1")
    chat.add([{"role": "user", "content": "Note my flight"}, reply])
    chat.add(chat.run_tools(reply))
    return chat


def test_a_purge_in_one_teams_block_leaves_other_teams_and_private_text_alone(open_memory):
    ada, bob = open_memory(TEAM, agent="ada"), open_memory(TEAM, agent="bob")
    rival = open_memory({"embedder": "none", "blocks": {"rivals": {"shared": True}, "now": {}}}, agent="rival")
    rivals_chat, bobs_chat = note_in_a_call(rival, "Flight AZ203"), note_in_a_call(bob, "Flight BA117")
    log = list(rivals_chat)
    [id] = {memory.archive.insert(SECRET) for memory in (ada, bob, rival)}
    ada.entries.move(id, "team")
    ada.purge(id)
    assert (ada.search("vault"), bob.blocks["team"].value) == ([], "")
    assert bob.archive.get(id).text == rival.archive.get(id).text == SECRET
    assert list(rivals_chat) == log and "BA117" in str(list(bobs_chat))


def test_a_shared_block_that_goes_with_its_last_agent_leaves_the_conversation_that_wrote_it(open_memory, traces):
    alone = {"embedder": "none", "blocks": {"notes": {}}}
    open_memory(TEAM, agent="ada")
    chat = open_memory(TEAM, agent="bob").conversation("one")
    function = {"name": "memory_insert", "arguments": json.dumps({"label": "team", "new_string": SECRET})}
    message = {"role": "assistant", "tool_calls": [{"id": "call1", "type": "function", "function": function}]}
    chat.add_many([{"role": "user", "content": "Note the code."}, message])
    chat.add(chat.run_tools(message))
    bob, ada = open_memory(alone, agent="bob"), open_memory(alone, agent="ada")
    assert "messages" in traces(bob)
    ada.purge(everything=True)
    assert traces(bob) == set()


def test_shared_text_goes_from_an_agent_that_no_longer_has_the_block(open_memory, traces):
    one, other = open_memory(TEAM, agent="one"), open_memory(TEAM, agent="other")
    write(other, "now", SECRET)
    other.entries.move(id := other.blocks["now"].entries[0].id, "team")
    other.blocks["team"].clear()
    other.archive.link(other.recall("vault")[0].id, other.archive.insert("Mine."))
    open_memory(BLOCKS, agent="other")
    one.purge(id)
    assert traces(one) == traces(one, id) == set()


def test_a_read_only_agent_purges_its_own_text_and_is_told_what_stays(open_memory):
    write(open_memory(TEAM, agent="ada"), "team", SECRET)
    bob = open_memory({"embedder": "none", "blocks": {"team": {"shared": True, "read_only": True}}}, agent="bob")
    bob.archive.insert(f"I know {WORD}.")
    assert str(bob.purge(text=WORD)).endswith("but not 1 read-only shared text")
    assert [hit.text for hit in bob.search(WORD)] == [SECRET]


def test_deep_json_and_chained_escapes_do_not_stop_a_purge(open_memory, traces):
    memory = open_memory({"embedder": "none", "blocks": {"notes": {}}})
    write(memory, "notes", deep := '{"a":' + "[" * 600 + "]" * 600 + "}")
    memory.archive.insert_many([SECRET, '"\\' + "u005c" * 1_100])
    memory.purge(text=WORD)
    assert (traces(memory), memory.blocks["notes"].value, len(memory.archive)) == (set(), deep, 1)


@pytest.mark.parametrize("by", ["words", "id"])
def test_a_block_that_is_named_with_purged_words_gets_another_label(open_memory, traces, by):
    memory = open_memory(BLOCKS)
    write(memory, "notes", f"## Trips\nBy train.\nBy boat.\n## The {WORD}\nHas stripes.\nEats grass.")
    heading = memory.blocks["notes"].entries[3].id
    memory.blocks["notes"].split()
    memory.blocks[f"notes_{WORD}"].archive("grass")
    memory.purge(text=WORD) if by == "words" else memory.purge(heading)
    assert traces(memory) == set()
    memory.blocks["block_1"].undo()
    assert memory.blocks["block_1"].value == "Has stripes.\nEats grass."


def test_a_line_that_a_replace_only_dropped_is_no_earlier_version(open_memory):
    memory = open_memory(BLOCKS)
    notes = memory.blocks["notes"]
    notes.insert("Bob is allergic to nuts\nAnn owes 40")
    notes.replace(notes.value, "Ann owes 50")
    assert memory.purge(notes.entries[0].id).entries == 2
    notes.undo()
    assert notes.value == "Bob is allergic to nuts"


def test_the_same_words_under_another_heading_are_no_copy(open_memory):
    memory = open_memory(BLOCKS)
    notes = memory.blocks["notes"]
    notes.insert("## Ann\n- Allergy: none\n## Bob\n- Allergy: none")
    memory.purge(notes.entries[1].id)
    assert notes.value == "## Ann\n## Bob\n- Allergy: none"


@pytest.mark.parametrize("since", ["shared", "edited"])
def test_a_heading_is_purged_from_archived_texts_whatever_became_of_it(open_memory, traces, since):
    memory = open_memory(TEAM)
    write(memory, "now", f"## {WORD}\nBy train.\nBy boat.")
    id = memory.blocks["now"].entries[0].id
    memory.blocks["now"].archive("train")
    memory.entries.move(id, "team") if since == "shared" else memory.entries.update(id, "## Trips")
    memory.purge(id)
    assert traces(memory) == set()
    assert [each.text for each in memory.archive] == ["## Trips\n" * (since == "edited") + "By train."]


def test_the_command_asks_before_it_erases_only_a_label_or_a_description(open_memory, place):
    memory = open_memory(BLOCKS)
    memory.blocks.create("ann", "Notes on Ann", "Likes tea.")
    result = CliRunner().invoke(main, ["purge", "--text=Ann", *(f"--{name}={value}" for name, value in place.items())])
    assert result.exit_code == 1 and "2 labels, descriptions or old tags" in result.output
    assert memory.blocks["ann"].description == "Notes on Ann"
