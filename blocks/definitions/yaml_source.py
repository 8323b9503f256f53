"""Reads YAML as plain text, lists and dicts, and remembers the line of each part."""

import re
from typing import Any

import yaml

from memshelf.base import limits
from memshelf.base.errors import ConfigError

Trail = tuple[str | int, ...]

_NULLS = {"", "~", "null", "Null", "NULL"}
_GLUED_COMMENT = re.compile(r" #[^\s#]")
_NO_BREAK_ADVICE = "This has a no-break space, as text from a web page may. Type a plain space in its place."
_SLIPS = {
    r"^ *\t": "This is indented with a tab. Indent with spaces.",
    r"^ *\xa0|:\xa0": _NO_BREAK_ADVICE,
    r"^```": "This is a Markdown fence. Remove the lines that start with ```.",
}


class YamlSource:
    """Scalars stay text, so that `no` and `12:30` mean what each setting says they mean."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self.lines: dict[Trail, int] = {(): 1}
        self.templates: set[Trail] = set()  # the parts that an alias repeats
        self._first_seen: dict[yaml.Node, Trail] = {}
        self._nodes = 0
        try:
            root = yaml.compose(content, _BoundedLoader)
        except yaml.MarkedYAMLError as error:
            raise ConfigError(f"{name}, {_syntax_fault(error)}") from None
        except yaml.YAMLError as error:
            raise ConfigError(f"{name} is not text ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
        self.data = None if root is None else self._read(root, ())

    def _read(self, node: yaml.Node, trail: Trail, depth: int = 0) -> Any:
        self._nodes += 1
        if self._nodes > limits.DEFINITIONS_NODES or depth > limits.DEFINITIONS_DEPTH:
            raise self._error(node, "The aliases here expand to too much. Write the settings out.")
        if node in self._first_seen:
            self.templates.add(self._first_seen[node])
        self._first_seen.setdefault(node, trail)
        self.lines.setdefault(trail, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, trail, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*trail, index), depth + 1) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.ScalarNode) or node.style:
            return node.value
        is_prose = not {"value", "description", "pinned"}.isdisjoint(str(key).lower() for key in trail[-2:])
        if is_prose and _GLUED_COMMENT.match(node.end_mark.buffer or "", node.end_mark.pointer or 0):
            raise self._error(
                node, "YAML drops the text from the # on. Put the text in quotes, or a space after the #."
            )
        return None if node.value in _NULLS else node.value

    def _read_mapping(self, node: yaml.MappingNode, trail: Trail, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "A key must be plain text. Put text that starts with { or [ in quotes.")
            if key.value.startswith("\xa0"):
                raise self._error(key, _NO_BREAK_ADVICE)
            here = (*trail, key.value)
            if key.value in own:
                raise self._error(key, f"{key.value!r} is already defined on line {self.lines[here]}. Keep one.")
            self.lines[here] = key.start_mark.line + 1
            content = self._read(value, here, depth)
            if key.value != "<<":
                own[key.value] = content
                continue
            for parent in content if isinstance(content, list) else [content]:
                if not isinstance(parent, dict):
                    raise self._error(key, "<< takes an alias of some settings, such as *defaults.")
                inherited = parent | inherited
        return inherited | own

    def _error(self, node: yaml.Node, message: str) -> ConfigError:
        return ConfigError(f"{self.name}, line {node.start_mark.line + 1}: {message}")


def _syntax_fault(error: yaml.MarkedYAMLError) -> str:
    """The parser often notices a slip only on the line after it."""
    mark = error.problem_mark
    number, lines = (mark.line + 1, (mark.buffer or "").splitlines()) if mark else (1, [])
    for near, line in list(enumerate(lines, 1))[max(number - 2, 0) : number]:
        for slip, advice in _SLIPS.items():
            if re.search(slip, line):
                return f"line {near}: {advice}"
    return f"line {number}: {error.problem}. Indent with spaces, and put text that has : or # in quotes or under a |."


class _BoundedLoader(yaml.BaseLoader):
    """Stops as soon as the file is too deep or too long, before reading the rest."""

    _depth = 0
    _nodes = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._depth += 1
        self._nodes += 1
        if self._depth > limits.DEFINITIONS_DEPTH or self._nodes > limits.DEFINITIONS_NODES:
            problem = f"it is over {limits.DEFINITIONS_DEPTH} levels deep or {limits.DEFINITIONS_NODES:,} items long"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node
