"""Kills a busy process at random moments, and checks the store from a new process after each.

python tests/reliability/crashes.py FOLDER KILLS [WORK...]

SEED chooses other delays before the kills. The same delay may still end a process at another point in its work.
"""

import itertools
import multiprocessing
import os
import random
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from memshelf import Memory
from memshelf.transfer import export_memory, import_memory

BLOCKS = {"log": {"limit": 400}}
KILLS_FOR_A_STORE = 10
SEEDED = 150  # passages that are there before a re-embedding or an import
EMBEDDERS = [{"engine": "onnx"}, {"engine": "onnx", "passage_prefix": "note: "}]

os.environ["PYTHONWARNINGS"] = "ignore:lancedb fork"  # the server that forks has only imported it
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["memshelf.memory", "memshelf.transfer", "lancedb", "onnxruntime"])


def text_of(mark):
    return f"Parcel {mark} has left.\n  Parcel {mark} is paid."


def write(memory, mark):
    if mark.endswith(("0", "5")):
        memory.archive.insert(text_of(mark))
    else:
        memory.blocks["log"].insert(text_of(mark))


def seed(store, tell):
    with Memory(BLOCKS, store) as memory:
        for number in range(SEEDED):
            write(memory, f"m0x{number}")
            tell(f"m0x{number}")
        memory.maintain()


def writing(store, round, tell):
    memory = Memory(BLOCKS, store)
    tell("ready")
    for number in itertools.count():
        write(memory, f"m{round}x{number}")
        tell(f"m{round}x{number}")


def draining(store, round, tell):
    """Nearly all of its time goes to embedding, adding to LanceDB and compacting."""
    memory = Memory(BLOCKS, store)
    for number in itertools.count():
        write(memory, f"m{round}x{number}")
        tell(f"m{round}x{number}")
        memory.maintain()
        if number == 0:
            tell("ready")


def reembedding(store, round, tell):
    memories = [Memory(BLOCKS, store, embedder=embedder) for embedder in EMBEDDERS]
    for memory in memories:
        memory.core.archive.embed(["Loads the model."])
    tell("ready")
    for memory in itertools.cycle(memories):
        memory.archive.reindex()


def importing(store, round, tell):
    tell("ready")
    for number in itertools.count():
        import_memory(store / "backup.jsonl", store / f"copy{round}x{number}")


WORK = {work.__name__: work for work in (writing, draining, reembedding, importing)}
LONGEST_LIFE = {writing: 0.2, draining: 0.4, reembedding: 1.5, importing: 0.2}  # seconds


def prepare(work, store, tell):
    if work in (reembedding, importing):
        seed(store, tell)
        export_memory(store / "backup.jsonl", store)


def check(store, acknowledged, *, search):
    with Memory(BLOCKS, store, embedder="none") as memory:
        block = memory.blocks["log"]
        texts = [each.text for each in (*block.entries, *memory.archive)]
        marks = Counter(re.search(r"m\d+x\d+", text)[0] for text in texts)
        assert len(block.value) <= block.limit
        assert sorted(texts) == sorted(map(text_of, marks)), "a write is there twice, or in part"
        assert not acknowledged - marks.keys(), f"lost: {acknowledged - marks.keys()}"
    if search:
        with Memory(BLOCKS, store) as memory:
            memory.archive.reindex()
            for mark in sorted(acknowledged)[:: len(acknowledged) // 5 + 1]:
                assert memory.search(f"parcel {mark}")[0].text == text_of(mark)
            assert [finding for finding in memory.doctor() if not finding.mended] == []


def verify(work, store, round, acknowledged, is_last):
    check(store, acknowledged, search=is_last)
    if work is importing and (copies := list(store.glob(f"copy{round}x*"))):
        cut_short = max(copies, key=lambda copy: int(copy.name.rpartition("x")[2]))
        with suppress(ValueError):  # it may have finished, and then it overwrites nothing
            import_memory(store / "backup.jsonl", cut_short)
        check(cut_short, acknowledged, search=is_last)


def run(function, *arguments):
    process = processes.Process(target=function, args=arguments)
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == 0, f"{function.__name__} failed"


def told(function, *arguments, life=None):
    """What a process acknowledges before it ends, or before it is killed `life` seconds after it is ready."""
    ours, theirs = processes.Pipe(duplex=False)
    process = processes.Process(target=function, args=(*arguments, theirs.send))
    process.start()
    theirs.close()
    marks = set()
    with suppress(EOFError):
        while True:
            if (mark := ours.recv()) == "ready":
                time.sleep(life)
                process.kill()
            else:
                marks.add(mark)
    process.join()
    assert process.exitcode == (0 if life is None else -9), f"{function.__name__} failed by itself"
    return marks


def main(folder, kills, *names):
    chance, works = random.Random(os.environ.get("SEED", "")), [WORK[name] for name in names or WORK]
    for work in works:
        rounds, writes = int(kills) // len(works), 0
        for round in range(1, rounds + 1):
            if round % KILLS_FOR_A_STORE == 1:
                store = Path(folder, f"{work.__name__}{round}")
                acknowledged = told(prepare, work, store)
                writes += len(acknowledged)
            new = told(work, store, round, life=chance.uniform(0, LONGEST_LIFE[work]))
            acknowledged, writes = acknowledged | new, writes + len(new)
            run(verify, work, store, round, acknowledged, round % KILLS_FOR_A_STORE == 0 or round == rounds)
        print(f"{work.__name__}: {rounds} kills, {writes:,} acknowledged writes, each there once", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
