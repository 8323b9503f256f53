"""What all commands share: the group, the options that say which memory, and the way errors and data are shown."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memshelf.base.errors import MemshelfError
from memshelf.base.text import printable

if TYPE_CHECKING:
    from memshelf.memory import Memory

DEFAULT_CONFIG = "blocks.yaml"


@dataclass(frozen=True)
class Where:
    config: str | None
    store: str | None
    archive: str | None
    agent: str

    def open(self, *, lazy: bool = False) -> "Memory":
        """The memory. With no definitions at hand, an existing store's own are used."""
        from memshelf.memory import Memory

        store = self.store or ".memshelf"
        has_only_store = not Path(DEFAULT_CONFIG).exists() and ("://" in store or Path(store).exists())
        config = self.config or (None if has_only_store else DEFAULT_CONFIG)
        return Memory(config, store, self.agent, archive=self.archive, lazy=lazy)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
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
    @click.option("--agent", envvar="MEMSHELF_AGENT", default="default", show_default=True, help="Whose memory.")
    @wraps(command)
    def with_place(config: str | None, store: str | None, archive: str | None, agent: str, **options: Any) -> object:
        return command(Where(config, store, archive, agent), **options)

    return with_place


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(data: object) -> None:
    def plain(value: Any) -> object:
        return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value.isoformat()

    click.echo(json.dumps(data, indent=2, default=plain))
