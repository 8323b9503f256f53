"""Passages held in memory as columns, ready to be scored."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memshelf.archival.embedding.vectors import Flags, Floats, Integers
from memshelf.archival.search.sketch import Sketch
from memshelf.archival.storage.record import Content, StoredRecord
from memshelf.language.terms import TIME_TERMS, query_terms

_SPEAKER = re.compile(r"^(?:\[[^\]\n]{1,40}\] )?([^\W\d][\w.' -]{0,29}): ", re.MULTILINE)
_SPOT_CHECKS = 16

COLUMNS = np.dtype(
    [
        ("position", np.int64),
        ("at", np.float64),
        ("hidden_from", np.float64),
        ("importance", np.float32),
        ("length", np.float32),  # in terms
        ("speaker", np.int32),  # these four are codes from `Pool.names`
        ("author", np.int32),
        ("role", np.int32),
        ("thread", np.int32),  # its conversation, or else the block that it left
        ("first_chunk", np.intp),
        ("chunks", np.int32),
        ("in_conversation", np.bool_),
        ("asks", np.bool_),
        ("ends_asking", np.bool_),
        ("tells_time", np.bool_),
    ],
    align=True,
)


class Pool:
    """Rows are only ever added. Not thread-safe."""

    def __init__(self, width: int, only_terms: Iterable[str] | None = None) -> None:
        """A pool that serves one query is quicker to fill if it indexes only that query's terms."""
        self._only_terms = None if only_terms is None else frozenset(only_terms)
        self.width = width  # of a vector; 0 with no embedder
        self.records: list[StoredRecord] = []
        self.texts: list[str] = []
        self.rows: dict[str, int] = {}  # by id
        self.names: dict[str | None, int] = {None: 0}
        self.speakers: dict[str, set[str]] = {}  # by each term of their names
        self.turns: Counter[str] = Counter()  # by speaker
        self.columns: NDArray[Any] = np.zeros(0, COLUMNS)
        self.vectors: Floats = np.zeros((0, width), np.float32)  # one for each chunk
        self.vector_sum: Floats = np.zeros(width, np.float32)
        self.total_length = 0
        self.bytes = 0  # roughly
        # A pool of candidates stands for many more passages, whose statistics come from a sample of them.
        self.sample: Pool | None = None
        self.stands_for = 0
        self.sketch: Sketch | None = None  # made by the first search of a large pool
        self._postings: defaultdict[str, array[int]] = defaultdict(partial(array, "i"))  # a row for each occurrence
        self._tagged: defaultdict[str, set[int]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self.records)

    def add(self, passages: Iterable[tuple[StoredRecord, Content]]) -> None:
        columns, vectors, chunks = [], [], len(self.vectors)
        postings = self._postings
        for row, (record, content) in enumerate(passages, len(self)):
            self.records.append(record)
            self.texts.append(content.text)
            self.rows[record.id] = row
            self._tag(row, set.add)
            terms = content.words.split(" ")
            for term in terms if self._only_terms is None else filter(self._only_terms.__contains__, terms):
                postings[term].append(row)
            speaker = record.author or ((found := _SPEAKER.search(content.text, 0, 300)) and found[1]) or None
            if speaker:
                self._count_turn(speaker)
            thread = record.conversation or (record.block and f"\n{record.block}")  # no name has a line break
            names = [
                self.names.setdefault(name, len(self.names)) for name in (speaker, record.author, record.role, thread)
            ]
            marks = bool(record.conversation), "?" in terms, terms[-1] == "?", not TIME_TERMS.isdisjoint(terms)
            count = len(content.vectors) // (4 * self.width) if self.width else 0
            numbers = record.position, record.at, record.hidden_from, record.weight, len(terms)
            columns.append((*numbers, *names, chunks, count, *marks))
            if count:
                vectors.append(content.vectors)
                chunks += count
            self.total_length += len(terms)
            self.bytes += 1_000 + 3 * len(content.text) + len(content.vectors)
        self.columns = _lengthened(self.columns, len(self))
        self.columns[len(self) - len(columns) :] = np.array(columns, COLUMNS)
        if vectors:
            first, self.vectors = len(self.vectors), _lengthened(self.vectors, chunks)
            np.concatenate([np.frombuffer(each, np.float32) for each in vectors], out=self.vectors[first:].reshape(-1))
            self.vector_sum = self.vector_sum + self.vectors[first:].sum(axis=0)

    def change(self, record: StoredRecord) -> None:
        row = self.rows[record.id]
        self._tag(row, set.discard)
        self.records[row] = record
        self._tag(row, set.add)
        self.columns["hidden_from"][row] = record.hidden_from
        self.columns["importance"][row] = record.weight

    def occurrences(self, term: str) -> Integers:
        """A passage's row for each time that it holds the term, in order."""
        return np.array(self._postings.get(term, ()), np.intp)

    def population(self) -> tuple["Pool", float]:
        """The pool to take statistics from, and how many passages each of its rows stands for."""
        return (self, 1.0) if self.sample is None else (self.sample, self.stands_for / max(len(self.sample), 1))

    def holders(self, term: str) -> float:
        """How many passages of the population hold the term."""
        rows = self.occurrences(term)
        own = int(np.count_nonzero(rows[1:] != rows[:-1])) + bool(len(rows))
        if self.sample is None:
            return own
        return max(own, (self.sample.holders(term) - 1) * self.population()[1])  # one in the sample may be the only one

    def capitalises(self, word: str, term: str) -> bool:
        """Whether the word is written as a name is, in a few of the passages that hold its term."""
        rows = self._postings.get(term, ())
        return all(word.capitalize() in self.texts[row] for row in rows[:: len(rows) // _SPOT_CHECKS + 1])

    # The next four are the columns that a `Filter` reads.

    @property
    def at(self) -> NDArray[Any]:
        return self.columns["at"]

    def is_visible(self, now: float) -> Flags:
        return self.columns["hidden_from"] > now

    def is_named(self, column: str, name: str) -> Flags:
        named: Flags = self.columns[column] == self.names.get(name, -1)
        return named

    def has_tag(self, tag: str) -> Flags:
        tagged = np.zeros(len(self), bool)
        tagged[list(self._tagged.get(tag, ()))] = True
        return tagged

    def _count_turn(self, speaker: str) -> None:
        self.turns[speaker] += 1
        if self.turns[speaker] == 1:
            for term in query_terms(speaker):
                self.speakers.setdefault(term, set()).add(speaker)

    def _tag(self, row: int, action: Callable[[set[int], int], None]) -> None:
        for tag in self.records[row].tags:
            action(self._tagged[tag], row)


def _lengthened(held: NDArray[Any], size: int) -> NDArray[Any]:
    """`held` with room for `size` rows, as a view of a buffer with more to spare, so that one more copies nothing."""
    buffer = held.base
    if not isinstance(buffer, np.ndarray) or len(buffer) < size:
        buffer = np.empty((size + size // 4, *held.shape[1:]), held.dtype)
        buffer[: len(held)] = held
    return buffer[:size]
