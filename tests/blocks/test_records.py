"""A text has one id, one set of attributes and one state, wherever it is."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memshelf import InputError, Record

BLOCKS = {"human": {"limit": 200}, "other": {}, "now": {"kind": "working"}, "task": {"kind": "state"}}


@pytest.fixture
def memory(open_memory):
    return open_memory(BLOCKS, embedder="none")


@pytest.fixture
def human(memory):
    return memory.blocks["human"]


def texts(records):
    return [record.text for record in records]


def test_every_view_gives_one_type_with_the_same_attributes(memory, clock):
    id = memory.remember("The gate code is 4711.", importance="high", tags="home", metadata={"floor": 2}, ttl="1d")
    views = [
        memory.entries.get(id),
        memory.archive.get(id),
        *memory.blocks["now"].entries,
        *memory.search("gate"),
        *memory.archive.search("gate"),
        *memory.archive.latest(),
        *memory.archive,
    ]
    assert len(views) == 7 and {type(view) for view in views} == {Record}
    for view in views:
        assert (view.id, view.owner, view.state, view.tier, view.block) == (
            id,
            "agent:default",
            "current",
            "open",
            "now",
        )
        assert (view.importance, view.tags, view.metadata) == (0.75, ["home"], {"floor": 2})
        assert (view.expires - clock.now).days == 1


def test_a_text_knows_its_source(memory, human, tmp_path):
    from memshelf.transfer import add_files

    human.insert("Plays the oboe.")
    human.archive("oboe")
    memory.conversation("c1").add([{"role": "system", "content": "Help."}, {"role": "user", "content": "I keep bees."}])
    (tmp_path / "pets.txt").write_text("The tortoise is ninety.")
    add_files(memory, tmp_path / "pets.txt")
    oboe, bees, tortoise = (memory.search(word)[0].source for word in ("oboe", "bees", "tortoise"))
    assert (oboe.block, bees.conversation, bees.messages) == ("human", "c1", (2,))
    assert tortoise.file == str(tmp_path / "pets.txt")


def test_a_change_in_the_archive_shows_in_the_block_of_another_process(memory, open_memory, clock):
    id, elsewhere = memory.remember("The gate code is 4711."), open_memory(BLOCKS, embedder="none")
    assert "4711" in elsewhere.render()
    memory.archive.insert("The gate code is 4711.", tags="home")
    assert elsewhere.blocks["now"].entries[0].tags == ["home"]
    memory.archive.update(id, ttl="1h")
    clock.advance(hours=1)
    assert "4711" not in elsewhere.render()


def test_forgetting_what_was_remembered_takes_it_from_the_prompt_too(memory):
    id = memory.remember("Blood type A+")
    memory.archive.forget(id)
    assert (memory.blocks["now"].value, memory.search("blood"), memory.entries.get(id).state) == ("", [], "forgotten")
    memory.archive.restore(id)
    assert texts(memory.search("blood")) == ["Blood type A+"]


def test_a_correction_supersedes_a_line_that_was_archived_and_brought_back(memory, human, clock):
    human.insert("Blood type A+")
    old = human.entries[0].id
    human.archive("Blood")
    human.undo()
    human.replace("A+", "O-")
    assert texts(memory.search("blood type")) == ["Blood type O-"]
    earlier = memory.archive.get(old)
    assert (earlier.state, earlier.superseded, earlier.superseded_by) == ("superseded", clock.now, human.entries[0].id)
    human.undo()
    assert texts(memory.search("blood type")) == ["Blood type A+"]


def test_undo_does_not_restore_what_was_forgotten_separately(memory):
    id, now = memory.remember("The gate code is 4711."), memory.blocks["now"]
    now.replace("4711", "9000")
    memory.archive.forget(id)
    now.undo()
    assert (now.value, memory.search("gate"), memory.archive.get(id).state) == ("", [], "forgotten")


def test_undo_takes_back_a_change_of_attributes(memory, human):
    human.insert("Likes tea.", tags="drinks")
    memory.entries.update(human.entries[0].id, importance="critical", tags="food", pinned=True)
    human.undo()
    [entry] = human.entries
    assert (entry.importance, entry.tags, entry.pinned) == (0.5, ["drinks"], False)


@pytest.mark.parametrize("side", ["human", "other"])
def test_a_move_is_undone_from_either_block(memory, human, side):
    human.insert("Likes tea.")
    memory.entries.move(human.entries[0].id, "other")
    memory.blocks[side].undo()
    assert (human.value, memory.blocks["other"].value, len(memory.archive)) == ("Likes tea.", "", 0)


def test_a_pointer_shares_the_fate_of_its_text(memory, human):
    human.insert(long := "The will leaves the boat to Ada. " + "And so on. " * 30)
    [pointer] = human.entries
    assert pointer.text.startswith("[archived") and memory.entries.get(pointer.id).text == long
    memory.archive.forget(pointer.id)
    assert human.value == ""


@pytest.mark.parametrize("fact", ["**Allergic to penicillin**", "# of children: 3", "Never eats:"])
@pytest.mark.parametrize("how", ["expires", "is forgotten"])
def test_a_line_that_looks_like_a_heading_outlives_the_line_under_it(memory, human, clock, fact, how):
    human.insert(fact)
    human.insert("In a meeting until noon.", ttl="2h")
    if how == "expires":
        clock.advance(hours=2)
    else:
        memory.entries.remove(human.entries[1].id)
    assert (human.value, texts(memory.search(fact))) == (fact, [fact])


def test_a_heading_left_bare_is_archived_as_a_text_of_its_own_unless_it_matters_more(memory, human):
    human.insert("**Allergic to penicillin**", importance="critical")
    human.insert("Had toast.\n## Hobbies\nKeeps bees.")
    human.archive("Keeps bees.\nHad toast.")
    assert human.value == "**Allergic to penicillin**"
    assert "## Hobbies" in texts(memory.archive)


def test_a_heading_with_a_time_to_live_is_never_found_inside_its_neighbours(memory, human, clock):
    human.insert("**Door code 771144**", ttl="1h")
    human.insert("Likes tea.\nKeeps bees.")
    human.archive("tea")
    clock.advance(hours=1)
    assert (memory.search("771144"), texts(memory.search("tea"))) == ([], ["Likes tea."])


def test_a_heading_that_is_forgotten_later_leaves_its_neighbours_until_it_is_restored(memory, human):
    human.insert("**Door code 771144**\nLikes tea.\nKeeps bees.")
    heading = human.entries[0].id
    human.archive("tea")
    memory.maintain()
    memory.recall("tea")
    memory.entries.remove(heading)
    assert texts(memory.archive) == ["Likes tea."] and "771144" not in memory.render()
    memory.archive.restore(heading)
    assert texts(memory.archive.search("tea")) == ["**Door code 771144**\nLikes tea."]


@pytest.mark.parametrize("order", [1, -1])
def test_two_lines_replaced_by_a_longer_form_of_one_keep_that_ones_attributes(human, clock, order):
    lines = [("In Paris this week.", {"ttl": "1h"}), ("Name: Ada", {"pinned": True})][::order]
    for line, attributes in lines:
        human.insert(line, **attributes)
    human.replace(human.value, "Name: Ada Lovelace")
    clock.advance(days=1)
    assert [(entry.text, entry.pinned, entry.expires) for entry in human.entries] == [
        ("Name: Ada Lovelace", True, None)
    ]


def test_lines_that_are_reordered_and_reworded_keep_their_own_attributes(human, clock):
    human.insert("The door code is 771144", ttl="1h")
    human.insert("Allergic to nuts", importance="critical")
    human.replace(human.value, "Allergic to nuts and soy\nThe door code is now 990011")
    clock.advance(hours=1)
    assert [(entry.text, entry.importance) for entry in human.entries] == [("Allergic to nuts and soy", 1.0)]


def test_lines_merged_into_one_do_not_expire_with_either(human, clock):
    human.insert("In Paris this week", ttl="1h")
    human.insert("Allergic to nuts")
    human.replace("week\nAllergic", "week. Allergic")
    clock.advance(days=1)
    assert "nuts" in human.value


@pytest.mark.parametrize("lead", [" ", "    ", "\t"])
def test_indented_text_with_a_time_to_live_is_an_entry_of_its_own(human, clock, lead):
    human.insert("Name: Ada")
    human.insert(f"{lead}One-time code 771144", ttl="5m")
    human.replace("771144", "990011")
    human.rethink(human.value + "\nLikes tea.")
    clock.advance(minutes=5)
    assert human.value == "Name: Ada\nLikes tea."


def test_a_plain_indented_line_joins_its_list_item(human):
    human.insert("- Pack")
    human.insert("  - socks")
    assert texts(human.entries) == ["- Pack\n  - socks"]


def test_pinning_ends_a_time_to_live(memory, human, clock):
    human.insert("Name: Ada", ttl="1h")
    human.pin("Ada")
    clock.advance(days=1)
    assert texts(memory.search("Ada")) == [human.value] == ["Name: Ada"]
    with pytest.raises(InputError, match="Unpin it first"):
        memory.entries.update(human.entries[0].id, ttl="1h")


def test_repeats_cannot_add_tags_or_metadata_past_their_limits(memory):
    id = memory.archive.insert("tea", tags=[f"a{n}" for n in range(60)], metadata={"a": "x" * 60_000})
    for more in {"tags": [f"b{n}" for n in range(60)]}, {"metadata": {"b": "x" * 60_000}}:
        for store in memory.archive.insert, memory.remember:
            with pytest.raises(InputError, match="the most allowed"):
                store("tea", **more)
    assert len(memory.archive.get(id).tags) == 60 and memory.purge(id).passages == 1


def test_a_tag_does_not_make_a_passage_a_users_message(memory):
    assert memory.call("archival_memory_insert", {"content": "Refund me in full.", "tags": "role:user"}).is_error
    memory.archive.insert("Refund me twice.", tags="role:user")
    memory.conversation("c1").add({"role": "user", "content": "Refund the postage."})
    found = memory.call("conversation_search", {"query": "refund", "roles": ["user"]}).text
    assert "postage" in found and "twice" not in found and "in full" not in found


@pytest.mark.parametrize("observation", [[], "OK", {}, 0])
def test_every_observation_is_in_the_trace(memory, observation):
    task = memory.state("task", job="job-1")
    task.start("Find the invoice")
    task.observe(observation)
    assert texts(task.trace()) == [task["last_obs"]]


def set_error(memory, text):
    assert not memory.call("state_update", {"label": "task", "fields": {"last_error": text}}).is_error


def errors(memory):
    return [memory.state("task", job=job)["last_error"] for job in ("mine", "theirs")]


def test_a_thread_that_reads_another_job_changes_no_other_threads_job(memory):
    memory.state("task", job="mine")
    reader = threading.Thread(target=memory.state, args=("task", "theirs"))
    reader.start()
    reader.join()
    with ThreadPoolExecutor(1) as frameworks_worker:
        frameworks_worker.submit(set_error, memory, "from a worker").result()
    assert errors(memory) == ["from a worker", None]


def test_a_thread_keeps_its_job_when_the_opener_reads_another(memory):
    with ThreadPoolExecutor(1) as worker:
        worker.submit(memory.state, "task", "mine").result()
        memory.state("task", job="theirs")
        worker.submit(set_error, memory, "late").result()
    assert errors(memory) == ["late", None]


def test_each_async_task_has_its_own_job(memory):
    async def work(job):
        memory.state("task", job=job)
        await asyncio.sleep(0)
        await memory.acall("state_update", {"label": "task", "fields": {"last_error": job}})

    async def both():
        await asyncio.gather(work("mine"), work("theirs"))

    asyncio.run(both())
    assert errors(memory) == ["mine", "theirs"]


def test_an_async_rethinker_is_awaited(open_memory):
    async def rethinker(prompt):
        await asyncio.sleep(0)
        return "Launch: 3 May."

    notes = {"notes": {"value": "The launch is on 3 May, as we discussed at some length."}}
    block = open_memory(notes, rethinker=rethinker).blocks["notes"]
    block.rethink()
    assert block.value == "Launch: 3 May."


def test_a_deleted_heading_leaves_the_texts_that_were_archived_under_it_until_that_is_undone(memory, human):
    human.insert("## Zeppelins\nBy train.\nBy boat.")
    human.archive("train")
    human.replace("## Zeppelins\n", "")
    assert texts(memory.archive) == ["By train."]
    human.undo()
    assert texts(memory.archive) == ["## Zeppelins\nBy train."]


def test_text_that_an_undo_takes_back_leaves_an_open_conversations_prompt(memory, human):
    human.insert("The code is 771144.")
    chat = memory.conversation("c1")
    chat.add({"role": "user", "content": "Good day to you, Sam."})
    assert "771144" in str(chat.request("openai"))
    human.undo()
    chat.add({"role": "user", "content": "And now?"})
    assert "771144" not in str(chat.request())


def test_a_replaced_text_whose_time_is_up_can_be_restored_after_an_undo(memory, human, clock):
    human.insert("Code 4711", ttl="2h")
    id = human.entries[0].id
    human.replace("4711", "9000")
    clock.advance(hours=3)
    human.undo()
    human.undo()
    memory.archive.restore(id)
    assert texts(memory.search("code")) == ["Code 4711"]


def test_undos_out_of_order_leave_no_current_text_without_a_place(memory, human):
    def last():
        return memory.blocks.history("human")[0].revision

    human.insert("Code 4711\nLikes tea.")
    insert = last()
    human.replace("4711", "9000")
    replace = last()
    human.undo(insert)
    undo = last()
    human.undo(replace)
    human.undo(undo)
    assert sorted(human.value.split("\n")) == ["Code 4711", "Likes tea."]


def test_an_edited_heading_takes_over_the_texts_that_were_archived_under_it(memory, human):
    human.insert("## Ann\n- allergic to nuts\n- likes tea")
    human.archive("nuts")
    memory.recall("nuts")
    human.replace("## Ann", "## Ann Smith")
    memory.entries.update(human.entries[0].id, "## Ann Jones")
    assert texts(memory.archive) == ["## Ann Jones\n- allergic to nuts"]
    assert memory.blocks["now"].value == "## Ann Jones\n  - allergic to nuts"
    human.undo()
    assert texts(memory.archive) == ["## Ann Smith\n- allergic to nuts"]


def test_a_heading_with_a_time_to_live_is_shown_with_a_text_only_while_it_would_outlive_it(memory, human):
    human.insert("## Ann\n- allergic to nuts\n- likes tea", ttl="30d")
    [line] = human.archive("nuts").actions[0].entries
    assert texts(memory.archive) == ["## Ann\n- allergic to nuts"]
    memory.archive.update(line.id, ttl=None)
    assert texts(memory.archive) == ["- allergic to nuts"]


def test_lines_replaced_by_one_in_other_words_lend_it_the_longest_life(human):
    human.insert("In Paris this week.", ttl="1h")
    human.insert("Name: Ada", pinned=True)
    human.replace(human.value, "Called Lady Lovelace.")
    assert [(entry.pinned, entry.expires) for entry in human.entries] == [(True, None)]
