"""What all commands share: the group, the options that say which memory, and the way errors and data are shown."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from functools import wraps
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memshelf.base.errors import InputError, MemshelfError, NotFoundError, suggest
from memshelf.base.text import printable

if TYPE_CHECKING:
    from memshelf.blocks.settings import Definitions
    from memshelf.memory import Memory

DEFAULT_CONFIG = "blocks.yaml"
DEFAULT_STORE = ".memshelf"
DEFAULT_AGENT = "default"


@dataclass(frozen=True)
class Where:
    config: str | None
    store: str | None
    archive: str | None
    agent: str

    @property
    def location(self) -> str:
        return self.store or DEFAULT_STORE

    @property
    def file(self) -> str | None:
        """The definitions that were named, or else found in the current folder."""
        return self.config or (DEFAULT_CONFIG if Path(DEFAULT_CONFIG).exists() else None)

    def open(self, *, lazy: bool = False) -> "Memory":
        """The memory, which is created if it is new. With no definitions at hand, the store's own are used."""
        if self.file is None:
            self.require_agent()
        elif self.config is None and self.agent != DEFAULT_AGENT and self.agent in self.agents():
            # A file that lacks some of this agent's blocks is likely another agent's.
            found, own = self._found_and_own()
            if not own.blocks.keys() <= found.blocks.keys():
                return self._as_last_defined(lazy)
        return self._memory(self.file, lazy)

    def existing(self, *, lazy: bool = False, preview: bool = True) -> "Memory":
        """The memory, for a command that must not create one. Before first use it is a preview of the definitions."""
        if preview and self.file and self._is_unused():
            note(f"Nothing is stored in {self._shown} yet. This is how {self.file} starts out.")
            return self.scratch()
        self.require_agent()
        if self.file and self.config is None and (self.agent, self.location) != (DEFAULT_AGENT, DEFAULT_STORE):
            # The file that happens to be here may be another memory's, and a look must not redefine this one.
            found, own = self._found_and_own()
            if found.as_json != own.as_json:
                return self._as_last_defined(lazy)
        return self._memory(self.file, lazy)

    def scratch(self, *, lazy: bool = False) -> "Memory":
        """The definitions on an empty store that is deleted when the command ends."""
        from tempfile import TemporaryDirectory

        folder = click.get_current_context().with_resource(TemporaryDirectory(ignore_cleanup_errors=True))
        return Where(None, folder, f"{folder}/archive", self.agent)._memory(self.file or DEFAULT_CONFIG, lazy)

    def agents(self, definitions: str | None = None) -> list[str]:
        """The agents in the store, if there is one: all, or those with these definitions."""
        from sqlalchemy import select

        from memshelf.base.schema import scopes
        from memshelf.base.store import NoStoreError, open_store

        try:
            store = open_store(self.location, create=False)
        except NoStoreError:
            return []
        which = scopes.c.definitions.is_not(None) if definitions is None else scopes.c.definitions == definitions
        with store.read() as connection:
            return sorted(connection.scalars(select(scopes.c.agent).where(which)))

    def require_agent(self) -> None:
        agents = self.agents()
        if not agents:
            start = "maintain" if self.file else "init"
            raise NotFoundError(
                f"There is no memory in {self._shown}. Check --store, or begin with `memshelf {start}`."
            )
        if self.agent not in agents:
            raise NotFoundError(f"There is no agent {self.agent!r} in {self._shown}. {suggest(self.agent, agents)}")

    @property
    def _is_server(self) -> bool:
        from memshelf.base.engines import names_a_server

        return names_a_server(self.location)

    @property
    def _shown(self) -> str:
        return "that database" if self._is_server else self.location  # a URL may hold a password

    def _is_unused(self) -> bool:
        is_mistyped = self.store and not self._is_server and not Path(self.store).expanduser().is_dir()
        return not is_mistyped and not self.agents()

    def _memory(self, config: str | None, lazy: bool) -> "Memory":
        from memshelf.memory import Memory

        if config and self.agent == DEFAULT_AGENT:
            self._refuse_anothers(config)
        return Memory(config, self.location, self.agent, archive=self.archive, lazy=lazy)

    def _refuse_anothers(self, config: str) -> None:
        """With --agent forgotten, another agent's file would park the default agent's blocks."""
        from memshelf.blocks.definitions import load_definitions

        if self.config is None or self._is_named("agent") or DEFAULT_AGENT not in self.agents():
            return
        owners = self.agents(load_definitions(config).as_json)
        if owners and DEFAULT_AGENT not in owners:
            raise InputError(f"{config} defines the agent {owners[0]!r}. Add --agent, to say whose memory you mean.")

    @staticmethod
    def _is_named(option: str) -> bool:
        return click.get_current_context().get_parameter_source(option) is not click.core.ParameterSource.DEFAULT

    def _found_and_own(self) -> tuple["Definitions", "Definitions"]:
        from memshelf.blocks.definitions import load_definitions

        with self._memory(None, lazy=True) as memory:
            return load_definitions(DEFAULT_CONFIG), memory.core.view.definitions

    def _as_last_defined(self, lazy: bool) -> "Memory":
        note(f"Using the definitions last applied to this agent. To apply {self.file}, add --config {self.file}.")
        return self._memory(None, lazy)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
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


def located(command: Callable[..., object]) -> Callable[..., object]:
    """Adds the options that say which memory, and hands them to the command as its first argument."""

    @click.option("--config", envvar="MEMSHELF_CONFIG", metavar="FILE", help="The definitions. [default: blocks.yaml]")
    @click.option("--store", envvar="MEMSHELF_STORE", help="A folder or a postgresql:// URL. [default: .memshelf]")
    @click.option("--archive", envvar="MEMSHELF_ARCHIVE", help="A folder or an s3:// URL. [default: in the store]")
    @click.option("--agent", envvar="MEMSHELF_AGENT", default=DEFAULT_AGENT, show_default=True, help="Whose memory.")
    @wraps(command)
    def with_place(config: str | None, store: str | None, archive: str | None, agent: str, **options: Any) -> object:
        return command(Where(config, store, archive, agent), **options)

    return with_place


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
