import subprocess
import sys

import pytest

from memshelf.archival.embedding.embedders import EmbedderSettings
from memshelf.archival.storage.lance import LanceArchive
from memshelf.base.errors import InputError, NotFoundError
from memshelf.transfer.backup.rows import read_rows

NO_MODEL = EmbedderSettings("none")


def test_a_repeat_returns_the_first_id_unless_it_has_another_time(archive):
    ids = {archive.insert("The build uses Make.", [tag]) for tag in "abc"}
    archive.insert("The build does not use Make.")
    assert (len(ids), len(archive)) == (1, 2)
    assert archive.get(*ids).tags == ["a", "b", "c"]
    assert archive.insert("The build uses Make.", at="2020-01-01") not in ids


@pytest.mark.parametrize(
    ("item", "complaint"),
    [
        ({"txt": "a"}, "Did you mean 'text'"),
        ({"tags": ["a"]}, 'no "text"'),
        ("", "empty"),
        (7, "must be text"),
        ({"text": "a", "at": "soon"}, "not a time"),
        ({"text": "a", "metadata": {"set": {1}}}, "plain JSON"),
        ({"text": "a", "ttl": "never"}, "length of time"),
    ],
)
def test_one_bad_item_stores_nothing(archive, item, complaint):
    with pytest.raises(InputError, match=f"Item 2: .*{complaint}"):
        archive.insert_many(["fine", item])
    assert len(archive) == 0


@pytest.mark.parametrize("drained", [False, True])
def test_forgotten_and_expired_passages_are_hidden_until_restored(archive, clock, drained):
    kept, forgotten, expiring = archive.insert_many(["red tea", "green tea", {"text": "black tea", "ttl": "1h"}])
    assert len(archive.search("tea")) == 3
    if drained:
        archive.maintain()
    archive.forget(forgotten)
    clock.advance(hours=1)
    for shown in archive.search("tea"), list(archive), archive.latest(5):
        assert [passage.id for passage in shown] == [kept]
    assert archive.summary() == (1, 2, 0 if drained else 3, {})
    assert archive.get(forgotten).text == "green tea"
    archive.restore(forgotten)
    archive.restore(expiring)
    assert len(archive.search("tea")) == len(archive) == 3


def test_an_update_is_seen_by_the_next_search(archive):
    passage_id = archive.insert("tea", ["old"], ttl="1h")
    assert archive.search("tea", tags="old")
    archive.update(passage_id, tags=["new"], importance="high", ttl=None, metadata={"cup": 2})
    assert not archive.search("tea", tags="old")
    [hit] = archive.search("tea", tags="new")
    assert (hit.importance, hit.expires, hit.metadata) == (0.75, None, {"cup": 2})


def test_a_hit_brings_its_visible_links(archive):
    outage, cause, hidden = archive.insert_many(["The site was down.", "A certificate ran out.", "Blame Bob."])
    archive.link(outage, cause)
    archive.link(hidden, outage)
    archive.forget(hidden)
    assert [passage.id for passage in archive.search("site down")[0].linked] == [cause]
    archive.unlink(cause, outage)
    assert archive.get(outage).links == [hidden]
    with pytest.raises(NotFoundError):
        archive.link(outage, "absent")


def test_agents_with_like_names_touch_only_their_own(open_archive):
    archives = {name: open_archive(name) for name in ("app", "apple", "o'clock")}
    ids = {name: archive.insert(f"secret of {name}") for name, archive in archives.items()}
    archives["app"].maintain()
    for name, archive in archives.items():
        assert [hit.id for hit in archive.search("secret")] == [passage.id for passage in archive] == [ids[name]]
    with pytest.raises(NotFoundError):
        archives["app"].forget(ids["apple"])


def test_a_shared_blocks_passages_are_found_by_each_of_its_agents(open_memory):
    one, other = (open_memory({"team": {"shared": True}}, agent=name) for name in ("one", "other"))
    one.blocks["team"].insert("Releases are on Friday.")
    [shared] = one.blocks["team"].archive("Releases").actions[0].entries
    one.archive.link(shared.id, one.archive.insert("I dread releases."))
    assert len(one.archive.search("releases")) == 2
    assert [(hit.id, hit.links) for hit in other.archive.search("releases")] == [(shared.id, [])]


def test_an_export_sees_every_passage_of_its_snapshot_while_the_inbox_drains(open_archive, store, place):
    archive = open_archive(embedder=NO_MODEL)
    archive.forget(archive.insert("first"))
    archive.maintain()
    archive.insert("second")
    with store.snapshot() as connection:
        stream = read_rows(connection, LanceArchive(store, place.get("archive")), ["agent:default"])
        next(stream)
        archive.insert("third")
        archive.maintain()
        seen = [(row["text"], row["forgotten"]) for row in stream if row["table"] == "records"]
    assert seen == [("first", True), ("second", False)]


def test_importing_the_archive_loads_nothing_heavy():
    code = "import sys, memshelf.archival.archive; assert not {'numpy', 'lancedb', 'onnxruntime'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_repeat_never_shortens_a_passages_life(open_memory, clock):
    archive = open_memory().archive
    archive.insert("Ada cannot eat nuts.")
    archive.insert("Ada cannot eat nuts.", ttl="1h")
    archive.insert("Ada is in Paris.", ttl="1h")
    archive.insert("Ada is in Paris.", ttl="3h")
    clock.advance(hours=2)
    assert len(archive) == 2
    clock.advance(hours=2)
    assert [passage.text for passage in archive] == ["Ada cannot eat nuts."]
