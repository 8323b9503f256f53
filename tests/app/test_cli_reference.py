"""docs/cli.md has every command and option, and none that is gone."""

import re
from pathlib import Path

import click
import pytest

from memshelf.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
INTRODUCTION, *PARTS = re.split(r"^### `([\w-]+)[^`]*`\n", PAGE, flags=re.MULTILINE)
SECTIONS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


def options_in(text):
    """The options in the first column of the text's tables."""
    return set(re.findall(r"`(--?[\w-]+)", " ".join(re.findall(r"^\| ([^|]*)", text, re.MULTILINE))))


def test_every_command_has_a_section():
    assert set(SECTIONS) == set(main.commands)


@pytest.mark.parametrize("name", sorted(main.commands))
def test_a_section_lists_its_commands_options(name):
    options = [each for each in main.commands[name].params if isinstance(each, click.Option) and not each.hidden]
    real = {spelling for option in options for spelling in (*option.opts, *option.secondary_opts)}
    listed = options_in(SECTIONS[name])
    assert real - options_in(INTRODUCTION) - listed == set()
    assert listed - real == set()
