"""`memshelf mcp`."""

import gc
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from memshelf.base.errors import ConfigError
from memshelf.cli.common import main, note
from memshelf.cli.location import DEFAULT_CONFIG, DEFAULT_STORE, Where, located

if TYPE_CHECKING:
    from memshelf.memory import Memory
    from memshelf.tools.mcp.access import Access, Tokens

_TOKEN_VARIABLE = "MEMSHELF_TOKEN"


@main.command()
@click.option("--tools", "groups", metavar="NAMES", help='Tools or groups, with commas, or "all". [default: default]')
@click.option("--http", is_flag=True, help="Serve streamable HTTP instead of stdio.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, give a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 takes a free one.")
@click.option("--allow-host", "names", metavar="NAME", multiple=True, help="Another name that clients use. Repeatable.")
@click.option("--tokens", metavar="FILE", help=f'Lines of agent = "TOKEN". For one agent, set {_TOKEN_VARIABLE}.')
@click.option("--no-token", is_flag=True, help="Let every user of this machine in, without a token. Loopback only.")
@located
def mcp(
    where: Where,
    groups: str | None,
    http: bool,
    host: str,
    port: int,
    names: tuple[str, ...],
    tokens: str | None,
    no_token: bool,
) -> None:
    """Serve the memory to MCP clients, such as Claude Code, Claude Desktop and Cursor."""
    if not http:
        if any(map(_was_given, ("host", "port", "names", "tokens", "no_token"))):
            raise click.UsageError("--host, --port, --allow-host, --tokens and --no-token need --http.")
        _serve_stdio(where, groups)
        return

    from memshelf.tools.mcp.access import Access

    given = _read_tokens(tokens, where.agent)
    if given and no_token:
        raise click.UsageError(
            f"--no-token cannot go with a token. Leave out either it, or --tokens and {_TOKEN_VARIABLE}."
        )
    _serve_http(where, groups, Access(host, port, given, names), make_token=not given and not no_token)


def _serve_stdio(where: Where, groups: str | None) -> None:
    with _loading():
        from memshelf.tools.mcp_server import serve_stdio

    with _open(where) as memory:
        note(f"Serving {memory.core.store.name} over stdio.")
        # Ctrl-C would wait for the thread that reads standard input. Every write is durable, so just end.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        serve_stdio(memory, groups)


def _serve_http(where: Where, groups: str | None, access: "Access", *, make_token: bool) -> None:
    with _loading():
        from memshelf.tools.mcp.http import serve_http
        from memshelf.tools.mcp.token_file import stored_token, token_path
        from memshelf.tools.mcp_server import Offer

    agents = access.tokens.agents if access.tokens else [where.agent]
    with ExitStack() as stack:
        memories = [stack.enter_context(_open(replace(where, agent=agent))) for agent in agents]
        offers = {memory.agent: Offer(memory, groups) for memory in memories}
        store = memories[0].core.store
        to_whom = "to holders of a token" if access.tokens else "to every program on this machine"
        if make_token:
            if store.folder is None:
                raise ConfigError(
                    f"A PostgreSQL store has no folder for a token. Set {_TOKEN_VARIABLE}, or give --tokens FILE."
                )
            path = token_path(store.folder, where.agent)
            access = replace(access, tokens=stored_token(path, where.agent))
            to_whom = f"to clients that send the bearer token in {path}"
        serve_http(offers, access, lambda url: note(f"Serving {store.name} at {url} {to_whom}."))


@contextmanager
def _loading() -> Iterator[None]:
    """The client is waiting, and a tenth of the time to import would go on collecting garbage that is not there."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _open(where: Where) -> "Memory":
    """A client starts the server in a folder of its own choosing, which must not decide whose memory this is."""
    if where.config is None and where.agent in where.agents():
        return where.existing(preview=False)
    config = Path(where.config or DEFAULT_CONFIG).expanduser()
    if config.is_absolute():
        return replace(where, store=where.store or str(config.parent / DEFAULT_STORE)).open()
    if not config.exists():
        raise ConfigError(
            f"There is no {config} in {Path.cwd()}, where the server was started. Give its full path: "
            f"memshelf mcp --config /path/to/{config.name}. `memshelf init` writes one."
        )
    return where.open()


def _read_tokens(path: str | None, agent: str) -> "Tokens | None":
    from memshelf.tools.mcp.access import Tokens

    token = os.environ.get(_TOKEN_VARIABLE)
    if path is None:  # a variable that is set but empty is a failed attempt at a token, and must not open the server
        return None if token is None else Tokens([(agent, token.strip())], _TOKEN_VARIABLE)
    if token is not None or _was_given("agent"):
        raise click.UsageError(f"--tokens names the agents and their tokens. Leave out --agent and {_TOKEN_VARIABLE}.")
    return Tokens.from_file(path)


def _was_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE
