"""The pieces that all drawings share. Stored text reaches the terminal only through `plain`."""

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from memshelf.base.text import printable


def new_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """Text in which neither rich's markup nor a terminal's escapes mean anything."""
    return Text(printable(str(text)), style, overflow="fold")


def hanging(*rows: tuple[RenderableType, RenderableType]) -> Table:
    """Rows of a marker and a text. The text's later lines stay under it, so none can pass for a row of its own."""
    table = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for row in rows:
        table.add_row(*row)
    return table
