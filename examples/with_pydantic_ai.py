"""A pydantic-ai agent with memory.

    python examples/with_pydantic_ai.py [MODEL]

With no MODEL, a scripted stand-in plays the LLM. A real one, such as openai:gpt-5, needs its package and key.
"""

import sys
from tempfile import TemporaryDirectory

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from memshelf import Memory
from memshelf.tools.pydantic_ai import MemoryToolset

DEFINITIONS = {"human": {"description": "Lasting facts about the user."}}


def scripted():
    parts = iter(
        [ToolCallPart("memory_insert", {"label": "human", "new_string": "Name: Ada"}), TextPart("Hello, Ada.")]
    )
    return FunctionModel(lambda messages, info: ModelResponse([next(parts)]))


model = sys.argv[1] if sys.argv[1:] else scripted()

with TemporaryDirectory() as store, Memory(DEFINITIONS, store) as memory:
    agent = Agent(model, instructions="Remember what you learn.", toolsets=[MemoryToolset(memory)])
    print(agent.run_sync("Hi, I'm Ada.").output)
    print(memory.render())
