"""Search hits, changes and tools."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from memshelf.admin.terminal import hanging, plain
from memshelf.base.text import counted, excerpt, passage_about
from memshelf.blocks.api.changes import Change, describe_action
from memshelf.blocks.model.record import Record
from memshelf.tools.declaration import Tool

_LONGEST_TEXT = 500  # characters shown of a hit or an entry; --json has it all
_LINES_SHOWN = 10  # of each side of a change


def draw_hits(hits: Sequence[Record], query: str, zone: tzinfo, *, explain: bool = False) -> RenderableType:
    rows = []
    for rank, hit in enumerate(hits, 1):
        lines = [plain(passage_about(hit.text, query, _LONGEST_TEXT)), plain("  ".join(_details(hit, zone)), "dim")]
        lines += [plain(f"linked: {excerpt(other.text)}  {other.id}", "dim") for other in hit.linked]
        if explain:
            signals = sorted(hit.signals.items(), key=lambda signal: -abs(signal[1]))
            parts = [f"{name}={part:+.2f}" for name, part in signals if round(part, 2)]
            lines.append(plain(f"score {hit.score:.2f}: {', '.join(parts)}", "cyan"))
        rows.append((Text(f"{rank}.", "bold"), Group(*lines)))
    return hanging(*rows)


def _details(hit: Record, zone: tzinfo) -> Iterable[str]:
    yield f"{hit.at.astimezone(zone):%Y-%m-%d %H:%M}".removesuffix(" 00:00")  # a dated line has no time
    if hit.author:
        yield f"by {hit.author}"
    if hit.block:
        yield f"{'in' if hit.tier != 'archive' else 'from'} {hit.block}"
    if hit.tags:
        yield f"tags: {', '.join(hit.tags)}"
    yield f"id {hit.id}"


def draw_changes(changes: Sequence[Change], zone: tzinfo) -> RenderableType:
    parts: list[RenderableType] = []
    for change in changes:
        status = "" if change.status == "open" else f", {change.status}"
        details = f"  {change.at.astimezone(zone):%Y-%m-%d %H:%M}  {counted(change.characters, 'character')}{status}"
        title = plain(f"#{change.revision} ", "yellow"), plain(change.label, "bold"), plain(f" {change.cause}")
        rows = [*_side("-", change.removed, "red"), *_side("+", change.added, "green")]
        rows += [(Text(">", "cyan"), plain(describe_action(action, change.label), "cyan")) for action in change.actions]
        parts += [Text.assemble(*title, plain(details, "dim")), Padding.indent(hanging(*rows), 2)]
    return Group(*parts)


def _side(sign: str, texts: list[str], colour: str) -> list[tuple[Text, Text]]:
    rows = [
        (Text(sign, colour), plain(passage_about(text, "", _LONGEST_TEXT), colour)) for text in texts[:_LINES_SHOWN]
    ]
    if len(texts) > _LINES_SHOWN:
        rows.append((Text(sign, colour), Text(f"and {len(texts) - _LINES_SHOWN:,} more", "dim")))
    return rows


def draw_tools(tools: Iterable[Tool]) -> RenderableType:
    parts: list[RenderableType] = []
    for tool in tools:
        schema = tool.parameters
        names = [name if name in schema.get("required", ()) else f"[{name}]" for name in schema["properties"]]
        parts.append(Text.assemble((tool.name, "bold"), f"({', '.join(names)})"))
        parts.append(Padding.indent(Text.assemble(tool.description, (f" [{tool.group}]", "dim")), 4))
    return Group(*parts)
