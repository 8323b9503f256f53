"""How much of the evidence reaches the request, how much of it a provider can cache, and how long it takes to assemble.

    python benchmarks/context.py path/to/locomo --conversations 10

Each LoCoMo conversation is replayed with a request for every user message. Then its questions are asked one after
another, shuffled, in the same conversation. No LLM is involved: each question is answered with "OK".
"""

import argparse
import json
import random
import tempfile
import time
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from itertools import compress
from pathlib import Path
from statistics import mean, median

from datasets_public import Corpus, Question, locomo_turns
from measuring import print_table

from memshelf import Memory
from memshelf.base.tokens import count_tokens
from memshelf.blocks.api.search import search
from memshelf.conversations.request import knowledge

SYSTEM = "You are a friend with a good memory."
BLOCKS = {"persona": {"read_only": True, "value": "You are warm and brief."}, "human": {"limit": 2_000}}

tokens_of = lru_cache(maxsize=5_000)(count_tokens)


@dataclass
class Tally:
    evidence: list[float] = field(default_factory=list)
    truncated: list[float] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    unchanged: list[int] = field(default_factory=list)
    filled: list[bool] = field(default_factory=list)  # whether any message had been pruned
    searching: list[float] = field(default_factory=list)
    assembling: list[float] = field(default_factory=list)

    def figures(self) -> dict[str, str]:
        late_unchanged, late = (sum(compress(each, self.filled)) for each in (self.unchanged, self.sizes))
        return {
            "Questions": f"{len(self.evidence):,}",
            "Evidence in the request": f"{mean(self.evidence):.3f}",
            "With plain truncation": f"{mean(self.truncated):.3f}",
            "Tokens in an unchanged prefix": f"{sum(self.unchanged) / sum(self.sizes):.1%}",
            "Once pruning has begun": f"{late_unchanged / late:.1%}" if late else "-",
            "Largest request, as JSON": f"{max(self.sizes):,}",
            "Search, median ms": f"{1000 * median(self.searching):.1f}",
            "The rest, median ms": f"{1000 * median(self.assembling):.1f}",
            "The rest, mean ms": f"{1000 * mean(self.assembling):.1f}",
        }


class Replay:
    def __init__(self, memory: Memory, tally: Tally) -> None:
        self.chat, self.tally = memory.conversation("replay"), tally
        self.previous: list[str] = []
        self.searched = 0.0

        def timed(*arguments, **options):
            start = time.perf_counter()
            hits = search(*arguments, **options)
            self.searched += time.perf_counter() - start
            return hits

        knowledge.search = timed

    def request(self) -> dict:
        self.searched, start = 0.0, time.perf_counter()
        request = self.chat.request("openai", system=SYSTEM)
        self.tally.assembling.append(time.perf_counter() - start - self.searched)
        self.tally.searching.append(self.searched)
        # Counted here from the JSON, not by the library. A message that differs at all counts as changed.
        pieces = [json.dumps(each, ensure_ascii=False) for each in (request["tools"], *request["messages"])]
        pairs = zip(pieces, [*self.previous, None], strict=False)
        same = next((index for index, (new, old) in enumerate(pairs) if new != old), len(pieces))
        self.tally.sizes.append(sum(map(tokens_of, pieces)))
        self.tally.unchanged.append(sum(map(tokens_of, pieces[:same])))
        self.tally.filled.append("<memory_history" in pieces[1])
        self.previous = pieces
        return request


def replay(corpus: Corpus, window: int, tally: Tally) -> None:
    now = corpus.passages[0]["at"]
    users = list(dict.fromkeys(turn["author"] for turn in corpus.passages))[::2]  # whoever speaks first, of each pair
    texts = [turn["text"].removeprefix(f"{turn['author']}: ") for turn in corpus.passages]
    definitions = {"context_window": window, "blocks": BLOCKS}
    with tempfile.TemporaryDirectory() as store, Memory(definitions, store, clock=lambda: now) as memory:
        run = Replay(memory, tally)
        for turn, text in zip(corpus.passages, texts, strict=True):
            now, role = turn["at"], "user" if turn["author"] in users else "assistant"
            run.chat.add({"role": role, "name": turn["author"], "content": text})
            if role == "user":
                run.request()
        now += timedelta(days=1)
        newest = truncated(corpus, window - run.chat.reply_tokens)
        for question in random.Random(0).sample(corpus.questions, len(corpus.questions)):
            run.chat.add({"role": "user", "content": question.text})
            prompt = squashed(" ".join(message["content"] for message in run.request()["messages"]))
            run.chat.add({"role": "assistant", "content": "OK"})
            wanted = set().union(*question.evidence)
            tally.evidence.append(question.recall([index for index in wanted if squashed(texts[index]) in prompt]))
            tally.truncated.append(question.recall(newest))


def joined(corpora: list[Corpus]) -> Corpus:
    whole = Corpus([], [])
    for corpus in corpora:
        shift = len(whole.passages)
        whole.passages += corpus.passages
        for each in corpus.questions:
            whole.questions.append(Question(each.text, [{shift + index for index in held} for held in each.evidence]))
    return whole


def truncated(corpus: Corpus, tokens: int) -> list[int]:
    """The newest turns that fit, with no system prompt, tools or earlier questions to make room for."""
    kept = []
    for index in reversed(range(len(corpus.passages))):
        tokens -= count_tokens(corpus.passages[index]["text"]) + 4
        if tokens < 0:
            break
        kept.append(index)
    return kept


def squashed(text: str) -> str:
    return " ".join(text.split())


def assembly_times(corpus: Corpus, length: int, turns: int = 600) -> list[float]:
    """Seconds for each request after a log of that length, with retrieval off."""
    texts = [turn["text"] for turn in corpus.passages]

    def message(number: int) -> dict:
        return {"role": ("user", "assistant")[number % 2], "content": f"{texts[number % len(texts)]} ({number})"}

    definitions = {"embedder": "none", "conversation": {"knowledge": 0}, "blocks": BLOCKS}
    with tempfile.TemporaryDirectory() as store, Memory(definitions, store) as memory:
        chat, times = memory.conversation("long"), []
        chat.add_many(map(message, range(length)))
        memory.maintain()
        for number in range(length, length + 2 * turns, 2):
            chat.add(message(number))
            start = time.perf_counter()
            memory.conversation("long").request("openai", system=SYSTEM)
            times.append(time.perf_counter() - start)
            chat.add(message(number + 1))
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--conversations", type=int, default=2, help="how many of the ten to replay")
    parser.add_argument("--join", action="store_true", help="replay them as one, which outgrows a large window")
    parser.add_argument("--windows", type=int, nargs="*", default=[4_000, 32_000])
    parser.add_argument("--lengths", type=int, nargs="*", default=[1_000, 10_000, 100_000])
    arguments = parser.parse_args()
    corpora = locomo_turns(arguments.locomo)[: arguments.conversations]

    def window_row(window: int) -> dict[str, str]:
        tally = Tally()
        for corpus in [joined(corpora)] if arguments.join else corpora:
            replay(corpus, window, tally)
        return {"Window": f"{window:,}"} | tally.figures()

    def length_row(length: int) -> list[str]:
        times = [1000 * seconds for seconds in assembly_times(corpora[0], length)]
        return [f"{length:,}", f"{median(times):.1f}", f"{mean(times):.1f}", f"{max(times):.0f}"]

    if rows := [window_row(window) for window in arguments.windows]:
        print_table(list(rows[0]), (row.values() for row in rows))
    header = ["Messages in the log", "Assembly with no search, median ms", "Mean ms", "Slowest ms"]
    print_table(header, map(length_row, arguments.lengths))


if __name__ == "__main__":
    main()
