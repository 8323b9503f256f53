"""Commands that move text in and out: add, export and import."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from memshelf.base.errors import InputError
from memshelf.cli.common import json_option, main, note, print_json, say
from memshelf.cli.location import DEFAULT_CONFIG, Where, located

_LIKE_A_PATH = re.compile(
    r"\S*[/\\*]\S*|\S+\.[a-z]\w{0,7}|(\.{0,2}|~)/.*|\S+ \S+\.(txt|md|csv|tsv|jsonl?)", re.IGNORECASE
)

encoding_option = click.option("--encoding", help="The files' encoding, such as cp1252. [default: UTF-8]")


@main.command()
@click.argument("sources", nargs=-1, metavar="[TEXT | FILE | FOLDER | -]...")
@click.option("--text", "texts", multiple=True, help="Text to add, even if it looks like a file's name.")
@click.option("--tag", "--tags", "tags", multiple=True, help="A tag for every passage. Repeat it, or use commas.")
@click.option("--author", help="For passages that name none.")
@click.option("--at", metavar="TIME", help="For passages that have no date, such as 2024-05-31. [default: now]")
@click.option("--importance", help="For passages that state none: low, medium, high, critical, or up to 1.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["text", "markdown", "jsonl", "json", "csv"], case_sensitive=False),
    help="How to read the files. [default: by their endings]",
)
@click.option("--column", metavar="NAME", help="The column or key that holds the text.")
@click.option("--separator", type=click.Choice([",", ";", "tab", "|"]), help="Of CSV. [default: detected]")
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 03/04/2024.")
@encoding_option
@click.option("--dry-run", is_flag=True, help="Show the passages, and store nothing.")
@click.option("--no-embed", is_flag=True, help="Leave the embedding to `maintain` or the next search.")
@json_option
@located
def add(where: Where, /, sources: tuple[str, ...], texts: tuple[str, ...], **options: Any) -> None:
    """Add text, or files and folders of text, Markdown, JSON Lines and CSV, to the archive.

    Running it again adds nothing twice, and a bad file changes nothing. A lone - reads standard input.
    """
    from memshelf.base.text import check_tags
    from memshelf.blocks.api.archive import new_passage
    from memshelf.transfer.files.adding import read_sources, store_batch
    from memshelf.transfer.files.columns import ReadOptions

    paths = [source for source in sources if not _is_text(source, alone=len(sources) == 1)]
    texts = (*texts, *(source for source in sources if source not in paths))
    if not paths and not texts:
        raise click.UsageError("Give some text in quotes, a file or a folder.")
    separator = "\t" if options["separator"] == "tab" else options["separator"]
    day_first = options["dates"] and options["dates"] == "day-first"
    read_options = ReadOptions(options["kind"], options["encoding"], separator, options["column"], day_first)
    given = {name: options[name] for name in ("author", "at", "importance") if options[name] is not None}
    given["tags"] = check_tags(",".join(options["tags"]))

    with where.existing(lazy=True) if options["dry_run"] else where.open(lazy=True) as memory:
        typed = [new_passage(memory.core, text, **given) for text in texts]
        batch = read_sources(
            memory.core, [sys.stdin.buffer if path == "-" else path for path in paths], read_options, given
        )
        batch.typed, batch.passages = {passage.id for passage in typed}, typed + batch.passages
        for remark in batch.notes:
            note(remark)
        if options["dry_run"]:
            return _show(batch.passages, options["as_json"])
        with _progress("Storing", len(batch.passages)) as advance:
            added = store_batch(memory.core, batch, advance)
        if options["as_json"]:
            print_json(added)
        else:
            say(f"{added} Its id is {added.ids[0]}." if len(added.ids) == 1 else added)
        if paths and added.new and not options["no_embed"]:
            with _progress("Embedding", memory.archive.summary().waiting) as advance:
                memory.archive.maintain(advance)
    return None


@main.command("export")
@click.argument("file", required=False)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@located
def export_(where: Where, /, file: str | None, force: bool) -> None:
    """Back up the whole store, with every agent, to FILE as JSON Lines.

    With --agent it takes only that agent, its jobs and its shared blocks. A name that ends in .gz is compressed, and
    - is standard output. Others may write meanwhile.
    """
    from memshelf.transfer import export_memory

    # $MEMSHELF_AGENT does not count: a backup must not be partial because of the shell that it ran in.
    is_one = click.get_current_context().get_parameter_source("agent") is ParameterSource.COMMANDLINE
    if is_one or not where.agents():
        where.require_agent()
    file = file or f"memshelf-{datetime.now():%Y%m%d-%H%M%S}.jsonl"
    with _progress("Exporting", None) as advance:
        contents = export_memory(
            sys.stdout.buffer if file == "-" else file,
            where.location,
            archive=where.archive,
            agents=[where.agent] if is_one else None,
            overwrite=force,
            progress=advance,
        )
    covered = "one agent, with its jobs and shared blocks" if is_one else "the whole store"
    if file == "-":
        note(f"Exported {covered}. It holds {contents}.")
    else:
        say(f"Exported {covered} to {file}. It holds {contents}.")


@main.command("import")
@click.argument("source")
@click.option("--edited", is_flag=True, help="Take an export that you have changed, if its rows make sense.")
@encoding_option
@located
def import_(where: Where, /, source: str, edited: bool, encoding: str | None) -> None:
    """Restore an export, or move in from a Letta agent file (.af) or a Letta Code memory folder.

    It imports everything or nothing, and overwrites nothing. For Letta it writes the definitions to --config and
    names the agent --agent. An export's agents keep their names.
    """
    from memshelf.transfer import import_memory

    with _progress("Importing", None) as advance:
        imported = import_memory(
            source,
            where.location,
            archive=where.archive,
            agent=where.agent,
            config=where.config or DEFAULT_CONFIG,
            edited=edited,
            encoding=encoding,
            progress=advance,
        )
    say(imported)


def _is_text(argument: str, *, alone: bool) -> bool:
    """A mistyped file's name, or a sentence without its quotes, must not be stored as passages."""
    if argument == "-" or os.path.lexists(os.path.expanduser(argument)):  # noqa: PTH111 (Path raises for long text)
        return False
    if _LIKE_A_PATH.fullmatch(argument[:1_000]) and len(argument) <= 1_000:
        raise InputError(f"There is no file or folder {argument}. To add those very words, use --text.")
    if not alone and len(argument.split()) < 2:
        raise InputError(f"There is no file or folder {argument!r:.80}. Put text in quotes, or use --text.")
    return True


def _show(passages: list[Any], as_json: bool) -> None:
    from memshelf.base.clock import to_datetime
    from memshelf.base.text import counted, excerpt

    names = ("id", "text", "author", "tags", "importance", "metadata")
    shown: list[dict[str, Any]] = [
        {name: getattr(each, name) for name in names} | {"at": None if each.at is None else to_datetime(each.at)}
        for each in passages
    ]
    if as_json:
        return print_json(shown)
    for each in shown:
        labels = [f"{each['at']:%Y-%m-%d}" if each["at"] else "", each["author"], *(f"#{tag}" for tag in each["tags"])]
        say("  ".join([excerpt(each["text"], 80), *filter(None, labels)]))
    return say(f"Read {counted(len(shown), 'passage')}, and stored nothing.")


@contextmanager
def _progress(doing: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """A bar on a terminal, and nothing in a pipe or a log."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(doing, total=total))
