"""Commands that change a memory: `call`, `maintain`, `undo`, `forget` and `restore`."""

import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from memshelf.base.decoding import decode
from memshelf.base.quantities import parse_duration
from memshelf.cli.common import busy, json_option, main, note, print_json, say
from memshelf.cli.location import Where, located

if TYPE_CHECKING:
    from memshelf.blocks.model.action import Action
    from memshelf.memory import Memory


@main.command()
@located
@click.argument("tool")
@click.argument("arguments", nargs=-1)
@json_option
def call(where: Where, tool: str, arguments: tuple[str, ...], as_json: bool) -> None:
    """Run a tool as the model would. Exits with 1 if the result is an error.

    ARGUMENTS are NAME=VALUE pairs, or one JSON object, or - for a JSON object on standard input.

    \b
    memshelf call memory_insert label=human new_string="Name: Ada"
    memshelf call memory_insert '{"label": "human", "new_string": "Name: Ada"}'
    """
    given = _read_arguments(arguments)
    with where.open() as memory:
        result = memory.call(tool, given)
    if as_json:
        print_json(result)
    else:
        (note if result.is_error else say)(result.text)
    if result.is_error:
        raise SystemExit(1)


def _read_arguments(arguments: tuple[str, ...]) -> str | dict[str, str]:
    if arguments == ("-",):
        return decode(sys.stdin.buffer.read(), advice="Send standard input as UTF-8.")
    if len(arguments) == 1 and arguments[0].lstrip().startswith("{"):
        return arguments[0]
    pairs: dict[str, str] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals:
            raise click.UsageError(f"{argument!r:.60} is not NAME=VALUE. Put quotes around a value that has spaces.")
        if name in pairs:
            raise click.UsageError(f"{name!r:.60} is given twice. For a list, put commas between its items.")
        pairs[name] = value
    return pairs


@main.command()
@located
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option(
    "--every", type=parse_duration, metavar="TIME", help="Repeat at this interval, such as 10m, until Ctrl-C."
)
@json_option
def maintain(where: Where, dry_run: bool, every: float | None, as_json: bool) -> None:
    """Apply the definitions and whatever is due, and keep up the archive's files."""
    if dry_run and every:
        raise click.UsageError("Give only one of --dry-run and --every.")
    is_new = dry_run and where.file and where.agent not in where.agents()
    if is_new:
        note("This memory is new, so the plan is for the definitions' starting text.")
    with where.scratch(lazy=True) if is_new else where.open(lazy=True) as memory:
        if every:
            _maintain_every(memory, every, as_json)
            return
        with busy("Maintaining"):
            actions = memory.maintain(dry_run=dry_run)
    if as_json:
        print_json([_as_data(action) for action in actions])
        return
    for action in actions:
        say(action)
    if not actions:
        say("Nothing is due.")
    elif dry_run:
        say("That is only the plan: nothing was changed.")


def _maintain_every(memory: "Memory", seconds: float, as_json: bool) -> None:
    def show(action: "Action") -> None:
        at = memory.core.clock().replace(microsecond=0)
        if as_json:
            print_json({"at": at, **_as_data(action)}, indent=None)
        else:
            say(f"{at.isoformat()} {action}")

    memory.subscribe(show)
    with suppress(KeyboardInterrupt):  # closing the memory stops the cycle
        memory.maintain()
        memory.maintain_every(timedelta(seconds=seconds))
        note("Maintaining. Press Ctrl-C to stop.")
        while True:
            time.sleep(3_600)


def _as_data(action: "Action") -> dict[str, object]:
    return action.as_dict() | {"texts": [entry.text for entry in action.entries]}


@main.command()
@located
@click.argument("label")
@click.option("--revision", type=click.IntRange(0, 2**62), help="This change from `history`, instead of the last one.")
def undo(where: Where, label: str, revision: int | None) -> None:
    """Take back the last change to a block. Run it again to go further back."""
    with where.existing(preview=False) as memory:
        say(memory.blocks.undo(label, revision))


@main.command()
@located
@click.argument("id")
def forget(where: Where, id: str) -> None:
    """Hide a passage or an entry, by the id that `search` shows. Its text is kept."""
    with where.existing(preview=False) as memory:
        memory.entries.remove(id)
    say(f"Forgotten. `memshelf restore {id}` brings it back.")


@main.command()
@located
@click.argument("id")
def restore(where: Where, id: str) -> None:
    """Bring back a passage that was forgotten or has expired."""
    with where.existing(preview=False) as memory:
        memory.archive.restore(id)
    say("Restored. Search finds it again.")
