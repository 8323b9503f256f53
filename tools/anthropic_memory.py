"""A back end for Anthropic's memory tool, in which the files under /memories are blocks."""

import asyncio
from typing import Any, cast

from memshelf.base.errors import needs_extra
from memshelf.blocks.definitions.settings import BlockSettings
from memshelf.tools.catalog import TOOLS
from memshelf.tools.memory_files import ROOT, file_commands
from memshelf.tools.providers import Json
from memshelf.tools.source import MemorySource, toolbox_of
from memshelf.tools.toolbox import Choice, Toolbox, ToolResult

with needs_extra("anthropic"):
    from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool
    from anthropic.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool
    from anthropic.types.beta import BetaCacheControlEphemeralParam, BetaMemoryTool20250818Command, BetaToolUnionParam

# What files cannot do: find and read archived text, condense, and undo. The commands' replies name these tools.
COMPANIONS = ("archival_memory_search", "memory_view", "memory_rethink", "memory_undo")


class MemoryTool(BetaAbstractMemoryTool):
    """The memory tool alone. `limit` is that of the files that the model creates, in characters."""

    def __init__(
        self,
        memory: MemorySource,
        *,
        limit: int | None = None,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._commands = file_commands(memory.core, BlockSettings.checked(limit=limit).limit)

    def call(self, input: object) -> str:
        # The SDK checks nothing, so the model's input goes to the toolbox as it came.
        arguments = dict(input) if isinstance(input, dict) else {}
        return _text(self._commands.call(arguments.pop("command", ""), arguments))

    def execute(self, command: BetaMemoryTool20250818Command) -> str:
        return self.call(command.to_dict())

    view = create = str_replace = insert = delete = rename = execute


def memory_tools(
    memory: MemorySource, groups: Choice = None, *, limit: int | None = None
) -> list[BetaBuiltinFunctionTool]:
    """For a tool runner: the memory tool, and beside it its companions, or else the tools that `groups` names."""
    companions = [TOOLS[name] for name in COMPANIONS]
    toolbox = Toolbox(memory.core, companions) if groups is None else toolbox_of(memory, groups)
    return [MemoryTool(memory, limit=limit), *(_Companion(toolbox, each) for each in toolbox.schemas("anthropic"))]


def async_memory_tools(
    memory: MemorySource, groups: Choice = None, *, limit: int | None = None
) -> list[BetaAsyncBuiltinFunctionTool]:
    """The same, for `AsyncAnthropic`."""
    return [_InThread(tool) for tool in memory_tools(memory, groups, limit=limit)]


class _Companion(BetaBuiltinFunctionTool):
    def __init__(self, toolbox: Toolbox, declared: Json) -> None:
        self._toolbox = toolbox
        self._declared = declared

    def to_dict(self) -> BetaToolUnionParam:
        return cast(BetaToolUnionParam, self._declared)

    def call(self, input: Any) -> str:
        if isinstance(input, dict) and isinstance(label := input.get("label"), str):  # the model knows it as a path
            input = input | {"label": label.removeprefix(f"{ROOT}/")}
        return _text(self._toolbox.call(self.name, input))


class _InThread(BetaAsyncBuiltinFunctionTool):
    def __init__(self, tool: BetaBuiltinFunctionTool) -> None:
        self._tool = tool

    def to_dict(self) -> BetaToolUnionParam:
        return self._tool.to_dict()

    async def call(self, input: object) -> Any:
        return await asyncio.to_thread(self._tool.call, input)


def _text(result: ToolResult) -> str:
    if result.is_error:
        raise ToolError(result.text)
    return result.text
