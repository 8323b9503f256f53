"""Anthropic's Messages API, in which calls, results and thinking are parts of a message's content."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from memshelf.conversations.log.message import Json, Message, Part
from memshelf.conversations.providers.provider import Provider, call_part, parts_of, result_part

_THINKING_TYPES = ("thinking", "redacted_thinking")
_ID_KEYS = {"tool_use": "id", "tool_result": "tool_use_id"}  # by the type of the part


class Anthropic(Provider):
    name = "anthropic"
    part_types = ("tool_use", "tool_result", "image", "document", *_THINKING_TYPES)

    def bodies_in(self, reply: Json) -> list[Json] | None:
        if reply.get("type") != "message" or not reply.keys() & {"model", "stop_reason", "usage"}:
            return None
        return [{"role": reply["role"], "content": reply["content"]}]  # a request may have no other keys

    def recognizes(self, body: Json) -> bool:
        return any(
            part["type"] in self.part_types or "cache_control" in part or "citations" in part for part in parts_of(body)
        )

    def split(self, body: Json) -> list[Json]:
        # All of a reply's results come in one message. Apart, each is archived under its own id.
        parts = body["content"] if isinstance(body.get("content"), list) else []
        if not (results := [part for part in parts if part["type"] == "tool_result"]):
            return [body]
        rest = [part for part in parts if part["type"] != "tool_result"]
        return [body | {"content": [part]} for part in results] + ([body | {"content": rest}] if rest else [])

    def read_part(self, part: Json) -> Part | None:
        if part["type"] == "tool_use":
            return call_part(part["id"], part["name"], part["input"])
        if part["type"] == "tool_result":
            return result_part(part["tool_use_id"], part.get("content"))
        return Part("thinking", raw=part) if part["type"] in _THINKING_TYPES else None

    def write(self, body: Json, message: Message, *, with_thinking: bool) -> list[Json]:
        if message.provider != self.name or message.role == "system":
            return self.translate(message)
        # Blank text is refused, even when the model wrote it, and so is thinking that was done under another prefix.
        content = [part for part in body["content"] if part["type"] != "text" or part["text"].strip()]
        content = [part for part in content if with_thinking or part["type"] not in _THINKING_TYPES]
        return [body | {"content": content}] if content else []

    def message(self, role: str, content: str | list[Json], calls: Sequence[Part]) -> list[Json]:
        body: Json = {"role": "user" if role == "system" else role, "content": content}  # there is no system role
        if calls:
            body["content"] = parts_of(body) + [_tool_use(call) for call in calls]
        return [body] if body["content"] else []

    def result(self, call_id: str, content: str | list[Json], *, is_error: bool = False) -> Json:
        result: Json = {"type": "tool_result", "tool_use_id": _valid_id(call_id), "content": content}
        return {"role": "user", "content": [result | {"is_error": True} if is_error else result]}

    def joined(self, bodies: Sequence[Json]) -> list[Json]:
        """A reply's calls must be in one message, and all their results in the next."""
        result: list[Json] = []
        for body in bodies:
            last = result[-1] if result else {}
            if last.get("role") == body["role"] and any(part["type"] in _ID_KEYS for part in parts_of(last)):
                result[-1] = last | {"content": parts_of(last) + parts_of(body)}
            else:
                result.append(body)
        return result

    def request(self, system: str, bodies: Sequence[Json]) -> Json:
        messages = self.joined(bodies)
        _make_ids_unique(messages)
        if messages and messages[0]["role"] != "user":  # the user must speak first
            messages.insert(0, {"role": "user", "content": "(The conversation begins.)"})
        return {"system": system, "messages": messages}


def _tool_use(call: Part) -> Json:
    """The input must be an object, whatever another provider's model wrote."""
    try:
        arguments = json.loads(call.text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    given = arguments if isinstance(arguments, dict) else {"arguments": call.text}
    return {"type": "tool_use", "id": _valid_id(call.id), "name": call.name, "input": given}


def _valid_id(id: str) -> str:
    """An id may hold only these characters."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", id)


def _make_ids_unique(messages: list[Json]) -> None:
    """Some servers number their calls afresh in each reply, and Anthropic refuses an id that is used twice."""
    calls: Counter[str] = Counter()
    for part in (part for message in messages for part in parts_of(message)):
        if key := _ID_KEYS.get(part["type"]):
            calls[part[key]] += part["type"] == "tool_use"
            if calls[part[key]] > 1:
                part[key] += f"-again-{calls[part[key]]}"
