"""The tools that one agent is offered, and the way to call them. Every adapter is a skin over this."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from memshelf.base.errors import InputError, MemshelfError, suggest
from memshelf.base.text import printable
from memshelf.blocks.engine.core import Core
from memshelf.tools.allowance import Allowance
from memshelf.tools.catalog import SHORT_NAMES, TOOLS, has_writable_text
from memshelf.tools.declaration import Arguments, Group, Tool
from memshelf.tools.providers import Json, Provider, declare

Choice = str | Iterable[str] | None


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False

    def __str__(self) -> str:
        return self.text


class Toolbox:
    """It runs only the tools that it offers, so a model cannot reach one that the host left out."""

    def __init__(self, core: Core, tools: Iterable[Tool]) -> None:
        self._core = core
        self.tools = {tool.name: tool for tool in tools}

    def schemas(self, provider: Provider = "openai", *, strict: bool = False) -> list[Json]:
        return declare(self.tools.values(), provider, strict=strict)

    def call(self, name: str, arguments: Arguments = None) -> ToolResult:
        """Run a tool. A mistake or a failure comes back as an error result for the model to read.

        Whatever the tool returns, the result is within its allowance and cannot open or close one of our tags.
        """
        try:
            tool = self.tools.get(SHORT_NAMES.get(str(name), str(name)))
            if tool is None:
                raise InputError(f"There is no tool {name!r:.60}. {suggest(str(name), self.tools)}")
            reply = tool.run(self._core, arguments)
            return ToolResult(reply if tool.returns_prompt else Allowance(self._core).enforce(reply))
        except MemshelfError as error:
            # OpenAI's results have no error flag, so the text says it too.
            return ToolResult(Allowance(self._core).enforce(f"Error: {printable(str(error))}"), is_error=True)

    async def acall(self, name: str, arguments: Arguments = None) -> ToolResult:
        import asyncio

        return await asyncio.to_thread(self.call, name, arguments)


def choose_tools(core: Core, choice: Choice) -> list[Tool]:
    """The tools that are named, in a named group, "default" or "all", less those that the definitions give no use."""
    names = [name.strip() for name in choice.split(",")] if isinstance(choice, str) else choice
    wanted = {"default"} if names is None else set(names)
    known = [*get_args(Group), "default", "all", *TOOLS]
    for name in wanted.difference(known):
        raise InputError(f"There is no tool or group {name!r:.60}. {suggest(str(name), known)}")
    chosen = [
        tool
        for tool in TOOLS.values()
        if wanted & {tool.name, tool.group, "all"} or (tool.is_default and "default" in wanted)
    ]
    can_create = TOOLS["memory_create"] in chosen
    return [
        tool
        for tool in chosen
        if tool.is_useful(core.view.definitions) or (can_create and tool.is_useful is has_writable_text)
    ]
