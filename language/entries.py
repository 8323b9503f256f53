"""Text as a list of entries: a line, with the indented and blank lines under it."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate

_ENTRY_START = re.compile(r"\n(?=\S)")
_LEAST_INDENT = 2  # columns; a single leading space is a slip


def split_entries(text: str, known: Collection[str] = ()) -> list[str]:
    """An indented line starts an entry too, if it is the first line of one of the `known` entries."""
    if not text:
        return []
    starts = {entry.partition("\n")[0] for entry in known if entry[:1] in " \t" and entry.strip()}
    if not starts:
        return _ENTRY_START.split(text)
    entries: list[list[str]] = []
    for line in text.split("\n"):
        if not entries or line[:1].strip() or line in starts:
            entries.append([])
        entries[-1].append(line)
    return ["\n".join(lines) for lines in entries]


def as_one_entry(text: str) -> str:
    """The text with its later lines indented, so that it stays whole in a block."""
    return _ENTRY_START.sub("\n  ", text.strip())


def spliced(entries: Sequence[str], start: int, end: int, new: str) -> list[str]:
    """The entries, with `new` in place of those characters of their joined text. Only the ones touched are cut anew."""
    offsets = [0, *accumulate(len(entry) + 1 for entry in entries)]
    first, last = bisect_right(offsets, start) - 1, bisect_right(offsets, end) - 1
    touched = entries[first : last + 1]
    old = "\n".join(touched)
    text = old[: start - offsets[first]] + new + old[end - offsets[first] :]
    return _without_blanks([*entries[:first], *(split_entries(text, touched) or [""]), *entries[last + 1 :]])


def entry_at_line(entries: Sequence[str], line: int) -> tuple[int, int]:
    """The index of the entry that has that line, counting lines from 1, and how many of its lines end there."""
    ends = [0, *accumulate(entry.count("\n") + 1 for entry in entries)]
    index = bisect_right(ends, line - 1) - 1
    return index, line - ends[index]


def is_child_of(entry: str, text: str) -> bool:
    """Whether the text is indented under the entry's first line."""
    return _indent(text) >= _indent(entry) + _LEAST_INDENT


def inserted(entries: Sequence[str], line: int, text: str, *, joins: bool) -> list[str]:
    """The entries, with the text after that line. With `joins` it is part of the entry there, and else apart."""
    if not line:
        return _without_blanks([*split_entries(text), *entries])
    index, count = entry_at_line(entries, line)
    lines = entries[index].split("\n")
    above, below = "\n".join(lines[:count]), ["\n".join(lines[count:])] if lines[count:] else []
    middle = split_entries("\n".join([above, text, *below])) if joins else [above, *split_entries(text), *below]
    return _without_blanks([*entries[:index], *middle, *entries[index + 1 :]])


def _without_blanks(parts: Iterable[str]) -> list[str]:
    """Blank lines belong to the entry above them."""
    entries: list[str] = []
    for part in parts:
        if entries and (not part or part.isspace()):
            entries[-1] += f"\n{part}"
        else:
            entries.append(part)
    return entries


def _indent(text: str) -> int:
    line = text.lstrip("\n").partition("\n")[0].expandtabs(4)
    return len(line) - len(line.lstrip())
