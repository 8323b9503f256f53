"""A scripted stand-in for the three APIs. It refuses what their documentation says that they refuse."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from memshelf.base.tokens import count_tokens

PATHS = {"/v1/chat/completions": "openai", "/v1/responses": "openai-responses", "/v1/messages": "anthropic"}


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


def parts_of(message):
    content = message["content"]
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def strings_in(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings_in(item)]
    return [value] if isinstance(value, str) and not value.startswith("data:") else []


def signature(request, messages):
    prefix = json.dumps([request.get("system"), request.get("tools"), messages], sort_keys=True)
    return hashlib.sha256(prefix.encode()).hexdigest()[:16]


def check_chat(request):
    waiting = []
    for message in request["messages"]:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a result without its call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "a call without its result")
            require(message.get("content") is not None or message.get("tool_calls"), "an empty message")
            waiting = [call["id"] for call in message.get("tool_calls", [])]
    require(not waiting, "a call without its result")


def check_responses(request):
    waiting = []
    for item in request["input"]:
        if item.get("type") == "function_call":
            waiting.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            require(item["call_id"] in waiting, "a result without its call")
            waiting.remove(item["call_id"])
    require(not waiting, "a call without its result")


def check_anthropic(request):
    waiting, messages = [], request["messages"]
    require(messages[0]["role"] == "user", "the first message is not the user's")
    for number, message in enumerate(messages):
        parts = parts_of(message)
        require(set(message) == {"role", "content"} and message["role"] in ("user", "assistant"), "an unknown field")
        require(parts and all(part["text"].strip() for part in parts if part["type"] == "text"), "an empty message")
        require(
            {part.get("tool_use_id") for part in parts[: len(waiting)]} == set(waiting), "a call without its result"
        )
        require(all(part["type"] != "tool_result" for part in parts[len(waiting) :]), "a result without its call")
        waiting = [part["id"] for part in parts if part["type"] == "tool_use"]
        for part in parts:
            if part["type"] == "thinking":
                require(part["signature"] == signature(request, messages[:number]), "thinking with another prefix")
    require(not waiting, "a call without its result")


class Api:
    """`script` takes a request, and returns the reply's text or a list of (tool, arguments)."""

    refusal = Refusal

    def __init__(self):
        self.window, self.script = 4_000, lambda request: "Fine."
        self.requests, self.headers, self._ids = [], [], count()

    def check(self, form, request, reply_tokens=500):
        {"openai": check_chat, "openai-responses": check_responses, "anthropic": check_anthropic}[form](request)
        messages = request.get("messages") or request["input"]
        texts = strings_in([request.get("system"), request.get("instructions"), messages])
        tokens = sum(map(count_tokens, [*texts, json.dumps(request.get("tools", []))])) + 4 * len(messages)
        require(tokens + reply_tokens <= self.window, f"{tokens} tokens and the reply are over the window")

    def reply(self, form, request, answer, reply_tokens=500):
        self.check(form, request, reply_tokens)
        self.requests.append(request)
        text, calls = (answer, []) if isinstance(answer, str) else (None, answer)
        calls = [(f"call_{next(self._ids)}", name, arguments) for name, arguments in calls]
        if form == "anthropic":
            content = [{"type": "thinking", "thinking": "Hm.", "signature": signature(request, request["messages"])}]
            content += [{"type": "text", "text": text}] if text else []
            content += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
            usage = {"input_tokens": 1, "output_tokens": 1}
            return {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": usage}
        functions = [(id, {"name": name, "arguments": json.dumps(given)}) for id, name, given in calls]
        if form == "openai":
            listed = [{"id": id, "type": "function", "function": function} for id, function in functions]
            message = {"role": "assistant", "content": text, "tool_calls": listed}
            return {"id": "c", "object": "chat.completion", "choices": [{"index": 0, "message": message}]}
        said = [{"type": "output_text", "text": text, "annotations": []}]
        output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}]
        output += [{"type": "message", "id": "msg_1", "role": "assistant", "content": said}] if text else []
        output += [{"type": "function_call", "call_id": id, **function} for id, function in functions]
        return {"id": "r", "object": "response", "output": output}

    def turn(self, chat, form, text, *answers, functions=None, **options):
        """A user's message, and a scripted reply to each request until the turn ends. Returns the last request."""
        chat.add({"role": "user", "content": text})
        for answer in answers or ["Fine."]:
            request = chat.request(form, **options)
            reply = self.reply(form, request, answer, chat.reply_tokens)
            chat.add(reply)
            chat.add(chat.run_tools(reply, functions))
        return request


@pytest.fixture
def api():
    return Api()


@pytest.fixture
def url(api):
    """The stand-in, served on the loopback interface."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            api.headers.append(self.headers)
            limit = request.get("max_tokens") or request.get("max_completion_tokens") or 0
            try:
                status, body = 200, api.reply(PATHS[self.path], request, api.script(request), limit)
            except Refusal as refusal:
                status, body = 400, {"error": {"type": "invalid_request_error", "message": str(refusal)}}
            with suppress(ConnectionError):  # the client may have timed out
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(params=PATHS.values())
def form(request):
    return request.param


@pytest.fixture
def open_chat(open_memory):
    """Opens a memory with a window of 4,000 tokens and keyword search, and gives it with a conversation."""

    def open_one(blocks=None, window=4_000, embedder="none", rethinker=None, **settings):
        definitions = {"context_window": window, "conversation": settings, "blocks": blocks or {"notes": {}}}
        memory = open_memory(definitions | {"embedder": embedder}, rethinker=rethinker)
        return memory, memory.conversation("c1")

    return open_one
