"""The same work on an embedded store and on PostgreSQL with S3, in one run.

tests/services/with_services.sh python benchmarks/services.py [--agents N] [--passages N]

Both servers are on loopback, so a real network adds its round trips to each figure.
"""

import argparse
import os
import random
import tempfile
import uuid

import psycopg
from measuring import call, median_ms, milliseconds, print_table

from memshelf import Memory

BLOCKS = {"persona": {"value": "You are a patient support engineer."}, "human": {"limit": 2_000}}
EACH = 20  # passages for each of the other agents
WORDS = "invoice refund parcel address meeting password printer holiday contract warranty battery delivery".split()  # noqa: SIM905


def sentences(count: int) -> list[str]:
    return [f"The {' and the '.join(random.sample(WORDS, 3))} of case {uuid.uuid4().hex[:6]}." for _ in range(count)]


def measure(place: dict, agents: int, passages: int) -> dict[str, float]:
    def open_agent(number: int) -> Memory:
        return Memory(BLOCKS, agent=f"agent {number}", **place)

    def edit(number: int) -> None:
        call(
            memory, "memory_replace", label="human", old_string=f"Visits: {number}", new_string=f"Visits: {number + 1}"
        )

    def insert_and_find(text: str) -> None:
        assert memory.archive.insert(text) in [hit.id for hit in memory.archive.search(text)]

    memory = Memory(BLOCKS, **place)
    memory.blocks["human"].insert("\n".join([*sentences(15), "Visits: 0"]))
    doomed = memory.archive.insert_many(sentences(passages))[0]
    others = range(agents)
    for number in others:
        open_agent(number).archive.insert_many(sentences(EACH))
    memory.maintain()
    memory.archive.search("warm up")
    return {
        "Open an agent and render, ms": median_ms(lambda number: open_agent(number).render(), others),
        "Render, ms": median_ms(lambda _: memory.render(), range(300)),
        "Block edit, ms": median_ms(edit, range(300)),
        f"Warm search of {passages:,} passages, ms": median_ms(memory.archive.search, sentences(200)),
        "An agent's first search on a worker, ms": median_ms(lambda n: open_agent(n).archive.search("refund"), others),
        "Insert, then find it, ms": median_ms(insert_and_find, sentences(50)),
        "Durable insert, ms": median_ms(memory.archive.insert, sentences(150)),
        f"Purge from a store of {passages + EACH * agents:,} passages, ms": milliseconds(memory.purge, doomed),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--agents", type=int, default=200)
    parser.add_argument("--passages", type=int, default=1_000)
    options = parser.parse_args()
    if not (server := os.environ.get("MEMSHELF_TEST_STORE")):
        parser.error("run this through tests/services/with_services.sh")
    name = f"benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(server) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
    archive = f"{os.environ['MEMSHELF_TEST_ARCHIVE']}/{name}"
    with tempfile.TemporaryDirectory() as folder:
        places = {"store": folder}, {"store": f"{server}?options=-csearch_path%3D{name}", "archive": archive}
        embedded, served = (measure(place, options.agents, options.passages) for place in places)
    rows = ([row, f"{embedded[row]:,.2f}", f"{served[row]:,.2f}"] for row in embedded)
    print_table(["Median", "Embedded", "PostgreSQL and S3"], rows)


if __name__ == "__main__":
    main()
