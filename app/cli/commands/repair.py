"""`purge`, `doctor` and `reindex`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from memshelf.base.text import counted, printable
from memshelf.cli.common import json_option, main, print_json
from memshelf.cli.location import Where, located

if TYPE_CHECKING:
    from memshelf.archival.upkeep.rebuild import Track


@main.command()
@click.argument("ids", nargs=-1)
@click.option("--tag", help="Every passage and entry with this tag.")
@click.option("--text", help="Every passage and entry that holds these words, in any letter case.")
@click.option("--conversation", metavar="ID", help="A conversation, with all its messages.")
@click.option("--everything", is_flag=True, help="The whole agent: its blocks, jobs, conversations and archive.")
@click.option("--dry-run", is_flag=True, help="Show what would be erased, and erase nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@located
def purge(
    where: Where,
    ids: tuple[str, ...],
    tag: str | None,
    text: str | None,
    conversation: str | None,
    everything: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Erase passages or entries for good, from the blocks, the history and every file."""
    from memshelf.admin.purge import erasing
    from memshelf.admin.purge.target import Target
    from memshelf.archival.upkeep.rebuild import purge_is_unfinished
    from memshelf.base.store.database import open_store

    target = Target(ids, tag, text, conversation, everything)
    store = open_store(where.location, create=False)
    if not (was_unfinished := purge_is_unfinished(store)):
        where.require_agent()
    if dry_run or not yes:
        planned = erasing.purge(store, where.archive, where.agent, target, dry_run=True)
        whose = f"the agent {where.agent!r} itself, with" if everything else f"from the agent {where.agent!r}:"
        click.echo(printable(f"This would erase {whose} {planned}."))
        for example in planned.examples:
            click.echo(f"  {printable(example)}")
        if dry_run:
            return
        if planned or everything:
            click.confirm("It cannot be undone. Go on?", abort=True)
    with _progress("Rewriting the archive") as track:
        purged = erasing.purge(store, where.archive, where.agent, target, track=track)
    if was_unfinished:
        click.echo("Finished an earlier purge that was cut short.")
    if purged or not was_unfinished:
        click.echo(f"Erased {purged}." if purged or everything else "Nothing matched.")


@main.command()
@click.option("--dry-run", is_flag=True, help="Only check, and change nothing.")
@click.option("--drop-lost", is_flag=True, help="Give up passages whose text is nowhere, so that search works again.")
@json_option
@located
def doctor(where: Where, dry_run: bool, drop_lost: bool, as_json: bool) -> None:
    """Check the whole store and mend what can be mended. Exits with 1 if a fault is left."""
    from memshelf.admin.doctor import doctor as examine
    from memshelf.base.store.database import open_store

    store = open_store(where.location, create=False)
    with _progress("Reading the archive") as track:
        findings = examine(store, where.archive, mend=not dry_run, drop_lost=drop_lost, track=track)
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            mark = click.style("mended", fg="green") if finding.mended else click.style("fault ", fg="red")
            click.echo(f"{mark}  {printable(finding.problem)}\n        {printable(finding.remedy)}")
        if not findings:
            click.echo(f"The store at {printable(store.name)} is sound.")
    if not all(finding.mended for finding in findings):
        raise SystemExit(1)


@main.command()
@located
def reindex(where: Where) -> None:
    """Embed every agent's passages again, with the embedder in the definitions. If stopped, it resumes."""
    from memshelf.memory import Memory

    where.require_agent()
    memory = Memory(where.file, where.location, where.agent, archive=where.archive, lazy=True)
    with memory, _progress("Embedding") as track:
        count = memory.archive.reindex(track)
    click.echo(f"Embedded {counted(count, 'passage')} again." if count else "The archive has this embedder already.")


@contextmanager
def _progress(label: str) -> Iterator["Track"]:
    """A bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
