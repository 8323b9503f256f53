"""Search in very large archives, and how closely LanceDB's indexes agree with the exact search.

python benchmarks/scale.py LOCOMO [--sizes 100000 1000000] [--json FILE]

Size: the passages are LoCoMo's turns, repeated. Their vectors are precomputed: each is the turn's real vector,
mixed with that of another turn picked at random. Queries run through the real model.
Agreement: all of LoCoMo's turns and observations in one archive, really embedded, searched both ways.
"""

import argparse
import json
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median, quantiles

import numpy as np
from datasets_public import locomo_facts, locomo_turns
from peers import peak_megabytes, seconds
from rich.console import Console
from rich.table import Table

from memshelf import Memory
from memshelf.archival import lance, upkeep
from memshelf.archival.embedders import EmbedderSettings, get_embedder

BLOCKS = {"notes": {}}
QUERIES = 200


class Precomputed:
    """Vectors for passages that end in " #number", made without running the model."""

    name = "precomputed"

    def __init__(self, vectors: np.ndarray | None = None) -> None:
        self._vectors = vectors

    def embed(self, texts, *, query=False):
        if query:
            return get_embedder(EmbedderSettings()).embed(texts, query=True)
        own = [int(text.rpartition("#")[2]) % len(self._vectors) for text in texts]
        other = [zlib.crc32(text.encode()) % len(self._vectors) for text in texts]
        return self._vectors[own] + 0.7 * self._vectors[other]


def grow(store: Path, turns: list[dict], vectors: np.ndarray, start: int, size: int) -> float:
    def passage(number: int) -> dict:
        lap, turn = divmod(number, len(turns))
        at = turns[turn]["at"] - timedelta(days=3 * lap)
        return turns[turn] | {"text": f"{turns[turn]['text'][:400]} #{number}", "at": at}

    began = time.perf_counter()
    with Memory(BLOCKS, store=store, embedder=Precomputed(vectors)) as memory:
        for first in range(start, size, 50_000):
            memory.archive.insert_many(map(passage, range(first, min(first + 50_000, size))))
            memory.archive.maintain()
    return time.perf_counter() - began


def time_searches(store: Path, queries: list[str]) -> dict:
    with Memory(BLOCKS, store=store, embedder=Precomputed()) as memory:
        first, *times = (seconds(memory.archive.search, query) for query in queries)
    return {
        "search, median ms": 1_000 * median(times),
        "search, 95th percentile ms": 1_000 * quantiles(times, n=20)[-1],
        "first search, s": first,
        "searching process, peak MB": peak_megabytes(),
    }


def top_tens(store: Path, passages: list[dict], queries: list[str], indexed: bool) -> list[set[str]]:
    if indexed:  # treat this archive as a large one
        upkeep.EXACT_CHUNKS = 1_000
    lance.INDEXED_FROM = 1_000
    with Memory(BLOCKS, store=store) as memory:
        memory.archive.insert_many(passages)
        memory.archive.maintain()
        return [{hit.id for hit in memory.archive.search(query)} for query in queries]


def alone(function, *arguments):
    """Run in a fresh process, with cold caches and a peak memory of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    corpora = locomo_turns(options.locomo)
    turns = [passage for corpus in corpora for passage in corpus.passages]
    facts = [passage for corpus in locomo_facts(options.locomo) for passage in corpus.passages]
    queries = list(dict.fromkeys(question.text for corpus in corpora for question in corpus.questions))[::7][:QUERIES]

    sizes = {}
    with tempfile.TemporaryDirectory() as folder:
        exact = alone(top_tens, Path(folder) / "real", turns + facts, queries, False)
        indexed = alone(top_tens, Path(folder) / "real", [], queries, True)
        agreement = mean(len(one & other) / len(one) for one, other in zip(exact, indexed, strict=True))
        with Memory(BLOCKS, store=Path(folder) / "real") as memory:
            vectors = memory.archive.embed([turn["text"] for turn in turns])
        store, held = Path(folder) / "large", 0
        for size in sorted(options.sizes):
            loading = alone(grow, store, turns, vectors, held, size)
            sizes[size] = alone(time_searches, store, queries) | {"loading, passages/s": (size - held) / loading}
            held = size

    table = Table("", *(f"{size:,} passages" for size in sizes))
    for row in sizes[held]:
        table.add_row(row, *(f"{figures[row]:,.1f}" for figures in sizes.values()))
    Console().print(
        table, f"The indexed top 10 holds {agreement:.1%} of the exact one ({len(turns + facts):,} passages)."
    )
    if options.json:
        options.json.write_text(json.dumps({"sizes": sizes, "agreement": agreement}, indent=2))


if __name__ == "__main__":
    main()
