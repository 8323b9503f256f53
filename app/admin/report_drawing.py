"""The size report, laid out for the width at hand."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.constrain import Constrain
from rich.table import Column, Table
from rich.text import Text

from memshelf.admin.terminal import hanging, plain
from memshelf.base.text import counted, excerpt
from memshelf.blocks.api.health import BlockSize, Health, Report

_COLOURS: dict[Health, str] = {"healthy": "green", "warning": "yellow", "critical": "dark_orange", "full": "red"}
_WIDEST = 100
_ROOMY = 76  # columns; under this the health is left to the bar's colour and the share
_BAR_CELLS = 6, 24  # fewest and most
_TAGS_NAMED = 5


@dataclass(frozen=True)
class DrawnReport:
    report: Report
    entries: bool

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, _WIDEST)
        cells = "#-" if options.ascii_only else "█░"
        parts: list[RenderableType] = [_total(self.report, width, cells), "", _blocks(self.report.blocks, width, cells)]
        for block in self.report.blocks:
            if (self.entries or block.kind == "working") and block.entries:
                parts += ["", *_entries(block)]
        yield Constrain(Group(*parts, "", *_warnings(self.report), _archive(self.report)), width)


def _bar(share: float, health: Health, width: int, cells: str) -> Text:
    filled = min(max(round(share * width), share > 0), width)
    return Text.assemble((cells[0] * filled, _COLOURS[health]), (cells[1] * (width - filled), "dim"))


def _total(report: Report, width: int, cells: str) -> Group:
    share = report.tokens / max(report.budget, 1)
    verdict = Text.assemble(f" {share:.0%} ", (report.health, f"bold {_COLOURS[report.health]}"))
    return Group(
        Text.assemble(("Memory of ", "bold"), plain(report.agent, "bold cyan")),
        _bar(share, report.health, width - len(verdict), cells) + verdict,
        Text(
            f"{report.tokens:,} of {report.budget:,} budgeted tokens, in a window of {report.context_window:,}", "dim"
        ),
    )


def _name(block: BlockSize) -> Text:
    flags = {"parked": block.parked, "read-only": block.read_only, "shared": block.shared}
    shown = [flag for flag, is_set in flags.items() if is_set] + [block.kind] * (block.kind != "text")
    return plain(block.label) + Text(f" ({', '.join(shown)})" if shown else "", "dim")


def _out_of(size: int, limit: int) -> Text:
    return Text.assemble(f"{size:,}", (f"/{limit:,}", "dim"))


def _tokens(block: BlockSize) -> Text:
    return _out_of(block.text_tokens, block.max_tokens) if block.max_tokens else Text(f"{block.tokens:,}")


def _blocks(blocks: list[BlockSize], width: int, cells: str) -> Table:
    figures = {
        "Characters": [_out_of(block.characters, block.limit) for block in blocks],
        "Tokens": [_tokens(block) for block in blocks],
        "Full": [Text(f"{block.share:.0%}", _COLOURS[block.health]) for block in blocks],
    }
    names = [_name(block) for block in blocks]
    gap, has_health = (2, True) if width >= _ROOMY else (1, False)
    spare = width - gap - (len("critical") + gap) * has_health
    spare -= sum(max(map(len, [Text(title), *column])) + gap for title, column in figures.items())
    longest = max(cell_len(name) for name in ["Block", *(name.plain for name in names)])
    bar = min(max(spare - longest, _BAR_CELLS[0]), _BAR_CELLS[1])

    columns = [Column("Block", overflow="fold"), *(Column(title, justify="right", no_wrap=True) for title in figures)]
    columns += [Column(width=bar), *[Column("Health", no_wrap=True)] * has_health]
    table = Table(*columns, box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="bold")
    for block, *row in zip(blocks, names, *figures.values(), strict=True):
        health = [Text(block.health, _COLOURS[block.health])] * has_health
        table.add_row(*row, _bar(block.share, block.health, bar, cells), *health)
    return table


def _entries(block: BlockSize) -> Iterator[RenderableType]:
    yield plain(block.label, "bold")
    table = Table.grid(
        Column(no_wrap=True, style="dim"),
        Column(no_wrap=True, justify="right"),
        Column(ratio=1),
        padding=(0, 2),
        expand=True,
    )
    listed = {
        "  next out": [(f"score {entry.score:.3f}", entry) for entry in block.next_out],
        "  largest": [(counted(entry.tokens, "token"), entry) for entry in block.largest],
    }
    for title, rows in listed.items():
        for number, (figure, entry) in enumerate(rows):
            text = plain(excerpt(entry.text, _WIDEST))
            text.no_wrap, text.overflow = True, "ellipsis"
            table.add_row(Text("" if number else title), Text(figure), text)
    yield table


def _warnings(report: Report) -> Iterator[RenderableType]:
    if not report.warnings:
        yield Text("No warning signs.", "green")
        return
    yield Text("Warning signs", "bold")
    for warning in report.warnings:
        text = Text.assemble(plain(warning.label, "bold"), plain(f": {warning.sign} ({warning.detail}). "))
        yield hanging((Text("!", "yellow"), text + plain(f"Advice: {warning.action}.", "cyan")))
    yield ""


def _archive(report: Report) -> Text:
    archive = report.archive
    text = counted(archive.passages, "passage")
    if archive.forgotten:
        text += f", and {archive.forgotten:,} forgotten or expired"
    if archive.tags:
        tags = [f"{tag} ({count:,})" for tag, count in list(archive.tags.items())[:_TAGS_NAMED]]
        more = f" and {len(archive.tags) - len(tags):,} more" if len(archive.tags) > len(tags) else ""
        text += f". Tags: {', '.join(tags)}{more}"
    return Text.assemble(("Archive: ", "bold"), plain(f"{text}."))
