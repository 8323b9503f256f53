"""Whether latency, memory, open files and disk stay in step with the data. Linux only.

python benchmarks/growth.py [CALLS] [AGENTS]
"""

import os
import random
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import Clock, call, median_ms, milliseconds, print_table

from memshelf import Memory

BLOCKS = {"notes": {"limit": 2_000}, "log": {"rotate": {"keep_last": 10}}, "status": {"value": "Step 0."}}
WORDS = ["order", "refund", "invoice", "parcel", "meeting", "printer", "password", "delay", "upgrade", "contract"]
STAGES = 5

chance = random.Random(0)


def sentence() -> str:
    return f"The {chance.choice(WORDS)} for client {chance.randrange(10**6)} needs a {chance.choice(WORDS)}."


def held() -> list[str]:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return [f"{pages * os.sysconf('SC_PAGESIZE') / 1e6:.0f}", str(len(list(Path("/proc/self/fd").iterdir())))]


def megabytes(store: str) -> float:
    """Without SQLite's log, which is reused and so does not grow with the data."""
    return sum(path.stat().st_size for path in Path(store).rglob("*") if not path.name.endswith("-wal")) / 1e6


def mixed_calls(store: str, calls: int):
    memory, step = Memory(BLOCKS, store), 0
    for stage in range(1, STAGES + 1):
        times = {"insert": [], "replace": [], "view": [], "search": []}
        for kind in chance.choices(list(times), [4, 3, 2, 1], k=calls // STAGES):
            step += kind == "replace"
            tool, arguments = {
                "insert": ("memory_insert", {"label": chance.choice(["notes", "log"]), "new_string": sentence()}),
                "replace": ("memory_replace", {"label": "status", "old_str": f" {step - 1}.", "new_str": f" {step}."}),
                "view": ("memory_view", {"label": "notes"}),
                "search": ("archival_memory_search", {"query": sentence()}),
            }[kind]
            times[kind].append(milliseconds(call, memory, tool, **arguments))
        medians = (f"{median(each):.1f}" for each in times.values())
        yield [f"{stage * calls // STAGES:,}", f"{len(memory.archive):,}", *medians, *held(), f"{megabytes(store):.0f}"]
    memory.close()


def edits(store: str, name: str, blocks: dict) -> list[str]:
    with Memory({"context_window": 200_000, "blocks": blocks}, store, clock=Clock(), embedder="none") as memory:
        before, labels = megabytes(store), list(blocks)

        def insert(_):
            call(memory, "memory_insert", label=chance.choice(labels), new_string=sentence())

        first, _, last = (median_ms(insert, range(1_000)) for _ in range(3))
    return [name, f"{first:.1f}", f"{last:.1f}", f"{(megabytes(store) - before) * 1e6 / 3_000:,.0f}"]


def requests(store: str, agents: int):
    def serve(agent):
        with Memory(BLOCKS, store, f"agent{agent}") as memory:
            memory.archive.insert(sentence())
            assert memory.archive.search(sentence()) and memory.render()

    for stage in range(STAGES):
        served = range(stage * agents // STAGES, (stage + 1) * agents // STAGES)
        yield [f"{served.stop:,}", f"{median_ms(serve, served):.1f}", *held()]


def main(calls: int = 100_000, agents: int = 5_000) -> None:
    full = {"limit": 100_000, "threshold": "100%", "value": "\n".join(sentence() for _ in range(2_000))}
    shapes = {
        "500 blocks": {f"block{number}": {"limit": 500} for number in range(500)},
        "A 100,000-character block": {"large": full},
    }
    with tempfile.TemporaryDirectory() as folder:
        header = ["Agents", "Open, insert, search and render, ms", "Memory, MB", "Open files"]
        print_table(header, requests(f"{folder}/server", agents))
        header = ["Shape", "First 1,000 inserts, ms", "Third 1,000, ms", "Disk for each, bytes"]
        print_table(header, (edits(f"{folder}/{name}", name, blocks) for name, blocks in shapes.items()))
        header = [
            "Calls",
            "Passages",
            "Insert, ms",
            "Replace, ms",
            "View, ms",
            "Search, ms",
            "Memory, MB",
            "Open files",
        ]
        print_table([*header, "Disk, MB"], mixed_calls(f"{folder}/mixed", calls))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
