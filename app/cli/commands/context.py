"""`memshelf context`: what a conversation's request holds."""

from typing import TYPE_CHECKING

import click

from memshelf.base.text import counted, printable
from memshelf.cli.common import json_option, main, print_json
from memshelf.cli.location import Where, located

if TYPE_CHECKING:
    from memshelf.conversations.request.inspection import Inspection, Pruned

_BAR = 30


@main.command()
@click.argument("id", required=False)
@json_option
@located
def context(where: Where, id: str | None, as_json: bool) -> None:
    """Show a conversation's tokens by source, and what was pruned and why. With no ID, list the conversations."""
    with where.existing() as memory:
        listed = memory.conversations()
        if id is not None and id not in [each.id for each in listed]:
            raise click.ClickException(f"There is no conversation {id!r:.80}. `memshelf context` lists them.")
        inspection = None if id is None else memory.conversation(id).inspect()
    if as_json:
        print_json(inspection or listed)
    elif inspection:
        click.echo(printable("\n".join(_lines(inspection))))
    else:
        lines = [f"{each.updated:%Y-%m-%d %H:%M}  {each.id}  ({counted(each.messages, 'message')})" for each in listed]
        click.echo(printable("\n".join(lines)) or "There are no conversations.")


def _lines(inspection: "Inspection") -> list[str]:
    window = inspection.window
    lines = [
        f"{inspection.id}: {inspection.total:,} of {window:,} tokens, "
        f"with {inspection.shown:,} of {counted(inspection.messages, 'message')}",
        "",
    ]
    sizes = inspection.tokens | {"reply": inspection.reply, "free": window - inspection.total - inspection.reply}
    for source, tokens in sizes.items():
        lines.append(
            f"  {source:<10}{tokens:>9,}{tokens / window:>6.0%}  {'#' * round(_BAR * tokens / window)}".rstrip()
        )
    lines += ["", "Pruned, newest first:" if inspection.prunings else "Nothing has been pruned."]
    return lines + [f"  {each.at:%Y-%m-%d %H:%M}  {_what(each)}: {each.reason}" for each in inspection.prunings]


def _what(pruned: "Pruned") -> str:
    if not pruned.messages:
        return "older knowledge and updates"
    return f"messages {pruned.first:,} to {pruned.first + pruned.messages - 1:,}, by {pruned.strategy}"
