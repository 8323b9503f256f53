"""Each feature's median time from Python and as a tool call, on a small store and on a large one.

python benchmarks/features.py

The large store has 50 blocks, 5,000 passages and a block of 1,000 entries. Every write is durable.
"""

import random
import tempfile
from itertools import count

from measuring import call, median_ms, print_table

from memshelf import Memory

TIMES = 200
PEOPLE = ["Ada", "Grace", "Linus", "Mei", "Omar", "Priya", "Sven", "Tariq"]
DEEDS = ["moved", "cancelled", "approved", "queried", "paid for", "reviewed", "returned", "renewed"]
THINGS = ["the boiler", "a lease", "the June audit", "a printer", "two tickets", "the roof repair", "a course"]

chance, numbers = random.Random(1), count()


def sentence() -> str:
    return f"{chance.choice(PEOPLE)} {chance.choice(DEEDS)} {chance.choice(THINGS)} in case {next(numbers)}."


def lines(number: int) -> str:
    return "\n".join(sentence() for _ in range(number))


def filled(store: str, blocks: int, passages: int, entries: int) -> Memory:
    defined = {f"block{number}": {"value": lines(10), "overflow": "archive"} for number in range(blocks)}
    defined |= {"status": {"value": lines(20) + "\nStep 0."}, "full": {"limit": 2_000}, "task": {"kind": "state"}}
    defined |= {"working": {"kind": "working", "max_tokens": 500}, "long": {"limit": 100_000}}
    memory = Memory({"context_window": 128_000, "blocks": defined}, store)
    memory.blocks["long"].insert(lines(entries))
    memory.blocks["full"].insert(lines(60))
    memory.archive.insert_many(sentence() for _ in range(passages))
    memory.maintain()
    return memory


def features(memory: Memory) -> dict:
    """For each, the Python call and the tool call."""
    status, full, steps = memory.blocks["status"], memory.blocks["full"], count()
    task = memory.state("task", job="job")
    task.start("Settle the open cases")
    half = memory.report().tokens // 2

    def next_step():
        return f"Step {(step := next(steps))}.", f"Step {step + 1}."

    def tool(name, **fixed):
        return lambda **more: call(memory, name, **fixed, **more)

    replace, insert = tool("memory_replace", label="status"), tool("memory_insert", label="full")
    return {
        "Render, nothing changed": (memory.render, None),
        "Render the best half": (lambda: memory.render("balanced", half), None),
        "Search": (
            lambda: memory.archive.search(sentence()),
            lambda: call(memory, "archival_memory_search", query=sentence()),
        ),
        "Search all three tiers": (lambda: memory.search(sentence()), None),
        "Recall": (lambda: memory.recall(sentence()), lambda: call(memory, "memory_recall", query=sentence())),
        "Report": (memory.report, tool("memory_status")),
        "Edit a block": (
            lambda: status.replace(*next_step()),
            lambda: replace(**dict(zip(("old_string", "new_string"), next_step(), strict=True))),
        ),
        "Update task state": (
            lambda: task.update({"last_error": sentence()}),
            lambda: call(memory, "state_update", label="task", fields={"last_error": sentence()}),
        ),
        "Open the memory and render": (lambda: Memory(None, memory.core.store.name).render(), None),
        "Insert that overflows": (lambda: full.insert(sentence()), lambda: insert(new_string=sentence())),
        "Insert into the archive": (
            lambda: memory.archive.insert(sentence()),
            lambda: call(memory, "archival_memory_insert", content=sentence()),
        ),
        "Remember": (lambda: memory.remember(sentence()), None),
        "Observe": (lambda: task.observe(sentence()), None),
    }


def column(**size: int) -> dict[str, list[str]]:
    times = {}
    with tempfile.TemporaryDirectory() as store, filled(store, **size) as memory:
        for name, ways in features(memory).items():
            times[name] = [f"{median_ms(lambda _, way=way: way(), range(TIMES)):.2f}" if way else "" for way in ways]
            memory.maintain()  # so that no embedding runs behind the next feature
    return times


def best_of_a_thousand() -> list[str]:
    with tempfile.TemporaryDirectory() as store, Memory({"long": {"limit": 100_000}}, store) as memory:
        memory.blocks["long"].insert(lines(1_000))

        def render(_):
            memory.render("balanced", 2_000)

        again = median_ms(render, range(TIMES))
        after_edits = median_ms(render, (memory.blocks["long"].insert(sentence()) for _ in range(20)))
    return [f"{again:.2f}", f"{after_edits:.2f}"]


if __name__ == "__main__":
    small, large = column(blocks=2, passages=100, entries=20), column(blocks=45, passages=5_000, entries=1_000)
    header = ["Median, ms", "Small: Python", "Tool", "Large: Python", "Tool"]
    print_table(header, ([name, *small[name], *large[name]] for name in small))
    print_table(["The best 2,000 tokens of 1,000 entries, ms", "The first time after an edit"], [best_of_a_thousand()])
