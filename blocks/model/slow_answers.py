"""Lets a write use slow answers, from a model or the archive, without holding a lock while it waits."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, cast

from memshelf.base.errors import MemshelfError, ModelError
from memshelf.blocks.model.block import Block
from memshelf.language.condensing import rethink_prompt, usable_answer
from memshelf.language.topics.finding import Topic, find_topics

if TYPE_CHECKING:
    from memshelf.archival.archive import Archive

T = TypeVar("T")
Llm = Callable[[str], str]

_TRIES = 2

logger = logging.getLogger("memshelf")


class AnswerNeeded(Exception):
    """Abandons a write. The writer lets go of its lock, calls `ask`, and starts the write again."""

    def __init__(self, ask: Callable[[], None]) -> None:
        self.ask = ask


@dataclass
class Advisor:
    """The answers gathered for one write. Each holds only for the exact text that it was asked about."""

    archive: "Archive | None" = None
    rethinker: Llm | None = None
    _answers: dict[Hashable, Any] = field(default_factory=dict)
    _asked: Counter[Hashable] = field(default_factory=Counter)

    def consult(self, subject: Hashable, question: Hashable, work_out: Callable[[], T]) -> T | None:
        """The answer, or None if other writers keep changing the question."""
        key = subject, question
        if key in self._answers:
            return cast(T, self._answers[key])
        if self._asked[subject] >= _TRIES:
            return None
        self._asked[subject] += 1
        raise AnswerNeeded(lambda: self._answers.__setitem__(key, work_out()))

    def topics(self, label: str, texts: Sequence[str], most: int) -> list[Topic]:
        def with_model() -> list[Topic] | None:
            try:
                return find_topics(texts, self.archive.embed if self.archive is not None else None, most)
            except ModelError as error:
                logger.warning("Splitting %r by its headings and keys alone: %s", label, error)
                return None

        return self.consult(("topics", label), tuple(texts), with_model) or find_topics(texts, None, most)

    def rethought(self, block: Block, text: str, target: int, timeout: float) -> str | None:
        """The rethinker's shorter version of `text`, if it gives a usable one."""
        rethinker = self.rethinker
        if rethinker is None or not text.strip():
            return None

        def ask() -> str | None:
            prompt = rethink_prompt(block.label, block.settings.description, text, target)
            deadline = time.monotonic() + timeout
            for _ in range(_TRIES):
                if answer := usable_answer(text, ask_llm(rethinker, prompt, deadline - time.monotonic()), prompt):
                    return answer
            return None

        return self.consult(("rethink", block.label), text, ask)


def ask_llm(llm: Llm, prompt: str, timeout: float) -> str | None:
    """The LLM's answer, or None if it fails or is late. A daemon thread asks, so one that hangs stops nothing."""
    if timeout <= 0:
        return None
    answer: Future[str] = Future()

    def ask() -> None:
        try:
            answer.set_result(llm(prompt))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, name="memshelf-llm", daemon=True).start()
    try:
        return answer.result(timeout)
    except Exception as error:
        # Another library's message may quote a key or the prompt.
        cause = str(error) if isinstance(error, MemshelfError) else f"It failed with {type(error).__name__}."
        logger.warning("Going on without the LLM. %s", cause)
        return None
