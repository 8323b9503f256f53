"""The size report."""

from dataclasses import dataclass
from io import StringIO
from typing import TYPE_CHECKING

from memshelf.archival.archive import Summary
from memshelf.blocks.health import Sizes

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True)
class Report(Sizes):
    """Both `print` and `rich.print` draw it. Rich is loaded only then."""

    archive: Summary

    def drawn(self, *, entries: bool = False) -> "RenderableType":
        """For rich. With `entries`, every block lists its next entries to leave and its largest."""
        from memshelf.terminal.sizes import DrawnReport

        return DrawnReport(self, entries)

    def __rich__(self) -> "RenderableType":
        return self.drawn()

    def __str__(self) -> str:
        from rich.console import Console

        console = Console(file=(text := StringIO()), color_system=None, force_jupyter=False)
        console.print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().split("\n")).rstrip()
