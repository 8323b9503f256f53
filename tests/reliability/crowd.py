"""Many processes and threads on one block and one archive, with maintenance and a slow rethinker running.

python tests/reliability/crowd.py STORE PROCESSES THREADS ROUNDS
"""

import multiprocessing
import re
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from memshelf import Memory

BLOCKS = {"log": {"limit": 1_500, "overflow": ["rethink", "archive"], "shared": True}, "count": {"value": "Count: 0."}}


def slow_rethinker(prompt):
    """Keeps the last line that it was shown, and takes long enough for others to write meanwhile."""
    time.sleep(0.05)
    return re.findall(r"Parcel \w+ has left\.", prompt)[-1]


def add_one(memory):
    """A replace that comes too late is refused, so it works as a compare-and-set."""
    while True:
        old = memory.blocks["count"].value
        edit = {"label": "count", "old_string": old, "new_string": f"Count: {int(old[7:-1]) + 1}."}
        result = memory.call("memory_replace", edit)
        if not result.is_error:
            return
        assert "does not hold" in result.text, result.text


def thread(memory, name, rounds, latest):
    for round in range(rounds):
        memory.blocks["log"].insert(f"Parcel {name}x{round} has left.")
        assert len(memory.blocks["log"].value) <= 1_500
        add_one(memory)
        memory.archive.insert(f"Ticket {name}y{round} is open.")
        theirs, latest["ticket"] = latest.get("ticket"), f"{name}y{round}"
        if theirs:  # most likely another process's
            assert memory.archive.search(f"ticket {theirs}")[0].text == f"Ticket {theirs} is open."


def process(store, number, threads, rounds, latest, start):
    start.wait()  # so that they all create the store at once
    with Memory(BLOCKS, store, rethinker=slow_rethinker) as memory, ThreadPoolExecutor(threads) as pool:
        names = [f"p{number}t{each}" for each in range(threads)]
        working = [pool.submit(thread, memory, name, rounds, latest) for name in names]
        while not all(each.done() for each in working):
            memory.maintain()
            time.sleep(1)
        for each in working:
            each.result()


def main(store, processes, threads, rounds):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        shared = threads, rounds, manager.dict(), manager.Barrier(processes)
        for running in [pool.submit(process, store, number, *shared) for number in range(processes)]:
            running.result()
    with Memory(BLOCKS, store) as memory:
        texts = [each.text for each in (*memory.blocks["log"].entries, *memory.archive)]
        total = processes * threads * rounds
        assert len(texts) == len(set(texts)), Counter(texts).most_common(3)
        assert Counter(text.split()[0] for text in texts) == {"Parcel": total, "Ticket": total}
        assert memory.blocks["count"].value == f"Count: {total}."
        assert memory.doctor(dry_run=True) == []
    print(f"{processes} processes of {threads} threads: {3 * total:,} writes, none lost or repeated")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
