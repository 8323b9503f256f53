"""A toolset for pydantic-ai."""

import asyncio
from copy import copy
from typing import Any, Self

from pydantic_core import SchemaValidator, core_schema

from memshelf.base.errors import needs_extra
from memshelf.tools.source import MemorySource, rendered_blocks, toolbox_of
from memshelf.tools.toolbox import Choice

with needs_extra("pydantic-ai"):
    from pydantic_ai import RunContext, ToolDefinition
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

_ANYTHING = SchemaValidator(core_schema.any_schema())  # the toolbox checks the arguments


class MemoryToolset(AbstractToolset[Any]):
    """Gives an agent the tools, and the blocks as instructions.

    The blocks are read when a run starts, or with `live` before each call to the model.
    """

    def __init__(self, memory: MemorySource, groups: Choice = None, *, live: bool = False) -> None:
        self._memory = memory
        self._toolbox = toolbox_of(memory, groups)
        self._live = live
        self._held: str | None = None

    @property
    def id(self) -> str:
        return "memshelf"

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy(self)
        own._held = None if self._live else await asyncio.to_thread(rendered_blocks, self._memory)
        return own

    async def get_instructions(self, ctx: RunContext[Any]) -> str:
        return self._held or await asyncio.to_thread(rendered_blocks, self._memory)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=name, description=tool.description, parameters_json_schema=tool.parameters
                ),
                max_retries=ctx.max_retries,
                args_validator=_ANYTHING,
            )
            for name, tool in self._toolbox.tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        result = await self._toolbox.acall(name, tool_args)
        if result.is_error:
            raise ToolFailed(result.text)  # `ModelRetry` would end the run at the second mistake
        return result.text
