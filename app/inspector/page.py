"""Puts the page together. Stored text enters it only as JSON, and the script shows it only as text nodes."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from pydantic_core import to_json

from memshelf.inspector.page_data import gather
from memshelf.memory import Memory

_SCRIPTS = ("dom.js", "window.js", "blocks.js", "charts.js", "history.js", "archive.js", "main.js")
_OPENING = b"<!doctype html>\n<!-- memshelf inspector -->"


def build_page(memory: Memory) -> str:
    style, script = _asset("style.css"), "\n".join(map(_asset, _SCRIPTS))
    # The page may load nothing, and run nothing but its own script.
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    data = to_json(gather(memory)).decode().replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


def write_page(memory: Memory, path: Path) -> None:
    """Write it whole or not at all, readable by its owner only. It replaces an earlier page, and no other file."""
    path = path.expanduser().resolve()
    if path.exists() and not _is_replaceable(path):
        raise FileExistsError(path)
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        draft.write_bytes(build_page(memory).encode())
        draft.replace(path)


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_OPENING)) in (b"", _OPENING)


def _asset(name: str) -> str:
    return (files("memshelf.inspector") / name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
