"""Find the topics in a block's entries."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from memshelf.blocks.lines import headings_of, is_heading

if TYPE_CHECKING:
    from numpy import ndarray


class Topic(NamedTuple):
    name: str
    description: str
    members: list[int]


def find_topics(
    texts: Sequence[str], embed: "Callable[[Sequence[str]], ndarray[Any, Any] | None] | None" = None, most: int = 5
) -> list[Topic]:
    groups: dict[str, list[int]] = {}
    for index, (text, under) in enumerate(zip(texts, headings_of(texts), strict=True)):
        title = text if is_heading(text) else texts[under] if under is not None else text[:30].rpartition(":")[0]
        groups.setdefault("_".join(re.findall(r"[^\W\d]+", title.lower())[:2]) or "general", []).append(index)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    kept = ranked[:1] + [group for group in ranked[1:most] if len(group[1]) > 1]
    for _, members in ranked[len(kept) :]:
        kept[0][1].extend(members)
    return [Topic(name, f"Notes on {name.replace('_', ' ')}.", sorted(members)) for name, members in kept]
