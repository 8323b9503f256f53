"""Who may reach the MCP server over HTTP: bearer tokens, and the names that the server answers to."""

import hashlib
import ipaddress
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memshelf.base.decoding import decode
from memshelf.base.errors import ConfigError, InputError

_SHORTEST_TOKEN = 20
_LARGEST_FILE = 1_000_000
_TOKEN = re.compile(rf"[!-~]{{{_SHORTEST_TOKEN},}}")
_HOST_NAME = re.compile(r"[\w.-]+", re.ASCII)
_MAKE_ONE = "Make one with: openssl rand -hex 32"


class Tokens:
    """The agent that each token reaches. No message here quotes what it was given, since that may be a token."""

    def __init__(self, agents_and_tokens: Iterable[tuple[str, object]], source: str) -> None:
        self._agents: dict[bytes, str] = {}
        for number, (agent, token) in enumerate(agents_and_tokens, 1):
            if not isinstance(token, str) or not _TOKEN.fullmatch(token):
                raise ConfigError(
                    f"Token {number} in {source} must be {_SHORTEST_TOKEN} or more ASCII characters, "
                    f"with no spaces. {_MAKE_ONE}"
                )
            if self._agents.setdefault(_digest(token), agent) != agent:
                raise ConfigError(f"Token {number} in {source} is another agent's too. {_MAKE_ONE}")
        if not self._agents:
            raise ConfigError(f'There is no token in {source}. Write a line for each agent: name = "TOKEN"')

    @classmethod
    def from_file(cls, path: str | Path) -> "Tokens":
        """From TOML in which each agent's name has a token, or a list of them."""
        form = 'Each line is: name = "TOKEN", with quotes around a name that has dots or spaces.'
        try:
            with Path(path).expanduser().open("rb") as file:
                content = file.read(_LARGEST_FILE + 1)
            if len(content) > _LARGEST_FILE:
                raise ConfigError(f"The tokens file is over {_LARGEST_FILE:,} bytes. {form}")
            table = tomllib.loads(decode(content))
        except OSError as error:
            raise ConfigError(f"Cannot read the tokens file: {error.strerror}. Give the path of a file.") from None
        except InputError as error:
            raise ConfigError(f"The tokens file, {error}") from None
        except tomllib.TOMLDecodeError as error:
            place = str(error).rpartition(" (")[2].rstrip(")")
            raise ConfigError(f"The tokens file is not valid TOML {place}. {form}") from None
        if any(isinstance(value, dict) for value in table.values()):
            raise ConfigError(f"The tokens file has a table or a dotted name. {form}")
        lists = {agent: value if isinstance(value, list) else [value] for agent, value in table.items()}
        return cls([(agent, token) for agent in lists for token in lists[agent]], "the tokens file")

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(self._agents.values()))

    def agent_of(self, token: str) -> str | None:
        return self._agents.get(_digest(token))


@dataclass(frozen=True)
class Access:
    """Where to listen, and for whom. One that would leave the memory open to a network cannot be made."""

    host: str
    port: int
    tokens: Tokens | None = None
    names: tuple[str, ...] = ()  # by which clients reach the server, besides its address

    def __post_init__(self) -> None:
        for name in (self.host, *self.names):
            if _address(name) is None and not _HOST_NAME.fullmatch(name):
                raise ConfigError(f"{name!r:.80} is not a host name or an address. Give it with no scheme or port.")
            # Another name for a loopback server means a proxy or a tunnel in front of it.
            if self.tokens is None and not _is_loopback(name):
                raise ConfigError(
                    f"Other machines could reach the memory at {name}, so it needs a bearer token. "
                    "Set MEMSHELF_TOKEN, or give --tokens FILE."
                )

    @property
    def allowed_hosts(self) -> list[str]:
        """The values of the Host header that are served. A page that rebinds its own name to us has another."""
        names = ["localhost", "127.0.0.1", "::1", self.host, *self.names]
        served = [name for name in names if not ((address := _address(name)) and address.is_unspecified)]
        return [f"{in_url(name)}{port}" for name in served for port in ("", ":*")]


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so the time that a look-up takes tells nothing about them."""
    return hashlib.sha256(token.encode()).digest()
