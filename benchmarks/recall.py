"""How much of each question's evidence a search returns, under default settings.

python benchmarks/recall.py LOCOMO [--beam FOLDER] [--vectors FILE] [--json FILE]

Each archive is searched with weights fitted on the other half of the archives (see fit_ranking.py), so no figure is
scored on what it was fitted to. A hit is one passage: its neighbours earn nothing.
"""

import argparse
import json
import re
import tempfile
from datetime import timedelta
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np
from datasets_public import Corpus
from fit_ranking import Remembering, examples_by_half, held_out_weights, load_sets
from measuring import Clock, call, print_table

from memshelf import Memory
from memshelf.archival.embedding.vectors import unit_vectors
from memshelf.archival.search import ranking
from memshelf.language.terms import query_terms

BLOCKS = {"log": {"limit": 2_000}}
COLUMNS = {
    "vectors@10": "Vectors alone @10",
    "sum@10": "Plain sum @10",
    "python@10": "`archive.search` @10",
    "tool@10": "The tool @10",
    "python@5": "`archive.search` @5",
}


def insert_directly(memory: Memory, clock: Clock, corpus: Corpus) -> dict[str, list[int]]:
    """Store the corpus, and return the indexes of the corpus's passages that each id stands for."""
    indexes = {}
    for index, passage_id in enumerate(memory.archive.insert_many(corpus.passages)):
        indexes.setdefault(passage_id, []).append(index)
    return indexes


def overflow_a_block(memory: Memory, clock: Clock, corpus: Corpus) -> dict[str, list[int]]:
    """Write each turn to a block at its own time, with no author, and archive what is left at the end."""
    by_line = {}
    for index, passage in enumerate(corpus.passages):
        clock.now, line = passage["at"], " ".join(passage["text"].split())
        by_line.setdefault(line, []).append(index)
        call(memory, "memory_insert", label="log", new_string=line)
    call(memory, "memory_rethink", label="log", new_memory="Nothing new.")
    return {passage.id: by_line.get(passage.text.splitlines()[-1], []) for passage in memory.archive}


def by_python(memory: Memory, query: str) -> list[str]:
    return [hit.id for hit in memory.archive.search(query, top_k=10)]


def by_tool(memory: Memory, query: str) -> list[str]:
    reply = call(memory, "archival_memory_search", query=query, top_k=10)
    return list(dict.fromkeys(re.findall(r"\b[0-9a-f]{16}\b", reply)))[:10]


def measure(corpora: list[Corpus], fill, embedder, weights: list[dict]) -> dict[str, float]:
    recalls = {"python@5": [], "python@10": [], "tool@10": []}
    for number, corpus in enumerate(corpora):
        clock = Clock()
        with (
            tempfile.TemporaryDirectory() as store,
            Memory(BLOCKS, store=store, clock=clock, embedder=embedder) as memory,
            patch.dict(ranking.WEIGHTS, weights[number % 2]),
        ):
            indexes = fill(memory, clock, corpus)
            clock.now = max(passage.get("at", clock.now) for passage in corpus.passages) + timedelta(days=1)
            for question in corpus.questions:
                ids, tool_ids = by_python(memory, question.text), by_tool(memory, question.text)
                for name, top in {"python@5": ids[:5], "python@10": ids, "tool@10": tool_ids}.items():
                    recalls[name].append(question.recall([index for each in top for index in indexes[each]]))
            memory.archive.maintain()  # so that nothing is still writing when the folder is deleted
    return {name: mean(values) for name, values in recalls.items()}


def baselines(corpora: list[Corpus], embedder) -> dict[str, float]:
    """Recall@10 of one vector a passage, as the peers search; and of BM25 plus the best chunk's cosine, as z-scores."""
    recalls = {"vectors@10": [], "sum@10": []}
    for corpus in corpora:
        pool = embedder.pool(corpus)
        first_chunks, lengths = pool.columns["first_chunk"], pool.columns["length"]
        whole = unit_vectors(embedder, pool.texts)
        centre = pool.vectors.mean(axis=0)
        centred = (pool.vectors - centre) / np.linalg.norm(pool.vectors - centre, axis=1, keepdims=True)
        for question in corpus.questions:
            vector, bm25 = embedder.unit(question.text), np.zeros(len(pool))
            for term in query_terms(question.text):
                counts = np.bincount(pool.occurrences(term), minlength=len(pool))
                rarity = np.log((len(pool) + 1) / (np.count_nonzero(counts) + 0.5))
                bm25 += rarity * counts / (counts + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
            cosines = np.maximum.reduceat(centred @ (vector - centre), first_chunks)
            scores = {
                "vectors@10": whole @ vector,
                "sum@10": cosines / cosines.std() + bm25 / (bm25.std() or 1),
            }
            for name, values in scores.items():
                recalls[name].append(question.recall(np.argsort(-values)[:10].tolist()))
    return {name: mean(values) for name, values in recalls.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--beam", type=Path)
    parser.add_argument("--vectors", type=Path, help="a file in which to keep embeddings between runs")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    sets, embedder = load_sets(options.locomo, options.beam), Remembering(options.vectors)
    weights = held_out_weights(examples_by_half(sets, embedder), [])

    results = {
        name: measure(corpora, insert_directly, embedder, weights) | baselines(corpora, embedder)
        for name, corpora in sets.items()
    }
    results["LoCoMo turns, overflowed from a block"] = measure(
        sets["LoCoMo turns"], overflow_a_block, embedder, weights
    )
    embedder.save()
    print_table(
        ["Recall", *COLUMNS.values()],
        [[name, *(f"{row[key]:.3f}" if key in row else "" for key in COLUMNS)] for name, row in results.items()],
    )
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
