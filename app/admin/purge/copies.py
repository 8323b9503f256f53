"""Tells the copy of a purged text from a text that merely has some of its words."""

from math import inf

from memshelf.language.entries import split_entries
from memshelf.language.markdown import is_heading
from memshelf.language.phrases import Phrases

_DISTINCTIVE = 20  # characters; a shorter text may turn up inside another by chance


class Copies:
    """Knows a copy of the texts that it has learnt: one that holds a text or one of its lines, or is a short one."""

    def __init__(self) -> None:
        self._long, self._short = Phrases(), Phrases()

    def learn(self, text: str, since: float = -inf) -> None:
        """What was written before `since` is no copy, but the original."""
        if len(text.strip()) < _DISTINCTIVE:
            self._short.add(text, since)
        for part in {text, *(line for line in split_entries(text) if not is_heading(line))}:
            if len(part.strip()) >= _DISTINCTIVE:
                self._long.add(part, since)

    def has(self, text: str, written: float = inf) -> bool:
        return self._short.has(text, written) or self._long.found_in(text, written)

    def has_line_of(self, text: str) -> bool:
        """Whether the text is a copy, or one of its lines is."""
        return any(map(self.has, {text, *text.split("\n")}))
