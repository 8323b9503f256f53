import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from memshelf.archival.embedding.embedders import EmbedderSettings
from memshelf.archival.search import searcher
from memshelf.archival.storage import cache
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.upkeep import runtime, worker
from memshelf.base.errors import ConfigError, StoreError
from memshelf.base.store.schema import owners, records

NO_MODEL = EmbedderSettings("none")
OPEN = """
import os, sys
from memshelf import Memory
memory = Memory(None, sys.argv[1], archive=sys.argv[2] or None)
archive = memory.archive
"""


@pytest.fixture
def in_another_process(place):
    def run(code):
        command = [sys.executable, "-c", OPEN + code, place["store"], place.get("archive", "")]
        return subprocess.run(command, timeout=120).returncode

    return run


def restart():
    runtime._processes.clear()


def lance_rows(store, place):
    return LanceArchive(store, place.get("archive")).using(lambda table: table.count_rows())


def test_another_processs_insert_is_found_at_once_and_cost_it_no_model(archive, in_another_process):
    archive.insert("apples")
    archive.search("fruit")
    code = "archive.insert('pears'); memory.close(); assert not {'lancedb', 'onnxruntime'} & set(sys.modules)"
    assert in_another_process(code) == 0
    assert archive.search("pears")[0].text == "pears"
    assert in_another_process("archive.insert('plums'); archive.maintain()") == 0
    assert archive.search("plums")[0].text == "plums"


def test_a_kill_between_lancedb_and_the_inbox_repeats_nothing(archive, in_another_process, store, place):
    archive.insert_many(["apples", "pears"])
    code = """
from memshelf.archival.storage.lance import LanceArchive
add = LanceArchive.add
LanceArchive.add = lambda *arguments: add(*arguments) or os._exit(9)
archive.maintain()
"""
    assert in_another_process(code) == 9
    archive.insert("plums")
    archive.maintain()
    assert lance_rows(store, place) == len(archive.search("fruit")) == 3


def test_a_forked_child_can_write_and_search(archive, in_another_process):
    code = """
archive.insert("apples"); archive.search("fruit")
if not os.fork():
    archive.insert("pears")
    sys.exit(len(archive.search("fruit")) != 2)
assert os.wait()[1] == 0 and len(archive.search("fruit")) == 2
"""
    assert in_another_process(code) == 0


def test_single_inserts_reach_lancedb_in_few_files_with_no_upkeep(open_archive, store, monkeypatch):
    monkeypatch.setattr(worker, "_DELAY", 0.01)
    archive = open_archive(embedder=NO_MODEL)
    for number in range(2_000):
        archive.insert(f"note {number}")
    deadline = time.monotonic() + 60
    while archive.summary().waiting >= worker.BATCH and time.monotonic() < deadline:
        time.sleep(0.05)
    assert archive.summary().waiting < worker.BATCH
    assert archive.search("note 17")[0].text == "note 17"
    if store.folder:
        assert len(list(store.folder.rglob("data/*.lance"))) < 30


def test_closing_drains_only_an_overfull_inbox(open_archive, monkeypatch):
    monkeypatch.setattr(worker, "_DELAY", 600)
    archive = open_archive(embedder=NO_MODEL)
    for count, waiting in (300, 300), (2_100, 0):
        archive.insert_many(f"note {number}" for number in range(count))
        archive._core.close()
        assert archive.summary().waiting == waiting


def test_threads_that_insert_search_and_drain_always_find_their_own(archive):
    def work(thread):
        for number in range(12):
            passage_id = archive.insert(f"ticket T{thread}-{number:03}")
            if number % 5 == 4:
                archive.maintain()
            assert archive.search(f"T{thread}-{number:03}")[0].id == passage_id

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert len(archive.search("ticket", 100)) == 48


def test_there_is_one_maintainer_at_a_time(store):
    with store.maintainer() as first, store.maintainer(wait=False) as second:
        assert (first, second) == (True, False)
    with store.maintainer(wait=False) as third:
        assert third


def test_the_cache_file_spares_lancedb_and_may_be_damaged_or_deleted(archive, store, in_another_process):
    if store.folder is None:
        pytest.skip("only a store in a folder has cache files")
    archive.insert_many(["apples", "a long story " * 300])
    archive.maintain()
    expected = archive.search("fruit")
    assert in_another_process("assert len(archive.search('fruit')) == 2 and 'lancedb' not in sys.modules") == 0
    [file] = (store.folder / "cache").iterdir()
    assert os.name == "nt" or file.stat().st_mode & 0o077 == 0
    for damage in (lambda: file.write_bytes(file.read_bytes()[:-9]), file.unlink):
        damage()
        restart()
        assert archive.search("fruit") == expected
        assert len(cache.read_cache(store, "agent:default", file.suffix[1:])) == 2


def test_a_new_epoch_drops_what_was_cached(archive, store):
    gone, kept = archive.insert_many(["apples", "pears"])
    archive.maintain()
    archive.search("fruit")
    with store.write() as connection:
        connection.execute(records.delete().where(records.c.id == gone))
        connection.execute(update(owners).values(epoch="new"))
    assert [hit.id for hit in archive.search("fruit")] == [kept]
    assert not store.folder or [file.suffix for file in (store.folder / "cache").iterdir()] == [".new"]


def test_only_so_many_agents_indexes_stay_in_memory(open_archive, monkeypatch):
    monkeypatch.setattr(searcher, "_MOST_INDEXES", 3)
    archives = [open_archive(f"agent {number}", embedder=NO_MODEL) for number in range(6)]
    for archive in archives * 2:
        archive.insert("tea")
        assert archive.search("tea")
    assert len(archives[0]._core.archive.runtime.searcher._indexes) == 3


def test_a_missing_archive_is_an_error_and_not_an_empty_result(archive, store):
    if store.folder is None:
        pytest.skip("deletes the store's own folders")
    archive.insert("apples")
    archive.maintain()
    shutil.rmtree(store.folder / "archive")
    shutil.rmtree(store.folder / "cache")
    restart()
    with pytest.raises(StoreError, match="archive"):
        archive.search("apples")


def test_keys_in_the_archives_url_are_refused_and_not_repeated(store):
    with pytest.raises(ConfigError) as caught:
        LanceArchive(store, "s3://key:hunter2@bucket/prefix")
    assert "hunter2" not in str(caught.value)


def test_lancedbs_files_are_synced_before_the_inbox_lets_go(archive, store, tmp_path):
    if store.folder is None or not shutil.which("strace"):
        pytest.skip("needs a store in a folder, and strace")
    archive.insert("apples")
    log, traced = tmp_path / "calls", "fsync,fdatasync,link,linkat,rename,renameat,renameat2"
    drain = [sys.executable, "-c", OPEN + "archive.maintain(); os._exit(0)", store.folder, ""]
    subprocess.run(["strace", "-fy", "--seccomp-bpf", "-o", log, "-e", traced, *drain], check=True)
    calls = log.read_text().splitlines()
    lets_go = max(number for number, call in enumerate(calls) if "memory.db-wal" in call)  # the last commit
    assert archive.summary().waiting == 0

    def is_synced(path, among):
        return any("sync(" in call and f"<{path}>" in call for call in among)

    files = [path for path in (store.folder / "archive").rglob("*") if path.is_file()]
    assert {".lance", ".manifest"} <= {path.suffix for path in files}
    for path in files:  # each is written under another name, synced, and named; then its folder is synced
        named = max(number for number, call in enumerate(calls) if f'"{path}"' in call)
        assert is_synced(calls[named].split('"')[1], calls[:named]) and is_synced(path.parent, calls[named:lets_go])


def test_a_fork_waits_for_other_threads_and_a_child_of_a_transaction_refuses(archive, store, in_another_process):
    if store.folder is None:
        pytest.skip("only SQLite has locks that a child could mistake for its own")
    code = """
import threading, time
from memshelf.base.errors import StoreError
inside = threading.Event()
def slow_batch(_):
    inside.set(); time.sleep(0.3)
threading.Thread(target=archive.insert_many, args=(["apples"], slow_batch)).start()
inside.wait()
if not os.fork():
    archive.insert("pears")
    os._exit(len(archive) != 2)
assert os.wait()[1] == 0
with memory.core.store.snapshot():
    if not os.fork():
        try:
            archive.insert("plums")
        except StoreError as error:
            os._exit("spawn" not in str(error))
        os._exit(1)
assert os.wait()[1] == 0 and len(archive) == 2
"""
    assert in_another_process(code) == 0
