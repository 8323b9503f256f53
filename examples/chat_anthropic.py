"""A chat agent that remembers, on Anthropic's SDK. Stop it and start it again, and it carries on.

pip install '.[anthropic]'
ANTHROPIC_API_KEY=... python examples/chat_anthropic.py MODEL
"""

import sys

from anthropic import Anthropic

from memshelf import Memory

SYSTEM = "You are a helpful assistant. Keep lasting facts about the user in the human block."
DEFINITIONS = {
    "context_window": 32_000,
    "blocks": {"human": {"description": "Lasting facts about the user.", "limit": 2_000}},
}
CACHE = {"type": "ephemeral"}  # each request starts with the one before, so most of it is read from the cache
MOST_STEPS = 20


def answer(client, model, chat, text):
    chat.add({"role": "user", "content": text})
    for _ in range(MOST_STEPS):
        request = chat.request("anthropic", system=SYSTEM)
        reply = client.messages.create(model=model, max_tokens=chat.reply_tokens, cache_control=CACHE, **request)
        chat.add(reply)
        if not (results := chat.run_tools(reply)):
            return "".join(part.text for part in reply.content if part.type == "text")
        chat.add(results)
    return f"(Stopped after {MOST_STEPS} rounds of tool calls.)"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with Anthropic() as client, Memory(DEFINITIONS, agent="chat") as memory:
        print("Type a message. Ctrl-D ends.", file=sys.stderr)
        for line in filter(str.strip, sys.stdin):
            print(answer(client, sys.argv[1], memory.conversation("terminal"), line.strip()), flush=True)
