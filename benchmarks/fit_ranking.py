"""Fits the ranker's weights, and scores the fit on archives that it did not see.

python benchmarks/fit_ranking.py LOCOMO [--beam FOLDER] [--vectors FILE] [--without SIGNAL ...]

The fit maximises the likelihood of each question's evidence under a softmax of the scores. The weights that it prints
last are fitted on everything, and belong in archival/search/ranking.py.
"""

import argparse
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

import numpy as np
from datasets_public import Corpus, beam_messages, locomo_facts, locomo_turns
from measuring import print_table

from memshelf.archival.embedding.embedders import EmbedderSettings, OnnxModel
from memshelf.archival.embedding.vectors import passage_vectors, unit_vectors
from memshelf.archival.search.pool import Pool
from memshelf.archival.search.query import read_query
from memshelf.archival.search.ranking import FITTED, WEIGHTS
from memshelf.archival.search.signals import complete_signals, read_signals
from memshelf.archival.storage.record import Content, StoredRecord
from memshelf.language.terms import terms

UNDATED = datetime(2025, 1, 1, tzinfo=UTC)
SET_WEIGHT = {"BEAM messages": 5.0, "LoCoMo turns": 1.0}  # of one question; BEAM has few
OTHER_SET_WEIGHT = 0.4


class Remembering(OnnxModel):
    """The default embedder, embedding each text once."""

    def __init__(self, file: Path | None) -> None:
        super().__init__(EmbedderSettings())
        self._saved, self._known = file, {}
        if file and file.exists():
            with file.open("rb") as saved:
                self._known = dict(zip(np.load(saved).tobytes().decode().split("\0"), np.load(saved), strict=True))

    def embed(self, texts, *, query=False):
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, super().embed(new), strict=True))
        return [self._known[text] for text in texts]

    def save(self) -> None:
        if self._saved:
            with self._saved.open("wb") as saved:
                np.save(saved, np.frombuffer("\0".join(self._known).encode(), np.uint8))
                np.save(saved, np.array(list(self._known.values())))

    def unit(self, text: str) -> np.ndarray:
        return unit_vectors(self, [text], query=True)[0]

    def pool(self, corpus: Corpus) -> Pool:
        vectors, width = passage_vectors(self, [passage["text"] for passage in corpus.passages])
        pool = Pool(width)
        pool.add(
            (
                StoredRecord("corpus", str(row), row, passage.get("at", UNDATED).timestamp(), passage.get("author")),
                Content(passage["text"], " ".join(terms(passage["text"])), vectors[row]),
            )
            for row, passage in enumerate(corpus.passages)
        )
        return pool


def load_sets(locomo: Path, beam: Path | None) -> dict[str, list[Corpus]]:
    turns = locomo_turns(locomo)
    bare = [Corpus([{"text": passage["text"]} for passage in each.passages], each.questions) for each in turns]
    sets = {"LoCoMo turns": turns, "LoCoMo turns, text alone": bare, "LoCoMo facts, shuffled": locomo_facts(locomo)}
    return sets | ({"BEAM messages": beam_messages(beam)} if beam else {})


def tabulate(corpus: Corpus, embedder: Remembering) -> np.ndarray:
    """Every signal's value, by question, passage and signal."""
    pool = embedder.pool(corpus)
    now = max(passage.get("at", UNDATED) for passage in corpus.passages) + timedelta(days=1)
    table = np.zeros((len(corpus.questions), len(pool), len(WEIGHTS)), np.float32)
    for values, question in zip(table, corpus.questions, strict=True):
        query = read_query(question.text, [pool], now)
        query.vector = embedder.unit(query.topic)
        [first_pass] = read_signals([pool], query, [np.ones(len(pool), bool)], estimate=False)
        signals = complete_signals(pool, first_pass, query, np.arange(len(pool)))
        for column, name in enumerate(WEIGHTS):
            values[first_pass.sittings.order, column] = signals.get(name, 0)
    return table


def fit(examples: list[tuple[Corpus, np.ndarray, float]], without: list[str]) -> dict[str, float]:
    """Newton's method from zero, so that nothing carries over from the weights in use."""
    free = np.array([name in FITTED and name not in without for name in WEIGHTS])
    weights = np.array([0 if name in FITTED or name in without else WEIGHTS[name] for name in WEIGHTS], np.float32)
    targets = []
    for corpus, table, set_weight in examples:
        targets.append(target := np.zeros(table.shape[:2], np.float32))
        for row, question in zip(target, corpus.questions, strict=True):
            for holders in question.evidence:
                row[list(holders)] += set_weight / max(len(holders), 1) / len(question.evidence)
    for step in (0.1, 0.2, 0.3, 0.5, 1, 1, 1, 1):
        gradient, hessian = weights.astype(float), np.eye(len(weights))  # a weak pull towards zero
        for (_, table, _), target in zip(examples, targets, strict=True):
            scores, mass = table @ weights, target.sum(axis=1, keepdims=True)
            chances = np.exp(scores - scores.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
            flat, expected = table.reshape(-1, len(weights)), (chances[:, None] @ table)[:, 0]
            gradient += (chances * mass - target).ravel() @ flat
            hessian += (flat * (chances * mass).reshape(-1, 1)).T @ flat - (expected * mass).T @ expected
        weights[free] -= step * np.linalg.solve(hessian[free][:, free], gradient[free])
    return {name: round(float(weight), 2) for name, weight in zip(WEIGHTS, weights, strict=True)}


def examples_by_half(sets: dict[str, list[Corpus]], embedder: Remembering) -> list[dict[str, list]]:
    """The even-numbered archives of every set, and the odd-numbered ones. A conversation is in one half only."""
    return [
        {
            name: [
                (each, tabulate(each, embedder), SET_WEIGHT.get(name, OTHER_SET_WEIGHT)) for each in corpora[half::2]
            ]
            for name, corpora in sets.items()
        }
        for half in (0, 1)
    ]


def held_out_weights(halves: list[dict[str, list]], without: list[str]) -> list[dict[str, float]]:
    """The weights with which to score each half: those fitted on the other."""
    return [fit([example for examples in half.values() for example in examples], without) for half in halves[::-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--beam", type=Path)
    parser.add_argument("--vectors", type=Path, help="a file in which to keep embeddings between runs")
    parser.add_argument("--without", nargs="+", default=[], choices=WEIGHTS, help="also fit without each of these")
    options = parser.parse_args()
    sets, embedder = load_sets(options.locomo, options.beam), Remembering(options.vectors)
    halves = examples_by_half(sets, embedder)
    embedder.save()

    def row(without: list[str]) -> list[str]:
        recalls = {name: [] for name in sets}
        for half, weights in zip(halves, held_out_weights(halves, without), strict=True):
            for name, examples in half.items():
                for corpus, table, _ in examples:
                    best = np.argsort(-(table @ np.float32(list(weights.values()))))[:, :10].tolist()
                    recalls[name] += [
                        question.recall(top) for question, top in zip(corpus.questions, best, strict=True)
                    ]
        title = f"without {without[0]}" if without else "all signals"
        return [title, *(f"{mean(values):.3f}" for values in recalls.values())]

    print_table(["Held-out recall@10", *sets], map(row, [[], *([name] for name in options.without)]))
    weights = fit([example for half in halves for examples in half.values() for example in examples], [])
    print("FITTED =", {name: weights[name] for name in FITTED})


if __name__ == "__main__":
    main()
