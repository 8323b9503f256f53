"""Commands for getting started: `init`, `check` and `demo`."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import click

from memshelf.base.text import counted
from memshelf.cli.common import json_option, main, print_json, say, writing
from memshelf.cli.location import DEFAULT_CONFIG, Where, located

TEMPLATES = ("assistant", "support", "task", "working", "layers")


@main.command()
@click.option("--template", type=click.Choice(TEMPLATES), default=TEMPLATES[0], show_default=True, help="Which kind.")
@click.option(
    "--config",
    envvar="MEMSHELF_CONFIG",
    type=click.Path(path_type=Path),
    default=DEFAULT_CONFIG,
    metavar="FILE",
    show_default=True,
    help="The file to write.",
)
def init(template: str, config: Path) -> None:
    """Write a blocks.yaml to start from. It never overwrites a file.

    \b
    assistant  a persona, facts about the user, and notes
    support    blocks that split, rotate, condense and archive by themselves
    task       task state: a goal, a budget and the last observation
    working    a working set, limited in tokens, that recall loads into
    layers     entries that return when often recalled, and sink when unused
    """
    text = (files("memshelf.cli") / "templates" / f"{template}.yaml").read_bytes()
    with writing(config), config.expanduser().open("xb") as file:
        file.write(text)
    option = "" if config == Path(DEFAULT_CONFIG) else f" --config {config}"
    say(f"Wrote {config}. Edit it, then run `memshelf check{option}` and `memshelf report{option}`.")


@main.command()
@located
@json_option
def check(where: Where, as_json: bool) -> None:
    """Check the definitions and their limits, for CI. It changes nothing.

    Exits with 1 if the definitions are invalid, or if their text or the stored text is over a limit or the budget.
    """
    from memshelf.blocks.api.breaches import audit

    where = replace(where, config=where.file)  # the file is what is checked, whichever agent is named
    if is_stored := bool(where.agents()):
        where.require_agent()
    with where.open(lazy=True) if is_stored else where.scratch(lazy=True) as memory:
        found = audit(memory.core)
    if as_json:
        print_json({"ok": not found.breaches, "stored": is_stored, **vars(found)})
    else:
        for breach in found.breaches:
            say(breach)
        verdict = f"Failed, with {counted(len(found.breaches), 'breach', 'breaches')}" if found.breaches else "OK"
        text = "the stored text" if is_stored else "their starting text (nothing is stored yet)"
        say(f"{verdict}: {counted(found.blocks, 'block')}, {found.tokens:,}/{found.budget:,} tokens with {text}.")
    if found.breaches:
        raise SystemExit(1)


@main.command()
@click.option("--keep", type=click.Path(path_type=Path), metavar="FOLDER", help="Leave the memory in this new folder.")
def demo(keep: Path | None) -> None:
    """Watch six months of a scripted support agent's memory. It needs no API key."""
    from tempfile import TemporaryDirectory

    from memshelf.admin.terminal import new_console
    from memshelf.cli.demo.play import play

    if keep is None:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            play(Path(folder), new_console())
        say("Start your own with `memshelf init`, or look around this one with `memshelf demo --keep FOLDER`.")
        return
    with writing(keep):
        keep.mkdir(parents=True)
    play(keep, new_console())
    say(f"In {keep}, try `memshelf history`, `memshelf search WORDS` and `memshelf report --html memory.html`.")
