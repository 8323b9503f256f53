"""The path for large archives, through LanceDB's real indexes, with the thresholds lowered."""

from itertools import permutations

import pytest

from memshelf.archival.embedding.embedders import EmbedderSettings
from memshelf.archival.search import candidates, index, signals
from memshelf.archival.storage import draining, lance
from memshelf.archival.upkeep import runtime

NEEDLES = ["She cannot eat peanuts.", "会议改到星期四下午", "Will shipped it 🎉"]


@pytest.fixture(params=[EmbedderSettings(), EmbedderSettings("none")], ids=["onnx", "none"])
def large(request, open_archive, monkeypatch):
    monkeypatch.setattr(draining, "EXACT_CHUNKS", 100)
    monkeypatch.setattr(index, "RECENT_PASSAGES", 20)
    monkeypatch.setattr(lance, "INDEXED_FROM", 300)
    open_archive("neighbour", embedder=request.param).insert_many(f"Invoice {n}: peanuts" for n in range(20))
    archive = open_archive("o'clock", embedder=request.param)
    archive.insert_many(NEEDLES)
    archive.insert("Quarks are confined.", ["physics", 'a "b['])
    archive.insert_many({"text": f"Invoice INV-{n:04} paid", "tags": ["Physics", f"t{n % 2}"]} for n in range(400))
    archive.maintain()
    return archive


def test_long_passages_make_an_archive_large_and_it_is_searched_before_any_index_exists(archive, monkeypatch):
    monkeypatch.setattr(draining, "EXACT_CHUNKS", 16)
    monkeypatch.setattr(index, "RECENT_PASSAGES", 1)
    needle = archive.insert("Will paid INV-0042.")
    archive.insert_many(f"Story {number}. " + " ".join(map("".join, permutations("abcde"))) * 4 for number in range(4))
    archive.maintain()
    assert archive.search("INV-0042")[0].id == needle
    assert archive._core.archive.runtime.searcher._indexes["agent:default"].older is not None


def test_a_large_archive_finds_filters_and_hides(large, monkeypatch):
    for query, text in [*zip(["peanuts", "星期四", "🎉"], NEEDLES, strict=True), ("INV-0042", "Invoice INV-0042 paid")]:
        assert large.search(query)[0].text == text
    assert large._core.archive.runtime.searcher._indexes["agent:o'clock"].older is not None
    assert not any("peanuts" in hit.text for hit in large.search("invoice", 50) if hit.text != NEEDLES[0])

    for few, listable in (500, 50_000), (0, 50_000), (0, 0):  # each of the three ways to filter
        monkeypatch.setattr(candidates, "_FEW", few)
        monkeypatch.setattr(candidates, "_LISTABLE", listable)
        for tag in "physics", 'a "b[':
            assert [hit.text for hit in large.search("invoice paid, confined", tags=[tag])] == ["Quarks are confined."]
        assert [hit.tags[1] for hit in large.search("invoice", 30, tags="t1")] == ["t1"] * 30

    large.forget(large.search("INV-0042")[0].id)
    assert "Invoice INV-0042 paid" not in [hit.text for hit in large.search("INV-0042")]
    large.insert("A fresh zebra.")
    assert large.search("zebra")[0].text == "A fresh zebra."
    large.insert_many(f"More {n}" for n in range(100))
    large.maintain()
    runtime._processes.clear()
    assert large.search("zebra")[0].text == "A fresh zebra."


def test_estimated_cosines_choose_the_same_hits_with_the_same_scores(archive, monkeypatch):
    archive.insert_many([*NEEDLES, "The roof leaks. " * 20 + "A builder comes on Monday. " * 20])
    archive.insert_many(f"Invoice INV-{number:04} paid" for number in range(200))
    archive.forget(archive.insert("He is allergic to food."))
    queries = ["food allergy", "Who will mend the house?", "INV-0042"]
    exact = [archive.search(query, 1)[0] for query in queries]
    monkeypatch.setattr(signals, "SKETCHED_FROM", 100)
    monkeypatch.setattr(signals, "_RESCORED", 5)
    for query, hit in zip(queries, exact, strict=True):
        [found] = archive.search(query, 1)
        assert (found.id, found.score) == (hit.id, pytest.approx(hit.score, abs=1e-3))
    archive.insert("A zebra escaped.")
    assert archive.search("striped animal")[0].text == "A zebra escaped."
    assert archive._core.archive.runtime.searcher._indexes["agent:default"].pool.sketch is not None
