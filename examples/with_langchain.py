"""A LangChain agent with memory.

    python examples/with_langchain.py [MODEL]

With no MODEL, a scripted stand-in plays the LLM. A real one, such as openai:gpt-5, needs its package and key.
"""

import sys
from tempfile import TemporaryDirectory

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from memshelf import Memory
from memshelf.tools.langchain import MemoryMiddleware

DEFINITIONS = {"human": {"description": "Lasting facts about the user."}}


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def scripted():
    call = {"name": "memory_insert", "args": {"label": "human", "new_string": "Name: Ada"}, "id": "1"}
    return Scripted(messages=iter([AIMessage("", tool_calls=[call]), "Hello, Ada."]))


model = sys.argv[1] if sys.argv[1:] else scripted()

with TemporaryDirectory() as store, Memory(DEFINITIONS, store) as memory:
    agent = create_agent(model, system_prompt="Remember what you learn.", middleware=[MemoryMiddleware(memory)])
    print(agent.invoke({"messages": ["Hi, I'm Ada."]})["messages"][-1].text)
    print(memory.render())
