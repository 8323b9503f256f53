"""Search in very large archives, and how closely LanceDB's indexes agree with the exact search.

python benchmarks/scale.py LOCOMO [--sizes 100000 1000000] [--keep FOLDER] [--json FILE]

Size: the passages are LoCoMo's turns, repeated. Their vectors are precomputed: each is the turn's real vector,
mixed with that of another turn picked at random. Queries run through the real model.
Agreement: all of LoCoMo's turns and observations in one archive, really embedded, searched both ways.
"""

import argparse
import json
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median, quantiles

import numpy as np
from datasets_public import locomo_facts, locomo_turns
from fit_ranking import Remembering
from measuring import print_table
from peers import peak_megabytes, seconds

from memshelf import Memory
from memshelf.archival.embedding.embedders import EmbedderSettings, get_embedder
from memshelf.archival.search import signals
from memshelf.archival.storage import draining, lance

BLOCKS = {"notes": {}}
QUERIES = 200
BATCH = 50_000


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


def build(store: Path, turns: list[dict], vectors: np.ndarray, size: int) -> None:
    """Fill the store up to `size` passages, from wherever an earlier run stopped."""

    def passage(number: int) -> dict:
        lap, turn = divmod(number, len(turns))
        at = turns[turn]["at"] - timedelta(days=3 * lap)
        return turns[turn] | {"text": f"{turns[turn]['text'][:400]} #{number}", "at": at}

    with Memory(BLOCKS, store=store, embedder=Precomputed(vectors)) as memory:
        for first in range(len(memory.archive), size, BATCH):
            memory.archive.maintain()
            memory.archive.insert_many(map(passage, range(first, min(first + BATCH, size))))
        memory.archive.maintain()


def time_searches(store: Path, queries: list[str]) -> dict:
    with Memory(BLOCKS, store=store, embedder=Precomputed()) as memory:
        first, *times = (seconds(memory.archive.search, query) for query in queries)
    return {
        "Search, median ms": 1_000 * median(times),
        "Search, 95th percentile ms": 1_000 * quantiles(times, n=20)[-1],
        "A process's first search, s": first,
        "Searching process, peak MB": peak_megabytes(),
    }


def top_tens(store: Path, passages: list[dict], queries: list[str], vectors: Path, way: str) -> list[set[str]]:
    lance.INDEXED_FROM = 1_000
    if way == "indexed":  # treat this archive as a large one
        draining.EXACT_CHUNKS = 1_000
    if way == "estimated":  # with the share that 100,000 passages would have rescored
        signals.SKETCHED_FROM, signals._RESCORED = 1_000, 250
    with Memory(BLOCKS, store=store, embedder=Remembering(vectors)) as memory:
        memory.archive.insert_many(passages)
        memory.archive.maintain()
        return [{hit.id for hit in memory.archive.search(query)} for query in queries]


def alone(function, *arguments):
    """Run in a fresh process, with cold caches and a peak memory of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def measure(locomo: Path, sizes: list[int], folder: Path) -> dict:
    corpora = locomo_turns(locomo)
    turns = [passage for corpus in corpora for passage in corpus.passages]
    real = turns + [passage for corpus in locomo_facts(locomo) for passage in corpus.passages]
    queries = list(dict.fromkeys(question.text for corpus in corpora for question in corpus.questions))[::7][:QUERIES]
    embedder = Remembering(saved := folder / "vectors.npy")
    vectors = np.array(embedder.embed([passage["text"] for passage in real]))[: len(turns)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    embedder.save()

    with tempfile.TemporaryDirectory() as store:
        exact = alone(top_tens, store, real, queries, saved, "exact")
        found = {way: alone(top_tens, store, [], queries, saved, way) for way in ("estimated", "indexed")}
    agreement = {
        way: mean(len(one & other) / len(one) for one, other in zip(exact, hits, strict=True))
        for way, hits in found.items()
    }
    timings = {}
    for size in sizes:
        alone(build, folder / str(size), turns, vectors, size)
        timings[size] = alone(time_searches, folder / str(size), queries)
    return {"sizes": timings, "agreement": agreement, "real passages": len(real)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores, so that a rerun only times")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = measure(options.locomo, options.sizes, folder)

    sizes = results["sizes"]
    print_table(
        ["", *(f"{size:,} passages" for size in sizes)],
        [[row, *(f"{figures[row]:,.1f}" for figures in sizes.values())] for row in sizes[options.sizes[0]]],
    )
    for way, share in results["agreement"].items():
        print(f"The {way} top 10 holds {share:.1%} of the exact one, at {results['real passages']:,}.")
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
