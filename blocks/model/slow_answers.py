"""Lets a write use slow answers, from a model or from LanceDB, without holding a lock while it waits."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from memshelf.archival.archive import Archive
from memshelf.base.llm import Llm

T = TypeVar("T")

_TRIES = 2


class AnswerNeeded(Exception):
    """Abandons a write. The writer lets go of its lock, calls `ask`, and starts the write again."""

    def __init__(self, ask: Callable[[], None]) -> None:
        self.ask = ask


@dataclass
class SlowAnswers:
    """The answers gathered for one write. Each holds only for the exact question that it was asked."""

    archive: Archive
    rethinker: Llm | None = None
    _answers: dict[Hashable, Any] = field(default_factory=dict)
    _asked: Counter[Hashable] = field(default_factory=Counter)

    def get(self, subject: Hashable, question: Hashable, work_out: Callable[[], T]) -> T | None:
        """The answer, or None if other writers keep changing the question."""
        key = subject, question
        if key in self._answers:
            return cast(T, self._answers[key])
        if self._asked[subject] >= _TRIES:
            return None
        self._asked[subject] += 1
        raise AnswerNeeded(lambda: self._answers.__setitem__(key, work_out()))

    def archived_text(self, owner: str, id: str) -> str | None:
        """None if it has just been purged."""
        found = self.get((owner, id), None, lambda: self.archive.get([owner], [id]))
        return found[0].text if found else None
