"""Finds given words in text: whole words only, in any letter case, spacing or Unicode form."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf
from typing import Any

import regex

from memshelf.base.text import unescaped
from memshelf.language.terms import normalized

Tokens = tuple[str, ...]

# These scripts do not mark where a word ends, so each of their characters is a token.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|[^\s*_`]", regex.V1)  # less Markdown's emphasis
_INVISIBLE = regex.compile(r"\p{Cf}")
_START = 3  # tokens by which a phrase is looked up
_FEW = 4  # phrases, for whose first words it is quicker to look than to cut the text into tokens
_JSON_IN_JSON = 3  # levels of escaping, as in a tool's result that quotes another's


def tokens_of(text: str) -> Tokens:
    return tuple(_TOKEN.findall(_folded(text)))


class Phrases:
    """Any number of phrases, looked for in one pass. Each has a time from which it counts."""

    def __init__(self, *phrases: str) -> None:
        self._lengths: defaultdict[Tokens, set[int]] = defaultdict(set)  # by how they start
        self._since: dict[int, float] = {}  # by a phrase's hash, so that long ones are not kept
        for phrase in phrases:
            self.add(phrase)

    def add(self, phrase: str, since: float = -inf) -> None:
        if tokens := tokens_of(phrase):
            self._lengths[tokens[:_START]].add(len(tokens))
            self._since[hash(tokens)] = min(since, self._since.get(hash(tokens), inf))

    def found_in(self, text: str, written: float = inf) -> bool:
        """Whether the text holds a phrase that counted when the text was written."""
        for reading in _readings(text) if self._since else ():
            folded = _folded(reading)
            if len(self._lengths) > _FEW or any(start[0] in folded for start in self._lengths):
                tokens = tuple(_TOKEN.findall(folded))
                if any(self._counts(run, written) for run in self._likely_runs(tokens)):
                    return True
        return False

    def has(self, text: str, written: float = inf) -> bool:
        """Whether the text is one of the phrases, and no more."""
        return bool(self._since) and self._counts(tokens_of(text), written)

    def found_within(self, data: Any) -> bool:
        """Whether any key or value in JSON data holds a phrase."""
        waiting = [data]
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict):
                waiting += [*value, *value.values()]
            elif isinstance(value, list | tuple):
                waiting += value
            elif value is not None and self.found_in(str(value)):
                return True
        return False

    def _counts(self, run: Tokens, written: float) -> bool:
        since = self._since.get(hash(run))
        return since is not None and since <= written

    def _likely_runs(self, tokens: Tokens) -> Iterator[Tokens]:
        for at in range(len(tokens)):
            for size in range(1, _START + 1):
                for length in self._lengths.get(tokens[at : at + size], ()):
                    yield tokens[at : at + length]


class Spanning:
    """Finds a phrase that starts in one text and ends in a later one."""

    def __init__(self, phrase: str) -> None:
        self._phrase = tokens_of(phrase)
        self._endings: dict[str, list[int]] = {}  # for each text, the lengths of the phrase's starts that it ends with

    def may_start_in(self, text: str) -> bool:
        if text not in self._endings:
            phrase = self._phrase
            tokens = tokens_of(text)[1 - len(phrase) :] if len(phrase) > 1 else ()
            starts = (at for at, token in enumerate(tokens) if token == phrase[0])
            self._endings[text] = [len(tokens) - at for at in starts if tokens[at:] == phrase[: len(tokens) - at]]
        return bool(self._endings[text])

    def indexes(self, texts: Sequence[str]) -> Iterator[int]:
        """Of the texts that each such occurrence covers."""
        for first in (index for index, text in enumerate(texts) if self.may_start_in(text)):
            for found in self._endings[texts[first]]:
                for last in range(first + 1, len(texts)):
                    tokens = tokens_of(texts[last])[: len(self._phrase) - found]
                    if tokens != self._phrase[found : found + len(tokens)]:
                        break
                    if (found := found + len(tokens)) == len(self._phrase):
                        yield from range(first, last + 1)
                        break


class Fragments:
    """Tells whether a text is a run of words from one of the given ones."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def has(self, text: str) -> bool:
        tokens = tokens_of(text)
        return bool(tokens) and self._vocabulary.issuperset(tokens) and f" {' '.join(tokens)} " in self._joined

    @cached_property
    def _joined(self) -> str:
        return "\n".join(f" {' '.join(tokens_of(text))} " for text in self._texts)

    @cached_property
    def _vocabulary(self) -> set[str]:
        return set(self._joined.split())


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return normalized("NFKC", normalized("NFKC", _INVISIBLE.sub("", text).replace("’", "'")).casefold())


def _readings(text: str) -> Iterator[str]:
    """The text, and the text with its JSON escapes read."""
    for _ in range(_JSON_IN_JSON + 1):
        yield text
        if (read := unescaped(text)) == text:
            return
        text = read
