"""Entries: a line with the indented lines under it, and what is known about it."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import tzinfo
from math import sqrt
from typing import Any, NamedTuple

from memshelf.base.clock import DAY
from memshelf.base.quantities import PRIORITIES
from memshelf.language.dates.leading import leading_date
from memshelf.language.markdown import is_heading

_ENTRY_START = re.compile(r"\n(?=\S)")


class Entry(NamedTuple):
    """An id names one text for good, in a block or in the archive, so an edited entry gets a new one."""

    id: str
    text: str
    at: float  # when it was written, or the date that it starts with
    importance: float = PRIORITIES["medium"]
    pinned: bool = False
    expires: float | None = None
    tags: tuple[str, ...] = ()
    seeded: bool = False  # it came from the definitions
    archived: bool = False  # the archive has it already
    uses: float = 0.0
    used_at: float = 0.0  # when it was last written or recalled

    def score(self, now: float) -> float:
        """Importance × recency × use. The lowest leaves first."""
        idle = max(now - self.used_at, 0.0)
        # Uses for each idle minute, so that old favourites give way when the work moves on. The root keeps
        # their order, and keeps a few recalls from outweighing importance.
        use = 1 + sqrt(sqrt(self.uses / (1 + idle / 60)))
        return self.importance / (1 + idle / DAY) * use

    @classmethod
    def from_json(cls, row: list[Any]) -> "Entry":
        entry = cls(*row)
        return entry._replace(tags=tuple(entry.tags))


def new_id() -> str:
    return os.urandom(8).hex()


def split_entries(text: str) -> list[str]:
    return _ENTRY_START.split(text) if text else []


def as_one_entry(text: str) -> str:
    """The text with its later lines indented, so that it stays whole in a block."""
    return _ENTRY_START.sub("\n  ", text.strip())


def rewrite(old: Sequence[Entry], text: str, template: Entry, zone: tzinfo, *, inherit: bool) -> tuple[Entry, ...]:
    """The entries of `text`. Those that were in `old` keep their facts, and new ones take the template's.

    With `inherit`, an entry that stands where an old one stood is an edit of it, and keeps its pin and weight.
    """
    texts = split_entries(text)
    head, tail, most = 0, 0, min(len(old), len(texts))
    while head < most and old[head].text == texts[head]:
        head += 1
    while head + tail < most and old[-1 - tail].text == texts[-1 - tail]:
        tail += 1
    changed, texts = old[head : len(old) - tail], texts[head : len(texts) - tail]

    unclaimed: defaultdict[str, deque[Entry]] = defaultdict(deque)
    for entry in changed:
        unclaimed[entry.text.rstrip()].append(entry)
    matches = [same.popleft() if (same := unclaimed.get(part.rstrip())) else None for part in texts]
    kept = set(matches)
    edited = iter([entry for entry in changed if inherit and entry not in kept])

    middle = []
    section_at = template.at
    for part, match in zip(texts, matches, strict=True):
        if match is not None:
            middle.append(match._replace(text=part))
            continue
        date = leading_date(part, zone, template.at)
        if is_heading(part):  # lines written together with a dated heading are as old as it
            section_at = template.at if date is None else date
        base = next(edited, template)
        middle.append(
            base._replace(
                id=new_id(),
                text=part,
                at=section_at if date is None else date,
                pinned=(base.pinned or template.pinned) and bool(part.strip()),
                archived=False,
                used_at=template.used_at,
            )
        )
    return (*old[:head], *middle, *old[len(old) - tail :])
