"""The headings that an archived text starts with. Each is another record, which may be changed or hidden later."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Heading(NamedTuple):
    """What a text knows of a heading over it. An edited heading's successor is added, with the same `line`."""

    id: str
    text: str
    line: int  # among the text's first lines
    withdrawn: bool = False
    expires: float | None = None

    def is_shown_until(self, expires: float | None) -> bool:
        """Whether it is visible for as long as a text that expires then."""
        return not self.withdrawn and (self.expires is None or (expires is not None and expires <= self.expires))


def with_headings(text: str, known: Sequence[Heading], wanted: Iterable[Heading] = ()) -> str:
    """Put the wanted headings in place of the known ones that the text starts with, and drop the others."""
    if not known:
        return text
    line_of, titles = {each.text: each.line for each in known}, {each.line: each.text for each in wanted}
    *first_lines, rest = text.split("\n", 1 + max(line_of.values()))
    lines = []
    for line in first_lines:
        if (title := line.strip()) not in line_of:
            lines.append(line)
        elif line_of[title] in titles:
            lines.append(line.replace(title, titles[line_of[title]]))
    return "\n".join([*lines, rest])
