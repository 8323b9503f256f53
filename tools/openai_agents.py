"""An adapter for the OpenAI Agents SDK."""

import asyncio
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from memshelf.base.errors import needs_extra
from memshelf.tools.source import MemorySource, rendered_blocks, toolbox_of
from memshelf.tools.toolbox import Choice, Toolbox

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, RunContextWrapper

Context = TypeVar("Context")


def with_memory(
    agent: Agent[Context], memory: MemorySource, groups: Choice = None, *, live: bool = False
) -> Agent[Context]:
    """A copy of the agent that has the tools, and the blocks after its instructions.

    The blocks are read when the agent first runs in a run, or with `live` before each call to the model.
    """
    held: WeakKeyDictionary[RunContextWrapper[Context], str] = WeakKeyDictionary()

    async def instructions(run: RunContextWrapper[Context], _: Agent[Context]) -> str:
        if live or run not in held:
            held[run] = await asyncio.to_thread(rendered_blocks, memory)
        return "\n\n".join(filter(None, [await agent.get_system_prompt(run), held[run]]))

    return agent.clone(instructions=instructions, tools=[*agent.tools, *memory_tools(memory, groups)])


def memory_tools(memory: MemorySource, groups: Choice = None) -> list[FunctionTool]:
    """The tools alone."""
    toolbox = toolbox_of(memory, groups)
    return [_adapted(toolbox, declared) for declared in toolbox.schemas("openai-responses", strict=True)]


def _adapted(toolbox: Toolbox, declared: dict[str, Any]) -> FunctionTool:
    async def run(_: object, arguments: str) -> str:
        return (await toolbox.acall(declared["name"], arguments)).text

    # The schema is strict already: the SDK's own rewrite would make optional parameters required, but not nullable.
    return FunctionTool(
        declared["name"], declared["description"], declared["parameters"], run, strict_json_schema=declared["strict"]
    )
