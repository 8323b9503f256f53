"""The options that say which memory a command is for, and how it is opened."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memshelf.base.errors import InputError, NotFoundError, suggest
from memshelf.cli.common import note

if TYPE_CHECKING:
    from memshelf.blocks.definitions.settings import Definitions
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
        from memshelf.base.store.database import NoStoreError, open_store
        from memshelf.base.store.owners import list_agents

        try:
            store = open_store(self.location, create=False)
        except NoStoreError:
            return []
        with store.read() as connection:
            return list_agents(connection, definitions)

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
        from memshelf.base.store.postgres import names_a_server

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
        from memshelf.blocks.definitions.loading import load_definitions

        if self.config is None or self._is_named("agent") or DEFAULT_AGENT not in self.agents():
            return
        owners = self.agents(load_definitions(config).as_json)
        if owners and DEFAULT_AGENT not in owners:
            raise InputError(f"{config} defines the agent {owners[0]!r}. Add --agent, to say whose memory you mean.")

    @staticmethod
    def _is_named(option: str) -> bool:
        return click.get_current_context().get_parameter_source(option) is not click.core.ParameterSource.DEFAULT

    def _found_and_own(self) -> tuple["Definitions", "Definitions"]:
        from memshelf.blocks.definitions.loading import load_definitions

        with self._memory(None, lazy=True) as memory:
            return load_definitions(DEFAULT_CONFIG), memory.core.view.definitions

    def _as_last_defined(self, lazy: bool) -> "Memory":
        note(f"Using the definitions last applied to this agent. To apply {self.file}, add --config {self.file}.")
        return self._memory(None, lazy)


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
