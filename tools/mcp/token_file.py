"""The token that the HTTP server makes when it is given none. It is kept in the store's folder, for its owner alone."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

from memshelf.base.errors import ConfigError
from memshelf.tools.mcp.access import Tokens

_LONGEST_TOKEN = 1_000


def token_path(folder: Path, agent: str) -> Path:
    """Each agent has its own, since a token must reach no other. An agent's name may not be fit for a file's."""
    suffix = "" if agent == "default" else f"-{hashlib.sha256(agent.encode()).hexdigest()[:16]}"
    return folder / f"mcp-token{suffix}"


def stored_token(path: Path, agent: str) -> Tokens:
    """The token in the file, which is made if it is missing."""
    try:
        with suppress(FileExistsError), open(path, "x", encoding="ascii", opener=_private) as new:
            new.write(f"{secrets.token_hex(32)}\n")
        status = path.lstat()  # a link, which could lead anywhere, counts as open to all
        if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
            raise ConfigError(f"Another user could know the token in {path}. Delete the file, and a new one is made.")
        with path.open(encoding="ascii", errors="replace") as file:
            token = file.read(_LONGEST_TOKEN).strip()
    except OSError as error:
        raise ConfigError(f"Cannot keep a token in {path}: {error.strerror}. Set MEMSHELF_TOKEN instead.") from None
    return Tokens([(agent, token)], str(path))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
