"""Commands that only look: `report`, `render`, `search`, `history` and `tools`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memshelf.base.quantities import parse_count
from memshelf.cli.common import busy, json_option, main, note, print_json, say, writing
from memshelf.cli.location import Where, located

if TYPE_CHECKING:
    from memshelf.blocks.api.selection import Strategy
    from memshelf.memory import Memory
    from memshelf.tools.providers import Provider

_WATCH_SECONDS = 1.0


@main.command()
@located
@json_option
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write the inspector page to this file.")
@click.option("--watch", is_flag=True, help="Keep the report up to date, until Ctrl-C.")
@click.option("--entries", is_flag=True, help="Also list each block's next entries to leave, and its largest.")
def report(where: Where, as_json: bool, html: Path | None, watch: bool, entries: bool) -> None:
    """Show how full each block and the whole memory are, with advice."""
    from memshelf.admin.terminal import new_console

    if sum([as_json, bool(html), watch]) > 1:
        raise click.UsageError("Give only one of --json, --html and --watch.")
    with where.existing(preview=not watch) as memory:
        if as_json:
            print_json(memory.report())
        elif html:
            from memshelf.inspector.page import write_page

            with writing(html):
                write_page(memory, html)
            say(f"Wrote {html}. It holds stored text, so only you may read it.")
        elif watch:
            _watch(memory, entries)
        else:
            new_console().print(memory.report().drawn(entries=entries))


def _watch(memory: "Memory", entries: bool) -> None:
    from rich.live import Live

    from memshelf.admin.terminal import new_console

    console, shown = new_console(), None
    with Live(console=console, auto_refresh=False) as live, suppress(KeyboardInterrupt):
        while True:
            drawn = memory.report().drawn(entries=entries)
            if console.is_terminal:
                live.update(drawn, refresh=True)
            elif (lines := console.render_lines(drawn)) != shown:  # a pipe or a log gets each new report once
                console.print(drawn)
                shown = lines
            time.sleep(_WATCH_SECONDS)


@main.command()
@located
@click.option("--max-tokens", type=parse_count, metavar="N", help="Keep only the best entries that fit, such as 2k.")
@click.option(
    "--strategy",
    type=click.Choice(["balanced", "recent", "important"]),
    default="balanced",
    show_default=True,
    help="Which entries are best, with --max-tokens.",
)
def render(where: Where, max_tokens: int | None, strategy: "Strategy") -> None:
    """Print the blocks as they stand in the system prompt."""
    with where.existing() as memory:
        text = memory.render(strategy, max_tokens)
    if sys.stdout.isatty():
        say(text)
    else:  # a program gets the prompt exactly
        click.echo(text.encode())


@main.command()
@located
@click.argument("query", nargs=-1, required=True)
@click.option("-k", "--top-k", type=int, default=10, show_default=True, help="How many hits.")
@click.option("--tag", "tags", multiple=True, help="Only passages with this tag. Repeat it for any of several.")
@click.option("--all-tags", is_flag=True, help="Require every --tag.")
@click.option("--author", help="Only this author's passages.")
@click.option("--since", "start", metavar="DATE", help="Only from this date or time on. For words, see --timeframe.")
@click.option("--until", "end", metavar="DATE", help="Only up to this date or time, inclusive.")
@click.option("--timeframe", help='Only from a time such as "last week" or "May 2023".')
@click.option("--blocks", "in_blocks", is_flag=True, help="Search the open and parked blocks too.")
@click.option("--explain", is_flag=True, help="Show each signal's part of the score.")
@json_option
def search(
    where: Where,
    query: tuple[str, ...],
    tags: tuple[str, ...],
    all_tags: bool,
    in_blocks: bool,
    explain: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Search the archive, by meaning and by exact word."""
    from memshelf.admin.terminal import new_console
    from memshelf.cli.listings import draw_hits

    words = " ".join(query)
    with where.existing() as memory, busy("Searching"):
        find = memory.search if in_blocks else memory.archive.search
        hits = find(words, tags=",".join(tags), tag_match_mode="all" if all_tags else "any", **filters)
    if as_json:
        print_json(hits)
    elif hits:
        new_console().print(draw_hits(hits, words, memory.core.view.definitions.zone, explain=explain))
    else:
        note("Nothing was found." + " To search the text that is still in blocks, add --blocks." * (not in_blocks))


@main.command()
@located
@click.argument("label", required=False)
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=20, show_default=True, help="How many changes.")
@json_option
def history(where: Where, label: str | None, limit: int, as_json: bool) -> None:
    """Show the latest changes to all blocks or to one, newest first."""
    from memshelf.admin.terminal import new_console
    from memshelf.cli.listings import draw_changes

    with where.existing() as memory:
        changes = memory.blocks.history(label, limit)
    if as_json:
        print_json(changes)
    else:
        new_console().print(draw_changes(changes, memory.core.view.definitions.zone))


@main.command()
@located
@click.option(
    "--provider",
    type=click.Choice(["openai", "openai-responses", "anthropic", "gemini"]),
    help="Print the schemas in this provider's form.",
)
@click.option("--groups", metavar="NAMES", help='Groups or tools, with commas, or "all". [default: the default set]')
@click.option("--strict", is_flag=True, help="With OpenAI's forms, print strict schemas.")
@click.option("--json", "as_json", is_flag=True, help="Print the schemas; in OpenAI's form unless --provider is given.")
def tools(where: Where, provider: "Provider | None", groups: str | None, strict: bool, as_json: bool) -> None:
    """List the tools that the agent is offered, or print their schemas."""
    from memshelf.admin.terminal import new_console
    from memshelf.cli.listings import draw_tools

    with where.scratch() if where.file and not where.agents() else where.existing() as memory:
        toolbox = memory.toolbox(groups)
    if as_json or provider or strict:
        print_json(toolbox.schemas(provider or "openai", strict=strict))
    else:
        new_console().print(draw_tools(toolbox.tools.values()))
