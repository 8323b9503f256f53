"""What a query asks for: its terms, the people and the times that it names, and its meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from memshelf.archival.embedding.vectors import Floats
from memshelf.archival.search.pool import Pool
from memshelf.language.dates.spans import Span, named_spans
from memshelf.language.terms import is_filler, query_terms, terms

_WORD = re.compile(r"\b([^\W\d_]{2,})\b(?:['’]s\b)?")
_ASKS_WHEN = re.compile(r"\W*(when|how long|since when|(in |on )?(what|which) (year|month|day|date|time))\b", re.I)
_ASKS_FOR_AN_ANSWER = re.compile(
    r"\bdid you\b|\byou(?:'ve| have| had)? (?:\w+[^\We]ed|said|gave|told|wrote|sent|made)\b"
    r"|\byour (?:answer|reply|advice|suggestion|recommendation)|\bthe assistant\b",
    re.I,
)
_COMMON = 0.15  # of the passages
_ENOUGH = 5  # passages, to tell a speaker from a line that merely starts with "Word:"


@dataclass
class Query:
    terms: list[str]
    speakers: list[set[str]]  # for each name in the query, the speakers who have it
    subjects: list[str]  # the terms of names that the archive is full of
    topic: str  # the text to embed
    spans: list[Span]
    asks_when: bool
    asks_for_an_answer: bool  # what "you" said, and not what the asker did
    now: float
    vector: Floats | None = None


def read_query(text: str, pools: Sequence[Pool], now: datetime) -> Query:
    """A name that the archive is full of would drown a query's meaning, so it is matched as a name and not embedded."""
    samples = [pool.population() for pool in pools]
    common = max(_ENOUGH, _COMMON * sum(len(sample) * scale for sample, scale in samples))
    speakers: list[set[str]] = []
    subjects: list[str] = []

    def without_name(word: re.Match[str]) -> str:
        if is_filler(word[1]):
            return word[0]
        term = terms(word[1])[0]
        turns = {
            name: sample.turns[name] * scale
            for sample, scale in sorted(samples, key=lambda each: len(each[0]))
            for name in sample.speakers.get(term, ())
            if sample.turns[name] >= _ENOUGH
        }
        if turns and set(turns) not in speakers:
            speakers.append(set(turns))
        if sum(turns.values()) >= common or (
            word[1].capitalize() != word[1].lower()  # not in a script without capitals
            and sum(pool.holders(term) for pool in pools) >= common
            and all(sample.capitalises(word[1], term) for sample, _ in samples)
        ):
            subjects.append(term)
            return ""
        return word[0]

    topic = " ".join(_WORD.sub(without_name, text).split())
    if not subjects or all(map(is_filler, _WORD.findall(topic))):
        topic = text
    asks = _ASKS_WHEN.match(text) is not None, _ASKS_FOR_AN_ANSWER.search(text) is not None
    return Query(query_terms(text), speakers, subjects, topic, named_spans(text, now), *asks, now.timestamp())
