"""An OpenAI Agents SDK agent with memory.

    python examples/with_openai_agents.py [MODEL]

With no MODEL, a scripted stand-in plays the LLM. A real one, such as gpt-5, needs its key.
"""

import sys
from tempfile import TemporaryDirectory

from agents import Agent, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message, function_call

from memshelf import Memory
from memshelf.tools.openai_agents import with_memory

DEFINITIONS = {"human": {"description": "Lasting facts about the user."}}


def scripted():
    call = function_call("memory_insert", {"label": "human", "new_string": "Name: Ada"}, call_id="1")
    return ScriptedModel([[call], [assistant_message("Hello, Ada.")]])


model = sys.argv[1] if sys.argv[1:] else scripted()

with TemporaryDirectory() as store, Memory(DEFINITIONS, store) as memory:
    agent = with_memory(Agent("Assistant", instructions="Remember what you learn.", model=model), memory)
    # The SDK uploads traces unless it is told not to, and they would hold the memory's text.
    print(Runner.run_sync(agent, "Hi, I'm Ada.", run_config=RunConfig(tracing_disabled=True)).final_output)
    print(memory.render())
