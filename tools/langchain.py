"""Middleware for LangChain's and LangGraph's `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from memshelf.base.errors import needs_extra
from memshelf.tools.declaration import Tool
from memshelf.tools.source import MemorySource, rendered_blocks, toolbox_of
from memshelf.tools.toolbox import Choice, Toolbox

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage
    from langchain_core.tools import BaseTool, StructuredTool, ToolException

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class MemoryState(AgentState[Any]):
    memory_blocks: NotRequired[Annotated[str, PrivateStateAttr]]  # in the state, so that a resumed run keeps its prompt


class MemoryMiddleware(AgentMiddleware[MemoryState, Any, Any]):
    """Gives an agent the tools, and puts the blocks after its system prompt.

    The blocks are read when a run starts, or with `live` before each call to the model.
    """

    state_schema = MemoryState

    def __init__(self, memory: MemorySource, groups: Choice = None, *, live: bool = False) -> None:
        self._memory = memory
        self._live = live
        self.tools = memory_tools(memory, groups)

    def before_agent(self, state: MemoryState, runtime: object) -> dict[str, Any] | None:
        return None if self._live else {"memory_blocks": rendered_blocks(self._memory)}

    async def abefore_agent(self, state: MemoryState, runtime: object) -> dict[str, Any] | None:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        return handler(self._with_blocks(request))

    async def awrap_model_call(self, request: Request, handler: Callable[[Request], Awaitable[Response]]) -> Response:
        return await handler(await asyncio.to_thread(self._with_blocks, request))

    def _with_blocks(self, request: Request) -> Request:
        held = None if self._live else request.state.get("memory_blocks")
        blocks = str(held or rendered_blocks(self._memory))
        system = request.system_message or SystemMessage("")
        content: str | list[Any]
        if isinstance(system.content, str):
            content = "\n\n".join(filter(None, [system.content, blocks]))
        else:  # its parts may carry cache marks
            content = [*system.content, {"type": "text", "text": blocks}]
        return request.override(
            system_message=system.model_copy(update={"content": content}),
            messages=_without_old_thinking(request.messages),
        )


def memory_tools(memory: MemorySource, groups: Choice = None) -> list[BaseTool]:
    """The tools alone, for a `ToolNode` in a graph of your own."""
    toolbox = toolbox_of(memory, groups)
    return [_adapted(toolbox, tool) for tool in toolbox.tools.values()]


def _adapted(toolbox: Toolbox, tool: Tool) -> BaseTool:
    def run(**arguments: Any) -> str:
        result = toolbox.call(tool.name, arguments)
        if result.is_error:
            raise ToolException(result.text)
        return result.text

    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.parameters, func=run, handle_tool_error=True
    )


def _without_old_thinking(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Claude refuses thinking that was done under another system prompt, as that of earlier turns may have been."""
    turn = max((index for index, message in enumerate(messages) if isinstance(message, HumanMessage)), default=0)
    earlier: list[AnyMessage] = []
    for message in messages[:turn]:
        is_claude = message.response_metadata.get("model_provider") == "anthropic"
        if not (is_claude and isinstance(message, AIMessage) and isinstance(message.content, list)):
            earlier.append(message)
        elif (content := [part for part in message.content if not _is_thinking(part)]) or message.tool_calls:
            earlier.append(message.model_copy(update={"content": content}))
    return [*earlier, *messages[turn:]]


def _is_thinking(part: str | dict[str, Any]) -> bool:
    if isinstance(part, str):
        return False
    # LangChain's standard form calls it reasoning, and wraps the redacted kind.
    inner = part["value"] if part.get("type") == "non_standard" else part
    return inner.get("type") in ("thinking", "redacted_thinking", "reasoning")
