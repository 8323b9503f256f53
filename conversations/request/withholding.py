"""Keeps forgotten and expired text out of a request, although the log still has it.

A message's own text and a search hit are known by their ids. But a memory tool also writes and shows text with no id
beside it, so its calls and results are compared with the words of the hidden texts.
"""

import json
import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

from memshelf.base.text import unescaped
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.conversations.log.message import Json, Message
from memshelf.conversations.log.messages import StoredMessage
from memshelf.conversations.providers.rewriting import as_arguments, emptied, rewritten
from memshelf.conversations.request.knowledge import Retriever
from memshelf.language.entries import split_entries
from memshelf.language.markdown import is_heading

WITHHELD = "[forgotten or expired]"

_ID = re.compile(r"\b[0-9a-f]{16}\b")
_WORD = re.compile(r"\w+")
_DISTINCTIVE = 12  # characters; a shorter text may turn up inside another by chance
_EXCERPT_END = 20  # characters before an ellipsis, by which an excerpt is recognized


def ids_in(text: str) -> list[str]:
    return _ID.findall(text)


def ids_named(message: Message, calls: Collection[str]) -> list[str]:
    """The ids of stored texts in the arguments and results of these calls."""
    return [id for part in message.of_kind("call", "result") if part.id in calls for id in ids_in(part.text)]


def entry_ids(snapshot: Snapshot) -> list[str]:
    return [entry.id for block in snapshot.live() for entry in block.entries]


class Withholder:
    """Takes the texts with these ids out of messages. With no retriever, it goes by the ids alone."""

    def __init__(self, ids: Collection[str], retriever: Retriever | None) -> None:
        self._ids, self._retriever = frozenset(ids), retriever

    def body(self, row: StoredMessage) -> Json:
        body: Json = json.loads(row.body)
        if row.passage in self._ids:
            return emptied(body, WITHHELD)
        if not self._ids or not (calls := row.memory_call_ids):
            return body
        return rewritten(
            body,
            lambda text, call: self.text(text) if call in calls else text,
            lambda text, call: self._arguments(text) if call in calls else None,
        )

    def text(self, text: str) -> str:
        """The text with a placeholder for each line that shows a hidden text, or part of one."""
        if not self._ids:
            return text
        words = _words(text)
        quoted = [line for line in self._hidden_lines if _holds(words, line)]
        return "\n".join(WITHHELD if self._shows(line, quoted) else line for line in split_entries(text))

    def _shows(self, line: str, quoted: list[str]) -> bool:
        words = _words(line)
        if len(words.split()) > 1 and not self._ids.isdisjoint(ids_in(line)):  # an id by itself gives nothing away
            return True
        excerpts = [_words(before[-_EXCERPT_END:]) for before in line.split("…")[:-1]]
        is_part = any(_holds(self._hidden_words, part) for part in [words, *excerpts])
        return is_part or any(_holds(words, each) for each in quoted)

    def _arguments(self, text: str) -> Json | None:
        try:
            old = json.loads(text, strict=False)
            new = {key: value if key == "label" else self._value(value) for key, value in old.items()}
        except (ValueError, RecursionError, AttributeError):  # the model did not send a usable object
            return None if self.text(text) == text else as_arguments(WITHHELD)
        return None if new == old else new

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._value(each) for each in value]
        return self.text(value) if isinstance(value, str) else value

    @cached_property
    def _texts(self) -> list[str]:
        return self._retriever.texts(self._ids) if self._retriever else []

    @cached_property
    def _hidden_words(self) -> str:
        return "\n".join(_words(_without_headings(text)) for text in self._texts)

    @cached_property
    def _hidden_lines(self) -> set[str]:
        """Each hidden text, and those of its lines that are long enough to be known by themselves."""
        texts = [_without_headings(text) for text in self._texts]
        lines = {_words(line) for text in texts for line in text.split("\n")}
        return {_words(text) for text in texts} | {line for line in lines if len(line.strip()) >= _DISTINCTIVE}


def _without_headings(text: str) -> str:
    """An entry is archived under its headings, which still stand over other entries."""
    *above, last = text.split("\n")
    return "\n".join([*(line for line in above if not is_heading(line)), last])


def _words(text: str) -> str:
    """The words alone, with a space on both sides of each, so that escapes, spacing and case make no difference."""
    return f" {' '.join(_WORD.findall(unescaped(text).replace('&lt;', '<').casefold()))} "


def _holds(whole: str, part: str) -> bool:
    """Both come from `_words`. A short part must be whole words, and a long one may begin or end inside a word."""
    inner = part.strip()
    return bool(inner) and (inner if len(inner) >= _DISTINCTIVE else part) in whole
