"""What only PostgreSQL and object storage can show. The tests in the other folders run on them too."""

import logging
import os
import subprocess
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from sqlalchemy import select

from memshelf import Memory, MemshelfError, StoreError
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.upkeep import runtime
from memshelf.base.store.database import Store
from memshelf.base.store.schema import owners
from memshelf.cli import main

pytestmark = pytest.mark.services

BLOCKS = {"embedder": "none", "blocks": {"notes": {"limit": 40}}}
SECRETS = "dummy-password", "dummy-secret-key", "dummy-key-id", "hunter2"


def write(memory, text, label="notes"):
    result = memory.call("memory_insert", {"label": label, "new_string": text})
    assert not result.is_error, result.text


def as_another_worker():
    runtime._processes.clear()


def cli(place, *words):
    return CliRunner().invoke(main, [*map(str, words), *(f"--{name}={value}" for name, value in place.items())])


def test_the_object_store_honours_conditional_puts():
    """LanceDB's commits depend on it."""
    keys = f"{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}"
    put = ["curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", "-X", "PUT", "-d", "x", "-u", keys]
    put += ["--aws-sigv4", "aws:amz:us-east-1:s3", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    put += ["-H", "If-None-Match: *", f"{os.environ['AWS_ENDPOINT']}/memshelf/{uuid.uuid4()}"]
    racing = [subprocess.Popen(put, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert sorted(each.communicate()[0] for each in racing) == ["200"] + ["412"] * 7


def test_workers_may_create_the_store_at_once(place):
    with ThreadPoolExecutor(4) as threads:
        assert len(list(threads.map(Store, [place["store"]] * 4))) == 4


def test_an_agent_waits_for_its_own_writers_only(open_memory):
    busy, free = open_memory(BLOCKS, agent="busy"), open_memory(BLOCKS, agent="free")
    with ThreadPoolExecutor(2) as threads:
        with busy.core.store.write() as connection:
            connection.execute(select(owners).filter_by(agent="busy").with_for_update())
            waiting = threads.submit(write, busy, "later")
            threads.submit(lambda: (write(free, "now"), free.archive.insert("now"), free.maintain())).result(60)
            assert "later" not in busy.render() and not waiting.done()
        waiting.result(60)
    assert busy.blocks["notes"].value == "later"


def test_inserts_that_commit_in_any_order_are_all_found(open_memory):
    reader = open_memory(BLOCKS)

    def work(thread):
        memory = open_memory(BLOCKS)
        for number in range(15):
            passage_id = memory.archive.insert(f"ticket T{thread}-{number:03}")
            assert reader.archive.search(f"T{thread}-{number:03}")[0].id == passage_id

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))


def test_shared_blocks_new_agents_new_jobs_and_purges_never_deadlock(open_memory):
    shared = {label: {"shared": True, "limit": 40} for label in ("b", "a")}
    blocks = {"embedder": "none", "blocks": {**shared, "task": {"kind": "state"}}}
    together = threading.Barrier(6, timeout=60)

    def work(thread):
        for number in range(8):
            together.wait()
            memory = open_memory(blocks, agent=f"agent {thread % 2}-{number // 4}")
            memory.state("task", job=f"job {number}").observe(f"Step {number} of thread {thread} is done.")
            write(memory, f"<{thread}-{number}>", "ab"[thread % 2])
            if thread == 0 and number % 4 == 3:
                memory.purge(memory.archive.insert("a passing thought"))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    memory = open_memory(blocks)
    kept = memory.render() + "".join(passage.text for passage in memory.archive)
    assert {kept.count(f"<{thread}-{number}>") for thread in range(6) for number in range(8)} == {1}


def test_without_object_storage_writes_wait_and_a_search_is_whole_or_fails(open_memory, outage):
    memory = open_memory({"embedder": "none", "blocks": {"notes": {"limit": 40, "promote_after": 1}}})
    memory.archive.insert("note from before")
    memory.maintain()
    assert memory.archive.search("note")
    with outage("s3"):
        for number in range(10):
            write(memory, f"note number {number}")
        assert len(memory.archive.search("note", 50)) == len(memory.archive) > 5  # this worker holds the rest
        with pytest.raises(StoreError, match="wait safely"):
            memory.maintain()
        with pytest.raises(StoreError):
            memory.doctor(drop_lost=True)  # an outage is not damage
        as_another_worker()
        with pytest.raises(StoreError, match=r"s3://memshelf.*does not answer"):
            memory.archive.search("note")
    memory.maintain()
    assert memory.archive.summary().waiting == 0
    kept = memory.render() + "".join(hit.text for hit in memory.archive.search("note", 50))
    assert all(text in kept for text in ["note from before", *(f"note number {number}" for number in range(10))])


def test_calls_fail_clearly_while_postgresql_is_down_and_then_recover(open_memory, outage):
    memory = open_memory(BLOCKS)
    write(memory, "before")
    with outage("postgres"):
        for call in memory.render, lambda: memory.archive.insert("lost?"), lambda: memory.archive.search("before"):
            with pytest.raises(StoreError, match="server is up"):
                call()
    write(memory, "after")
    with outage("postgres"):
        pass  # a restart between two calls goes unnoticed
    assert (memory.blocks["notes"].value, len(memory.archive)) == ("before\nafter", 0)


def test_a_maintainer_that_lost_its_lock_lets_go_of_nothing(open_memory, monkeypatch):
    memory = open_memory(BLOCKS)
    memory.archive.insert("first")
    memory.maintain()
    memory.archive.insert("second")
    add = LanceArchive.add

    def add_and_be_cut_off(*arguments):
        add(*arguments)
        with memory.core.store.read() as connection:
            holder = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 'facts'::regclass"
            connection.exec_driver_sql(f"SELECT pg_terminate_backend(({holder}), 10000)")

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(LanceArchive, "add", add_and_be_cut_off)
        memory.maintain()
    assert memory.archive.summary().waiting == 1
    memory.maintain()
    assert [passage.text for passage in memory.archive] == ["first", "second"] and memory.doctor() == []


def test_credentials_appear_nowhere(open_memory, place, tmp_path, monkeypatch, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    memory = open_memory(BLOCKS)
    memory.archive.insert("tea")
    memory.maintain()
    shown = [repr(memory), repr(memory.report())]
    for command in ["doctor"], ["report"], ["report", "--json"], ["export", tmp_path / "backup.jsonl"]:
        result = cli(place, *command)
        assert result.exit_code == 0, result.output
        shown.append(result.output)
    shown.append((tmp_path / "backup.jsonl").read_text())

    server = place["store"].partition("@")[2]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    as_another_worker()
    for store in [
        place["store"],  # with the wrong key for S3
        f"postgresql://memshelf:hunter2@{server}",
        f"postgresql://memshelf@{server}&password=hunter2",
        f"postgresql://memshelf:a@hunter2@{server}",
        f"postgresql:/memshelf:hunter2@{server}",
        f"mysql://memshelf:hunter2@{server}",
        "host=127.0.0.1 password=hunter2",
    ]:
        with pytest.raises(MemshelfError) as caught:
            list(Memory(BLOCKS, store, archive=place["archive"]).archive)
        shown += [*traceback.format_exception_only(caught.value), repr(caught.value.__cause__)]
        shown.append(cli(place | {"store": store}, "search", "tea").output)
    shown += [caplog.text, *capfd.readouterr(), *map(str, tmp_path.iterdir())]
    assert [text for text in shown if any(secret in text for secret in SECRETS)] == []


def test_an_embedded_store_moves_here_and_back(place, tmp_path):
    blocks = {"notes": {"limit": 40}, "team": {"shared": True}, "task": {"kind": "state"}}
    first, last = ({"store": tmp_path / name, "archive": tmp_path / name / "archive"} for name in ("first", "last"))
    for agent in "app", "o'clock":
        with Memory(blocks, agent=agent, **first) as memory:
            for number in range(6):
                write(memory, f"{agent} note {number}")
            write(memory, f"{agent} was here", "team")
            memory.state("task", job="j").start("Refund invoice 42")
            memory.conversation("c1").add({"role": "user", "content": "会议改到星期四下午"})
            memory.archive.link(*memory.archive.insert_many(["My dog is called Rex.", f"{agent} likes tea."]))
            memory.maintain()
            memory.archive.forget(memory.archive.insert("A mistake."))

    def seen(where):
        with Memory(None, agent="o'clock", **where) as memory:
            memory.maintain()
            assert memory.archive.search("pet")[0].text == "My dog is called Rex."
            state = dict(memory.state("task", job="j"))
            return memory.render(), state, list(memory.archive), memory.blocks.history("notes")

    for number, (source, target) in enumerate([(first, place), (place, last)]):
        for where, command in (source, "export"), (target, "import"):
            result = cli(where, command, tmp_path / f"{number}.jsonl")
            assert result.exit_code == 0, result.output
        assert seen(target) == seen(first)
