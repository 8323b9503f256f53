"""The size report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from memshelf.blocks.api.health import Report

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True)
class PrintableReport(Report):
    """Both `print` and `rich.print` draw it. Rich is loaded only then."""

    def drawn(self, *, entries: bool = False) -> "RenderableType":
        """For rich. With `entries`, every block lists its next entries to leave and its largest."""
        from memshelf.admin.report_drawing import DrawnReport

        return DrawnReport(self, entries)

    def __rich__(self) -> "RenderableType":
        return self.drawn()

    def __str__(self) -> str:
        from rich.console import Console

        console = Console(color_system=None, force_jupyter=False)  # it knows the width and the encoding of stdout
        with console.capture() as drawing:
            console.print(self)
        return "\n".join(line.rstrip() for line in drawing.get().split("\n")).rstrip()
