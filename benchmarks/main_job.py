"""The main job on real input: every turn of each LoCoMo conversation goes through `memory_insert`.

python benchmarks/main_job.py LOCOMO

Four blocks of 2,000 characters, one for each action, take the turns in rotation. After every call the limits and
the budget are checked by a fresh count, and at the end every turn is looked for word for word.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median, quantiles

from datasets_public import locomo_turns
from measuring import Clock, call, milliseconds, print_table

from memshelf import Memory
from memshelf.base.tokens import encoding

BLOCKS = {
    "notes": {"limit": 2_000},
    "topics": {"limit": 2_000, "overflow": ["split", "archive"]},
    "summary": {"limit": 2_000, "overflow": ["rethink", "archive"]},
    "recent": {"limit": 2_000, "rotate": {"older_than": "2 weeks"}},
}


def replay(turns: list[dict], window: int, totals: Counter, times: list[float]) -> None:
    clock, labels = Clock(), list(BLOCKS)
    clock.now = turns[0]["at"]
    definitions = {"context_window": window, "blocks": BLOCKS}
    with tempfile.TemporaryDirectory() as store, Memory(definitions, store, clock=clock) as memory:
        memory.subscribe(lambda action: totals.update([action.kind]))
        for number, turn in enumerate(turns):
            clock.now, label = turn["at"], labels[number % len(labels)]
            times.append(milliseconds(call, memory, "memory_insert", label=label, new_string=turn["text"]))
            tokens = len(encoding().encode_ordinary(memory.render()))
            totals["peak"] = max(totals["peak"], tokens)
            totals["breaches"] += tokens > 0.8 * window
            totals["breaches"] += sum(len(block.value) > block.limit for block in memory.blocks.values())
        memory.maintain()
        kept = [block.value for block in memory.blocks.values()] + [passage.text for passage in memory.archive]
    # A turn of several lines is several entries, which may part.
    everything = "\n".join(kept)
    totals["lost"] += sum(any(line not in everything for line in turn["text"].split("\n")) for turn in turns)


def row(window: int, locomo: Path) -> list:
    totals, times = Counter(), []
    for corpus in locomo_turns(locomo):
        replay(corpus.passages, window, totals, times)
    assert not totals["breaches"] and not totals["lost"], totals
    actions = ", ".join(f"{totals[kind]:,} {kind}" for kind in ("archive", "rotate", "split", "rethink", "park"))
    figures = window, len(times), totals["peak"], totals["breaches"], totals["lost"]
    return [*(f"{each:,}" for each in figures), actions, f"{median(times):.1f} / {quantiles(times, n=100)[-1]:.0f}"]


if __name__ == "__main__":
    header = ["Window", "Turns", "Most tokens", "Breaches", "Turns lost", "Actions", "ms a call, median / 99th"]
    print_table(header, (row(window, Path(sys.argv[1])) for window in (8_000, 2_000)))
