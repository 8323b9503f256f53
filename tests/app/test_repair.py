import shutil
import sqlite3
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import update

from memshelf import ConfigError, ModelError, StoreError
from memshelf.archival.storage import lance
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.upkeep import rebuild, runtime
from memshelf.base.store import schema
from memshelf.base.store.database import Store
from memshelf.base.store.properties import set_property
from memshelf.cli import main

KEYWORDS = {"embedder": "none", "blocks": {"notes": {}}}


class Hashing:
    """A stand-in that counts its work, and can fail partway."""

    def __init__(self, name, width, fails_after=None):
        self.name, self.width, self.fails_after, self.embedded = name, width, fails_after, 0

    def embed(self, texts, *, query=False):
        if self.fails_after is not None and self.embedded >= self.fails_after:
            raise OSError("out of credit")
        self.embedded += len(texts)
        return [[zlib.crc32(f"{self.name}{n}{text}".encode()) % 101 - 50 for n in range(self.width)] for text in texts]


def texts(memory):
    runtime._processes.clear()  # as a new process would read them
    return [passage.text for passage in memory.archive]


def archive_of(memory):
    return LanceArchive(memory.core.store, memory.archive.location)


def run(place, *arguments):
    return CliRunner().invoke(main, [*arguments, *(f"--{name}={value}" for name, value in place.items())])


@pytest.fixture
def filled(open_memory, tmp_path):
    """Two drains' worth of passages, in an archive that is a folder."""
    memory = open_memory(KEYWORDS, archive=tmp_path / "archive")
    for batch in ["apples", "pears"], ["plums"]:
        memory.archive.insert_many(batch)
        memory.maintain()
    return memory


def newest(memory, pattern):
    return max(Path(memory.archive.location).rglob(pattern), key=lambda path: path.stat().st_mtime_ns)


def drop_cache(memory):
    if folder := memory.core.store.folder:
        shutil.rmtree(folder / "cache")


DAMAGE = {
    "empty manifest": lambda memory: newest(memory, "*.manifest").write_bytes(b""),
    "half a manifest": lambda memory: (path := newest(memory, "*.manifest")).write_bytes(path.read_bytes()[:99]),
    "torn data": lambda memory: newest(memory, "data/*.lance").write_bytes(b"\0" * 50),
    "deleted data": lambda memory: newest(memory, "data/*.lance").unlink(),
    "deleted archive": lambda memory: shutil.rmtree(memory.archive.location),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_archive_is_mended_from_the_cache(filled, damage):
    if filled.core.store.folder is None:
        pytest.skip("only a store in a folder has cache files")
    assert filled.doctor() == []
    DAMAGE[damage](filled)
    with pytest.raises(StoreError, match="doctor"):
        texts(filled)
    assert {finding.mended for finding in filled.doctor(dry_run=True)} == {False}
    assert {finding.mended for finding in filled.doctor()} == {True}
    filled.maintain()
    assert texts(filled) == ["apples", "pears", "plums"]
    assert filled.doctor() == []


@pytest.mark.parametrize("damage", ["empty manifest", "torn data"])
def test_lost_text_is_named_and_given_up_only_when_asked(filled, damage):
    filled.call("memory_insert", {"label": "notes", "new_string": "figs"})
    filled.call("memory_archive", {"label": "notes", "text": "figs"})
    lost = filled.archive.insert("dates")
    filled.maintain()
    DAMAGE[damage](filled)
    drop_cache(filled)
    assert any(lost in finding.problem and not finding.mended for finding in filled.doctor())
    assert len(filled.archive) == 5
    assert all(finding.mended for finding in filled.doctor(drop_lost=True))
    assert texts(filled) == ["apples", "pears", "plums", "figs"]  # the last from its block's history
    assert filled.archive.search("figs")[0].text == "figs"


@pytest.mark.parametrize("file", ["*invert.lance", "auxiliary.idx", "page_data.lance"])
def test_a_damaged_index_is_built_again(open_memory, tmp_path, monkeypatch, file):
    monkeypatch.setattr(lance, "INDEXED_FROM", 300)
    memory = open_memory(embedder=Hashing("a", 16), archive=tmp_path / "archive")
    memory.archive.insert_many(f"note {number}" for number in range(300))
    memory.maintain()
    newest(memory, file).write_bytes(b"")
    [finding] = memory.doctor()
    assert finding.mended and "index" in finding.problem
    assert memory.doctor() == [] and archive_of(memory).using(lambda table: len(table.list_indices())) == 5


def test_a_store_restored_from_before_a_purge_finds_its_text_in_the_new_table(filled):
    old = archive_of(filled).table_name()
    filled.purge(text="pears")
    with filled.core.store.write() as connection:
        set_property(connection, lance.TABLE_PROPERTY, old)
    assert {finding.mended for finding in filled.doctor()} == {True}
    assert texts(filled) == ["apples", "plums"] and filled.doctor() == []


def test_repeated_rows_are_harmless_and_removed(filled):
    archive_of(filled).using(lambda table: table.add(table.to_arrow()))
    assert texts(filled) == ["apples", "pears", "plums"]
    assert [finding.mended for finding in filled.doctor()] == [True]
    assert archive_of(filled).using(lambda table: table.count_rows()) == 3


def test_the_command_exits_with_1_while_a_fault_is_left(open_memory, place):
    memory = open_memory(KEYWORDS)
    assert "is sound" in run(place, "doctor").output
    with memory.core.store.write() as connection:
        connection.execute(update(schema.blocks).values(entries="[["))
    result = run(place, "doctor")
    assert result.exit_code == 1 and "agent:default" in result.output


def test_doctor_creates_no_store_and_closes_an_exposed_one(open_memory, tmp_path):
    assert "no store" in run({"store": tmp_path / "typo"}, "doctor").output
    assert not (tmp_path / "typo").exists()
    memory = open_memory(KEYWORDS, store=tmp_path / "open", archive=None)
    for path in tmp_path / "open", tmp_path / "open" / "memory.db":
        path.chmod(0o755)
    assert [finding.mended for finding in memory.doctor()] == [True]
    assert not (tmp_path / "open" / "memory.db").stat().st_mode & 0o007


def test_a_damaged_sqlite_index_is_rebuilt_and_a_ruined_file_is_named(tmp_path):
    code = "import sys, memshelf; memshelf.Memory({'a': {}}, sys.argv[1]).archive.insert('tea')"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    database = sqlite3.connect(tmp_path / "memory.db", isolation_level=None)
    database.execute("PRAGMA writable_schema=ON")
    database.execute("UPDATE sqlite_master SET sql=replace(sql, 'position)', 'at)') WHERE name='records_by_position'")
    database.close()
    result = run({"store": tmp_path}, "doctor")
    assert result.exit_code == 0 and "rebuild its indexes" in result.output

    (tmp_path / "ruined").mkdir()
    (tmp_path / "ruined" / "memory.db").write_bytes(b"not a database" * 99)
    assert "restore the folder from a backup" in run({"store": tmp_path / "ruined"}, "doctor").output


def test_a_store_of_a_newer_format_is_refused(open_memory, place):
    with open_memory().core.store.write() as connection:
        set_property(connection, "format", str(schema.FORMAT + 1))
    with pytest.raises(StoreError, match="Upgrade memshelf"):
        Store(str(place["store"]))


def test_the_command_gives_a_keyword_store_the_real_model(open_memory, place, tmp_path):
    old, other = open_memory(KEYWORDS), open_memory(KEYWORDS, agent="other")
    old.archive.insert_many(["My dog is called Rex.", "The invoice is overdue. " * 150, "I play the cello."])
    other.archive.insert("We sail on Sundays.")
    old.maintain()
    old.archive.insert("The oven is broken.")
    new = open_memory({"notes": {}})
    with pytest.raises(ConfigError, match="memshelf reindex"):
        new.archive.search("pet")
    (tmp_path / "new.yaml").write_text("notes: {}")
    assert "5 passages" in run(place, "reindex", f"--config={tmp_path / 'new.yaml'}").output
    for query, word in {"pet": "dog", "musical instrument": "cello", "kitchen appliance": "oven"}.items():
        assert word in new.archive.search(query)[0].text
    assert open_memory({"notes": {}}, agent="other").archive.search("boat")[0].text == "We sail on Sundays."
    assert "already" in run(place, "reindex", f"--config={tmp_path / 'new.yaml'}").output
    assert new.doctor() == []


@pytest.mark.parametrize("width", [8, 16])
def test_a_stopped_reindex_resumes_and_the_old_embedder_serves_until_it_ends(open_memory, monkeypatch, width):
    monkeypatch.setattr(rebuild, "_EMBEDDED_AT_ONCE", 10)
    old = open_memory(embedder=Hashing("old", 8))
    old.archive.insert_many(f"note {number}" for number in range(50))
    old.maintain()
    with pytest.raises(ModelError):
        open_memory(embedder=Hashing(f"new {width}", width, fails_after=30)).archive.reindex()
    old.archive.insert("drained meanwhile")
    old.maintain()
    old.archive.insert("embedded meanwhile")
    assert old.archive.search("note 7")[0].text == "note 7"

    new = open_memory(embedder=(embedder := Hashing(f"new {width}", width)))
    assert new.archive.reindex() == 52
    assert embedder.embedded == 1 + 20 + 2  # a probe for the width, the rest, and the two newcomers
    with pytest.raises(ConfigError, match="embedded with new"):
        old.archive.search("note 7")
    rows = archive_of(new).using(lambda table: table.to_arrow()).to_pylist()
    assert len(rows) == 52 and not archive_of(new).spare_tables()
    for row in rows:
        assert row["vector"] == pytest.approx(new.core.archive.embed([row["text"]])[0].tolist())


def test_a_purge_also_clears_the_table_of_an_unfinished_reindex(open_memory, monkeypatch):
    monkeypatch.setattr(rebuild, "_EMBEDDED_AT_ONCE", 1)
    old = open_memory(embedder=Hashing("old", 8))
    secret, _ = old.archive.insert_many(["secret", "other"])
    old.maintain()
    with pytest.raises(ModelError):
        open_memory(embedder=Hashing("new", 8, fails_after=2)).archive.reindex()
    assert archive_of(old).spare_tables()
    old.purge(secret)
    assert not archive_of(old).spare_tables()
    plain = open_memory(KEYWORDS)
    assert plain.archive.reindex() == 1
    assert [hit.text for hit in plain.archive.search("other secret")] == ["other"]


def test_two_stores_may_share_one_archive(open_memory, tmp_path):
    one, other = (open_memory(KEYWORDS, store=tmp_path / name, archive=tmp_path / "both") for name in "ab")
    for memory in one, other:
        memory.archive.insert(repr(memory))
        memory.maintain()
    one.purge(everything=True)
    assert texts(other) == [repr(other)]
