"""How often the wanted entry is already in the prompt, under scored eviction, FIFO and LRU.

python benchmarks/eviction.py

400 facts are recalled with Zipf's skew, through `memory.recall`, into a working set with room for 30. FIFO and LRU
are simulated on the same stream with the same room. All facts are equally important, so the score has no hint.
"""

import random
import tempfile
from datetime import timedelta

from measuring import Clock, print_table

from memshelf import Memory

FACTS, ROOM, RECALLS = 400, 30, 3_000
SEED = 2024  # the score's formula was chosen on other streams
PACES = {"2 s": 2, "1 min": 60, "20 min": 1_200, "6 h": 21_600}


def fact(number: int) -> str:
    return f"Order A{number:04} is on its way."


def stream(*, shift_every: int) -> list[int]:
    chance = random.Random(SEED)
    popular, weights, wanted = list(range(FACTS)), [1 / rank for rank in range(1, FACTS + 1)], []
    for _ in range(RECALLS // shift_every):
        chance.shuffle(popular)
        wanted += chance.choices(popular, weights, k=shift_every)
    return wanted


def simulated(wanted: list[int], *, renew: bool) -> float:
    held, hits = {}, 0
    for number in wanted:
        hits += number in held
        if renew:
            held.pop(number, None)
        held[number] = True
        if len(held) > ROOM:
            del held[next(iter(held))]
    return hits / len(wanted)


def scored(wanted: list[int], seconds: int) -> float:
    clock, hits = Clock(), 0
    blocks = {"working": {"kind": "working", "limit": ROOM * (len(fact(0)) + 1)}}
    with tempfile.TemporaryDirectory() as store, Memory(blocks, store, clock=clock, embedder="none") as memory:
        memory.archive.insert_many(map(fact, range(FACTS)))
        for number in wanted:
            clock.now += timedelta(seconds=seconds)
            hits += fact(number) in memory.render()
            assert memory.recall(f"A{number:04}", top_k=1)[0].text == fact(number)
        assert len(memory.blocks["working"].entries) == ROOM
    return hits / len(wanted)


def rows():
    for name, shift_every in {"Steady": RECALLS, "New every 500 recalls": 500}.items():
        wanted = stream(shift_every=shift_every)
        rates = [simulated(wanted, renew=False), simulated(wanted, renew=True)]
        rates += [scored(wanted, seconds) for seconds in PACES.values()]
        yield [name, *(f"{rate:.3f}" for rate in rates)]


if __name__ == "__main__":
    print_table(["Favourites", "FIFO", "LRU", *(f"Scored, a recall every {pace}" for pace in PACES)], rows())
