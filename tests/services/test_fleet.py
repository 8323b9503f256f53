"""Four workers serve many agents, any turn on any worker, while the servers and the workers themselves are killed."""

import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from memshelf import Memory, StoreError
from memshelf.archival.storage.lance import LanceArchive

pytestmark = pytest.mark.services

AGENTS, WORKERS, TURNS = 1_000, 4, 2
BLOCKS = {"notes": {"limit": 30}}  # room for one line, so each later one moves another to the archive
KILLED = 9


def acknowledged(folder, agent):
    """The worker and the two marks of each of the agent's finished turns."""
    path = folder / str(agent)
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def take_turn(folder, agent, worker):
    with Memory(BLOCKS, agent=f"agent {agent}") as memory:
        for _, _, stored in acknowledged(folder, agent):
            assert memory.archive.search(stored)[0].text == f"Order {stored} has shipped."
        written, stored = uuid.uuid4().hex[:16], uuid.uuid4().hex[:16]
        memory.blocks["notes"].insert(written)
        memory.archive.insert(f"Order {stored} has shipped.")
    with (folder / str(agent)).open("a") as file:
        file.write(f"{worker} {written} {stored}\n")
    (folder / "turns" / written).touch()


def serve(folder, worker):
    add = LanceArchive.add

    def add_and_perhaps_die(*arguments):
        add(*arguments)
        if (folder / "die").exists():  # LanceDB has the batch, and the inbox has not let go of it
            (folder / "die").unlink()
            os._exit(KILLED)

    LanceArchive.add = add_and_perhaps_die
    for turn in range(TURNS):
        for agent in range((worker + turn) % WORKERS, AGENTS, WORKERS):
            while str(worker) not in [by for by, _, _ in acknowledged(folder, agent)]:
                try:
                    take_turn(folder, agent, worker)
                except StoreError as error:
                    (folder / ("s3 failed" if "s3://" in str(error) else "postgres failed")).touch()
                    time.sleep(0.2)


def test_four_workers_serve_a_thousand_agents_through_faults(place, outage, tmp_path):
    (tmp_path / "turns").mkdir()
    settings = os.environ | {"MEMSHELF_STORE": place["store"], "MEMSHELF_ARCHIVE": place["archive"]}
    kills = []

    def start(worker):
        return subprocess.Popen([sys.executable, __file__, tmp_path, str(worker)], env=settings)

    def wait_for(condition):
        deadline = time.monotonic() + 600
        while not condition():
            for worker, process in enumerate(workers):
                if process.poll() == KILLED:
                    kills.append(worker)
                    workers[worker] = start(worker)
                assert not workers[worker].returncode and time.monotonic() < deadline
            time.sleep(0.05)

    def has_done(share):
        return lambda: len(list(tmp_path.glob("turns/*"))) >= share * AGENTS * TURNS

    workers = [start(worker) for worker in range(WORKERS)]
    try:
        wait_for(has_done(0.1))
        with outage("postgres"):
            wait_for((tmp_path / "postgres failed").exists)
        (tmp_path / "die").touch()
        wait_for(lambda: kills and has_done(0.4)())
        Memory(BLOCKS, **place).maintain()  # so that second turns need the archive
        with outage("s3"):
            wait_for((tmp_path / "s3 failed").exists)
        wait_for(lambda: all(process.poll() == 0 for process in workers))
    finally:
        for process in workers:
            process.kill()

    checker = Memory(BLOCKS, **place)
    checker.maintain()
    assert checker.doctor(dry_run=True) == []  # every listed passage is in LanceDB, and once
    rows = LanceArchive(checker.core.store, place["archive"]).using(lambda table: table.to_arrow()).to_pylist()
    for agent in range(AGENTS):
        archived = [row["text"] for row in rows if row["scope"] == f"agent:agent {agent}"]
        kept = "\n".join([Memory(BLOCKS, agent=f"agent {agent}", **place).render(), *archived])
        turns = acknowledged(tmp_path, agent)
        assert [kept.count(mark) for _, *marks in turns for mark in marks] == [1] * 2 * TURNS


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
