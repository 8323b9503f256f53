"""The inspector's data and its file. test_inspector_browser.py looks at the page itself."""

import json
import re
import stat

import pytest
from sqlalchemy import insert, select

from memshelf.base.store.schema import history
from memshelf.inspector.page import build_page, write_page
from memshelf.inspector.timeline import STEPS


def data_of(memory):
    return json.loads(re.search(r'id="data">(.*?)</script>', build_page(memory), re.DOTALL)[1])


def test_each_removed_entry_says_where_it_went(open_memory):
    memory = open_memory({"embedder": "none", "blocks": {"notes": {}}})
    notes = memory.blocks["notes"]
    notes.insert("# Travel\nLikes trains\nHates planes\n# Food\nLikes soup\nHates fish")
    notes.split()
    notes.archive("planes")
    notes.replace("trains", "boats")
    notes.pin("boats")
    went = {line["text"]: line["went"] for change in data_of(memory)["changes"] for line in change["removed"]}
    assert went["Likes soup"] == "to notes_food"
    assert went["Hates planes"] == "to the archive"
    assert went["Likes trains"] is None
    assert went["Likes boats"] == "stays in the block"


def test_another_agents_text_is_not_in_the_page(open_memory):
    definitions = {"embedder": "none", "blocks": {"notes": {}, "team": {"shared": True}}}
    other = open_memory(definitions, agent="other")
    other.blocks["notes"].insert("private entry")
    other.archive.insert("private passage", tags="private")
    other.blocks["team"].insert("for everyone")
    page = build_page(open_memory(definitions))
    assert "for everyone" in page
    assert "private" not in page


def test_the_window_has_a_conversations_tokens_by_source(open_memory):
    memory = open_memory(embedder="none")
    chat = memory.conversation("c1")
    chat.add({"role": "user", "content": "Hello"})
    (shown,) = data_of(memory)["conversations"]
    assert shown["tokens"] == chat.inspect().tokens


def test_100_000_changes_make_a_small_page_that_counts_them_all(open_memory):
    memory = open_memory({"embedder": "none", "blocks": {"quiet": "Said once.", "log": {"rotate": {"keep_last": 1}}}})
    memory.blocks["log"].insert("one")
    memory.blocks["log"].insert("two")
    with memory.core.store.write() as connection:
        row = dict(connection.execute(select(history).order_by(history.c.revision.desc())).mappings().first())
        rows = [row | {"revision": row["revision"] + n, "at": row["at"] + n} for n in range(1, 100_000)]
        rows[50_000]["characters"] = 4_321
        connection.execute(insert(history), rows)
    data = data_of(memory)
    points = data["timeline"]["points"]["log"]
    assert len(json.dumps(data)) < 400_000
    assert len(points) <= STEPS + 1
    assert sum(point["actions"]["rotate"] for point in points) == 100_000
    assert max(point["peak"] for point in points) == 4_321
    assert "quiet" in {change["label"] for change in data["changes"]}


def test_the_file_is_private_and_replaces_only_an_earlier_page(open_memory, tmp_path):
    memory, page, mine = open_memory(), tmp_path / "page.html", tmp_path / "index.html"
    write_page(memory, page)
    page.chmod(0o644)
    memory.blocks["notes"].insert("Said later.")
    write_page(memory, page)
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert "Said later." in page.read_text("utf-8")

    mine.write_text("<!doctype html>mine")
    with pytest.raises(FileExistsError):
        write_page(memory, mine)
    assert mine.read_text() == "<!doctype html>mine"
