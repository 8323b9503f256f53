"""A store written by the first version opens whole. The fixture is never made again: a new format gets a migration."""

import shutil
import tarfile
from pathlib import Path

import pytest

from memshelf import Memory

PASSAGES = {
    "Cannot eat peanuts.",
    "The spare key is under the blue pot.",
    "会议改到星期四下午",
    "Invoice INV-42 is open.",
    "The invoice is paid.",
    "Where is the spare key?",
    "On the porch.",
    "This one is still in the inbox.",
}


@pytest.mark.parametrize("with_cache", [True, False])
def test_a_store_of_format_1_opens_whole(tmp_path, clock, with_cache):
    with tarfile.open(Path(__file__).with_name("format_1.tar.gz")) as fixture:
        fixture.extractall(tmp_path, filter="data")
    store = tmp_path / "store"
    store.chmod(0o700)
    if not with_cache:
        shutil.rmtree(store / "cache")

    with Memory(None, store, clock=clock) as memory:
        assert {label: block.value for label, block in memory.blocks.items() if label != "task"} == {
            "persona": "Be kind.",
            "human": "Name: Ada\nLives in York, near the canal.",
            "team": "Ship on Friday.",
            "old": "Parked text.",
            "working": "Invoice INV-42 is open.",
        }
        assert memory.blocks["old"].parked and memory.blocks["human"].entries[0].pinned
        assert {passage.text for passage in memory.archive} == PASSAGES
        assert memory.archive.summary().forgotten == 1

        assert memory.archive.search("food allergy")[0].text == "Cannot eat peanuts."
        [key] = memory.archive.search("backup key", tags=["home"])
        assert (key.author, key.at.year, key.metadata) == ("Grace", 2025, {"room": "porch"})
        assert [other.text for other in key.linked] == ["会议改到星期四下午"]

        task = memory.state("task", job="job-7")
        assert (task["goal"], task["budget_remaining"], len(task.trace())) == ("Refund invoice 42", 2, 1)
        system, question, answer = memory.conversation("c1").request()["messages"][:3]
        assert system["content"].startswith("Help.") and "blue pot" in question["content"]
        assert answer["content"] == "On the porch."

        memory.blocks["human"].undo()
        assert "Leeds" in memory.render()
        memory.maintain()
        assert memory.doctor() == []
    with Memory(None, store, "bob", clock=clock) as bob:
        assert "Ship on Friday." in bob.render()
        assert [passage.text for passage in bob.archive] == ["Bob's own note."]
