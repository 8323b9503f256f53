"""Claude's own memory tool, kept in memshelf.

    python examples/with_anthropic_memory_tool.py [MODEL]

With no MODEL, a scripted stand-in plays the LLM. A real one, such as claude-sonnet-5-6, needs its key.
"""

import sys
from tempfile import TemporaryDirectory

import httpx2
from anthropic import Anthropic

from memshelf import Memory
from memshelf.tools.anthropic_memory import memory_tools

DEFINITIONS = {"human": {"description": "Lasting facts about the user."}}


def scripted():
    create = {"command": "create", "path": "/memories/human", "file_text": "Name: Ada\n"}
    replies = iter(
        [
            {
                "stop_reason": "tool_use",
                "content": [{"type": "tool_use", "id": "1", "name": "memory", "input": create}],
            },
            {"stop_reason": "end_turn", "content": [{"type": "text", "text": "Hello, Ada."}]},
        ]
    )
    common = {"role": "assistant", "usage": {"input_tokens": 0, "output_tokens": 0}}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=common | next(replies)))
    return Anthropic(api_key="unused", http_client=httpx2.Client(transport=transport))


client, model = (Anthropic(), sys.argv[1]) if sys.argv[1:] else (scripted(), "scripted")

with TemporaryDirectory() as store, Memory(DEFINITIONS, store) as memory:
    messages = [{"role": "user", "content": "Hi, I'm Ada."}]
    runner = client.beta.messages.tool_runner(
        model=model, max_tokens=2048, messages=messages, tools=memory_tools(memory)
    )
    print(runner.until_done().content[-1].text)
    print(memory.render())
