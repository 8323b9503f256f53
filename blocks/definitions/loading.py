"""Loads definitions from a file or a dict, in any of the three shapes."""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from memshelf.base import limits
from memshelf.base.errors import ConfigError
from memshelf.blocks.definitions.settings import BlockSettings, Definitions
from memshelf.blocks.definitions.validation import UnknownSettingError, explain, setting_name
from memshelf.blocks.definitions.yaml_source import Trail, YamlSource

Source = str | os.PathLike[str] | Mapping[str, Any]

_BLOCK_KEYS = ("blocks", "memory_blocks")
_MOST_FAULTS_SHOWN = 10


def load_definitions(source: Source) -> Definitions:
    if isinstance(source, Mapping):
        return _Reader(dict(source)).definitions()
    path = Path(source).expanduser()
    try:
        with path.open("rb") as file:
            content = file.read(limits.DEFINITIONS_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. `memshelf init` writes a blocks.yaml.") from None
    if len(content) > limits.DEFINITIONS_BYTES:
        raise ConfigError(f"{path} is over {limits.DEFINITIONS_BYTES:,} bytes. Put long text in the archive instead.")
    return _parse(content, str(path))


@lru_cache(maxsize=16)  # a web server reads the same file for each request
def _parse(content: bytes, name: str) -> Definitions:
    file = YamlSource(content, name)
    return _Reader(file.data, file).definitions()


class _Reader:
    """Brings each shape to `settings and blocks`, and traces a fault back to its line."""

    def __init__(self, data: object, file: YamlSource | None = None) -> None:
        self._data = data
        self._file = file
        self._blocks: dict[Any, Any] = {}
        self._trails: dict[Any, Trail] = {}

    def definitions(self) -> Definitions:
        settings = self._separate({"blocks": self._data} if isinstance(self._data, list) else self._data)
        try:
            return Definitions.model_validate(settings | {"blocks": self._blocks})
        except ValidationError as error:
            raise ConfigError("\n".join(map(self._explain, error.errors()[:_MOST_FAULTS_SHOWN]))) from None

    def _separate(self, data: object) -> dict[str, Any]:
        if not isinstance(data, dict) or not data:
            raise self._error((), "No blocks are defined. Start with `blocks:` and a label under it.")
        is_flat = not any(setting_name(key) in _BLOCK_KEYS for key in data)
        settings = {}
        for key, value in data.items():
            name = setting_name(key)
            is_template = self._file is not None and (key,) in self._file.templates
            if name in _BLOCK_KEYS:
                self._add_all(value, () if isinstance(self._data, list) else (key,))
            elif name in Definitions.model_fields:
                settings[key] = value
            elif is_template and (not is_flat or name.startswith(("x_", "_", ".", "default"))):
                continue
            elif is_flat and not _is_mistyped_setting(name, value):
                self._add(key, value, (key,))
            else:
                settings[key] = value  # to be refused, with the likely key
        return settings

    def _add_all(self, blocks: object, trail: Trail) -> None:
        if isinstance(blocks, Mapping):
            for label, settings in blocks.items():
                self._add(label, settings, (*trail, label))
        elif isinstance(blocks, list | tuple):
            for index, item in enumerate(blocks):
                keys = [key for key in item if setting_name(key) == "label"] if isinstance(item, Mapping) else []
                if not keys or not isinstance(item[keys[0]], str):
                    raise self._error((*trail, index), "Each block in a list needs a label, as in `- label: human`.")
                self._add(item[keys[0]], {key: item[key] for key in item if key != keys[0]}, (*trail, index))
        elif blocks is not None:
            raise self._error(trail, "This takes labels, each with its settings under it.")

    def _add(self, label: Any, settings: object, trail: Trail) -> None:
        if _folded(label) in self._trails:
            first = self._where(self._trails[_folded(label)])
            raise self._error(trail, f"The block {label!r} is already defined ({first}). Keep one, or rename one.")
        glued = re.match(r"(\w+):[^ \n]", settings) if isinstance(settings, str) else None
        if glued and setting_name(glued[1]) in BlockSettings.model_fields:  # it would be taken for the block's text
            raise self._error(trail, f"Put a plain space after `{glued[1]}:`.")
        self._blocks[label] = settings
        self._trails[_folded(label)] = trail

    def _explain(self, fault: ErrorDetails) -> str:
        trail: Trail = fault["loc"]
        if len(trail) > 1 and trail[0] == "blocks":
            trail = (*self._trails[_folded(trail[1])], *trail[2:])
        cause = fault.get("ctx", {}).get("error")
        if isinstance(cause, UnknownSettingError):
            trail = (*trail, cause.name)
        return str(self._error(trail, explain(fault)))

    def _error(self, trail: Trail, message: str) -> ConfigError:
        return ConfigError(f"{self._where(trail)}: {message}")

    def _where(self, trail: Trail) -> str:
        path = f", at {'.'.join(map(str, trail))}" if trail else ""
        if self._file is None:
            return f"The definitions{path}"
        lines = {tuple(map(setting_name, known)): line for known, line in self._file.lines.items()}
        names = tuple(map(setting_name, trail))
        line = next(lines[names[:end]] for end in range(len(names), -1, -1) if names[:end] in lines)
        return f"{self._file.name}, line {line}{path}"


def _folded(label: object) -> str:
    return str(label).strip().casefold()


def _is_mistyped_setting(name: str, value: object) -> bool:
    """Whether a top-level key of a file with no `blocks:` is a slip for a setting, rather than a label."""
    if isinstance(value, dict) and (not value or any(setting_name(key) in BlockSettings.model_fields for key in value)):
        return False
    is_number = str(value)[:1].isdigit() and len(str(value)) < len("1,000,000 tokens")
    return is_number or bool(get_close_matches(name, Definitions.model_fields, cutoff=0.8))
