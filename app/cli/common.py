"""What all commands share: the group, and the way errors and data are shown."""

import atexit
import gc
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields, is_dataclass
from datetime import datetime
from io import TextIOWrapper
from pathlib import Path
from typing import Any

import click

from memshelf.base.errors import MemshelfError
from memshelf.base.text import printable


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Collecting garbage among the objects that imports make would take a sixth of a short command's time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, TextIOWrapper):  # stored text may be beyond the terminal's encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except MemshelfError as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="memshelf")
def main() -> None:
    """Memory for LLM agents: it fits, nothing is lost, it is found."""


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(data: object, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(_plain(data), indent=indent))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "_asdict"):  # json would write a named tuple as a list
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


def say(text: object) -> None:
    """Print text that may hold stored text, so that it cannot steer the terminal."""
    click.echo(printable(str(text)))


def note(text: str) -> None:
    """A remark for the person, which stays out of piped output."""
    click.echo(printable(text), err=True)


def busy(text: str) -> AbstractContextManager[object]:
    """A spinner on the terminal, for work that may have to wait for a model."""
    from rich.console import Console

    return Console(stderr=True).status(text) if sys.stderr.isatty() else nullcontext()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write the file into a plain error."""
    try:
        yield
    except FileExistsError:
        raise click.ClickException(f"{path} already exists, and was left as it is. Choose another name.") from None
    except OSError as error:
        raise click.ClickException(f"Cannot write {path}: {error.strerror}.") from None
