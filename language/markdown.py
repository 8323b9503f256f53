"""The structure of Markdown text: bullets, headings, and which heading governs which entry."""

import re
from collections.abc import Sequence

_LONGEST_HEADING = 200

BULLET = re.compile(r"\s{0,8}(?:[-*+•]|\d{1,3}[.)])\s+")
_MARKDOWN_HEADING = re.compile(r"(#{1,6})[ \t]+\S")
_BOLD_HEADING = re.compile(r"(\*\*|__)[^*_\n]{0,78}[^*_\n.!]\1:?")
_COLON_HEADING = re.compile(r"(?=\w)[^:：.!?\n]{1,48}[:：]")
_BOLD_LEVEL, _COLON_LEVEL = 7, 8


def _heading_level(text: str) -> int | None:
    line = text.strip()
    if len(line) > _LONGEST_HEADING or "\n" in line:
        return None
    if found := _MARKDOWN_HEADING.match(line):
        return len(found[1])
    if _BOLD_HEADING.fullmatch(line):
        return _BOLD_LEVEL
    return _COLON_LEVEL if _COLON_HEADING.fullmatch(line) and not BULLET.match(line) else None


def is_heading(text: str) -> bool:
    """Whether the entry is a heading and nothing else. One with indented lines under it is content."""
    return _heading_level(text) is not None


def headings_of(texts: Sequence[str]) -> list[int | None]:
    """For each entry, the index of the heading that governs it. A heading's own is the one that it is nested in."""
    if not any(text.lstrip()[:1] in "#*_" or text.rstrip()[-1:] in ":：" for text in texts):  # most blocks have none
        return [None] * len(texts)
    governing: list[int | None] = []
    sections: list[tuple[int, int]] = []  # the level and index of each open heading, outermost first
    for index, text in enumerate(texts):
        level = _heading_level(text)
        if level is not None:
            closes = level
        elif found := _MARKDOWN_HEADING.match(text):
            closes = len(found[1])
        elif sections and sections[-1][1] < index - 1 and _ends_list(texts[index - 1], text):
            closes = _COLON_LEVEL
        else:
            closes = _COLON_LEVEL + 1
        while sections and sections[-1][0] >= closes:
            sections.pop()
        governing.append(sections[-1][1] if sections else None)
        if level is not None:
            sections.append((level, index))
    return governing


def _ends_list(previous: str, text: str) -> bool:
    """A line such as "Tasks:" only introduces a list, which ends with its bullets or at a blank line."""
    return not BULLET.match(text) and bool(BULLET.match(previous) or previous.rstrip(" \t").endswith("\n"))
