"""The four actions, and that none of them loses text."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

FACTS = [f"The {name} server listens on port {8000 + n}." for n, name in enumerate("abcdefghij")]
RETHOUGHT = {"rethink_timeout": "1s", "notes": {"limit": 500, "threshold": 355, "overflow": ["rethink", "archive"]}}
PROFILE = {
    "Business": [
        "Acme is a logistics company with 200 employees.",
        "The company's revenue is about $40M a year.",
        "They operate in the freight industry across Europe.",
    ],
    "Contact": [
        "Her email address is dana@acme.example.",
        "Her phone number is +1 555 0100.",
        "The office address is 12 Dock Road, Leeds.",
    ],
    "Preference": [
        "Prefers short answers with no jargon.",
        "Likes examples better than theory.",
        "Dislikes long meetings.",
    ],
    "History": [
        "Signed up in March 2021.",
        "Upgraded to the Pro plan in 2022.",
        "Renewed the contract last January.",
    ],
}


def archived(memory):
    return [passage.text for passage in memory.archive]


def fill(memory):
    for fact in FACTS:
        memory.blocks["notes"].insert(fact)
    return memory.blocks["notes"].insert("One more fact.")


@pytest.mark.parametrize("with_keys", [True, False])
def test_a_customer_profile_splits_along_its_topics(open_memory, with_keys):
    topics = [[f"{key}: {line}" if with_keys else line for line in lines] for key, lines in PROFILE.items()]
    text = "\n".join(line for lines in topics for line in lines)
    memory = open_memory({"customer": {"limit": len(text) + 20, "overflow": ["split", "archive"]}})
    memory.blocks["customer"].insert(text)
    assert sorted(block.value.split("\n") for block in memory.blocks.values()) == sorted(topics)
    assert all(block.description for block in list(memory.blocks.values())[1:])
    assert archived(memory) == []


def test_undoing_a_split_removes_its_pieces(open_memory):
    memory = open_memory()
    text = "# Food\nlikes tea\nlikes rice\n# Work\nis a nurse\nworks nights"
    memory.blocks["notes"].insert(text)
    memory.blocks["notes"].split()
    assert memory.blocks["notes_work"].value == "# Work\nis a nurse\nworks nights"
    memory.blocks["notes"].undo()
    assert {label: block.value for label, block in memory.blocks.items()} == {"notes": text}


def test_undoing_an_undo_brings_back_all_the_blocks_that_it_changed(open_memory):
    memory = open_memory()
    notes = memory.blocks["notes"]
    notes.insert("# Food\nlikes tea\nlikes rice\n# Work\nis a nurse\nworks nights")
    notes.split()
    split = memory.render()
    notes.undo()
    notes.undo(memory.blocks.history("notes")[0].revision)
    assert memory.render() == split


def test_one_topic_is_not_split(open_memory):
    memory = open_memory()
    memory.blocks["notes"].insert("\n".join(FACTS))
    assert "Not split" in memory.blocks["notes"].split().text


def test_six_months_of_dated_notes_keep_the_last_two_weeks(open_memory, clock):
    memory = open_memory({"log": {"limit": 9000, "rotate": {"older_than": "2 weeks"}}})
    days = [clock.now.date() - timedelta(days=back) for back in range(180, -1, -1)]
    memory.blocks["log"].insert("\n".join(f"{day}: called the customer" for day in days))
    assert [line[:10] for line in memory.blocks["log"].value.split("\n")] == [str(day) for day in days[-14:]]
    assert [passage.at.date() for passage in memory.archive] == days[:-14]


def test_logs_by_count_and_by_day_stay_bounded(open_memory, clock):
    blocks = {"actions": {"rotate": {"keep_last": 10}}, "today": {"rotate": {"every": "day"}}}
    memory = open_memory({"timezone": "asia/tokyo", "blocks": blocks})
    clock.now = datetime(2026, 3, 1, 15, tzinfo=UTC)  # midnight in Tokyo
    for hour in range(100):
        for block in memory.blocks.values():
            block.insert(f"event {hour}")
        assert len(memory.blocks["actions"].entries) == min(hour + 1, 10)
        assert len(memory.blocks["today"].entries) == hour % 24 + 1
        clock.advance(hours=1)
    clock.advance(days=1)
    assert memory.blocks["today"].value == ""
    assert len(memory.archive) == 190


def test_rotation_survives_a_restart_and_keeps_each_entrys_date(open_memory, clock):
    definitions = {"log": {"rotate": {"older_than": "7d"}}}
    first_day = clock.now
    open_memory(definitions).blocks["log"].insert("A")
    clock.advance(days=5)
    open_memory(definitions).blocks["log"].insert("B")
    clock.advance(days=5)
    memory = open_memory(definitions)
    assert [action.kind for action in memory.maintain(dry_run=True)] == ["rotate"]
    assert [(passage.text, passage.at, passage.block) for passage in memory.archive] == [("A", first_day, "log")]
    assert memory.blocks["log"].value == "B"


def test_archive_takes_finished_tasks_first_and_carries_their_headings(open_memory):
    memory = open_memory({"tasks": {"limit": 70}})
    memory.blocks["tasks"].insert("# Launch\n## Now\n- [ ] book hall\n## Earlier\n- [x] print flyers")
    memory.blocks["tasks"].insert("- [ ] call the band", 3)
    assert archived(memory) == ["# Launch\n## Earlier\n- [x] print flyers", "# Launch\n## Earlier"]
    assert memory.blocks["tasks"].value == "# Launch\n## Now\n- [ ] book hall\n- [ ] call the band"


def test_the_definitions_text_stays_in_a_plain_block_until_asked(open_memory):
    memory = open_memory({"notes": {"limit": 40, "value": "I am Sam."}})
    for number in range(20):
        memory.blocks["notes"].insert(f"note {number}")
    assert memory.blocks["notes"].value.startswith("I am Sam.\n")
    memory.blocks["notes"].archive("Sam")
    assert "I am Sam." in archived(memory)


def test_a_wordy_block_is_condensed_with_no_model_and_old_lines_are_found(open_memory):
    memory = open_memory()
    kept = ["The API must answer within 200 ms.", "The API must answer within 500 ms.", "We use Postgres for orders."]
    memory.blocks["notes"].insert("\n".join(["We use Postgres for orders.", "DONE: migrate the billing cron", *kept]))
    memory.blocks["notes"].rethink()
    assert memory.blocks["notes"].value.split("\n") == kept
    assert memory.archive.search("billing migration")[0].text == "DONE: migrate the billing cron"


def test_a_rethinker_cannot_drop_a_pin_or_lose_a_fact(open_memory):
    memory = open_memory(rethinker=lambda prompt: FACTS[0])
    memory.blocks["notes"].insert("\n".join(FACTS))
    memory.blocks["notes"].pin(FACTS[4])
    reply = memory.blocks["notes"].rethink()
    assert set(memory.blocks["notes"].value.split("\n")) == {FACTS[0], FACTS[4]}
    assert archived(memory) == FACTS[1:4] + FACTS[5:]
    assert "8001" in reply.text
    memory.blocks["notes"].undo()
    assert memory.blocks["notes"].value == "\n".join(FACTS)


def test_a_lazy_rewrite_archives_and_counts_every_dropped_line(open_memory):
    memory = open_memory()
    memory.blocks["notes"].insert("\n".join(FACTS))
    reply = memory.call("rethink", {"label": "notes", "new_memory": "New fact.\n[other notes as before]"})
    assert "10 entries from notes to the archive" in reply.text
    assert archived(memory) == FACTS


@pytest.mark.parametrize("fault", ["empty", "echo", "chatter", "raises", "hangs"])
def test_a_failing_rethinker_gets_bounded_tries_and_then_the_next_action(open_memory, fault):
    calls, release = [], threading.Event()

    def rethinker(prompt):
        calls.append(prompt)
        if fault == "hangs":
            release.wait(30)
        return {"empty": "", "echo": prompt, "chatter": "Please send the text.", "hangs": ""}[fault]

    memory = open_memory(RETHOUGHT, rethinker=rethinker)
    reply = fill(memory)
    release.set()
    assert 1 <= len(calls) <= 2
    assert [action.kind for action in reply.actions] == ["archive"]
    assert [*archived(memory), *memory.blocks["notes"].value.split("\n")] == [*FACTS, "One more fact."]


def test_the_rethinker_runs_unlocked_and_never_overwrites_an_edit_made_meanwhile(open_memory):
    other = open_memory(RETHOUGHT)

    def rethinker(prompt):
        if "port 9999" not in prompt:
            other.blocks["notes"].replace("port 8003", "port 9999")
            return FACTS[3]
        return "The d server listens on port 9999."

    memory = open_memory(RETHOUGHT, rethinker=rethinker)
    fill(memory)
    assert memory.blocks["notes"].value == "The d server listens on port 9999.\nOne more fact."


def test_a_dry_run_changes_nothing_and_subscribers_hear_the_real_one(open_memory, clock):
    memory = open_memory({"log": {"rotate": {"every": "day"}}})
    heard = []
    memory.subscribe(lambda action: 1 / 0)
    unsubscribe = memory.subscribe(heard.append)
    memory.blocks["log"].insert("A")
    clock.advance(days=1)
    planned = memory.maintain(dry_run=True)
    assert heard == []
    assert memory.maintain() == planned == heard != []
    unsubscribe()
    memory.blocks["log"].insert("2020-01-01 long ago")
    assert len(heard) == 1


def test_the_cycle_maintains_in_the_background(open_memory, clock):
    memory = open_memory({"log": {"rotate": {"every": "day"}}}, embedder="none")
    memory.blocks["log"].insert("A")
    rotated = threading.Event()
    memory.subscribe(lambda action: rotated.set())
    clock.advance(days=1)
    with memory.maintain_every("0.01s"):
        assert rotated.wait(60)
