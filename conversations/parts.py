"""Reads a message in any provider's form as a role and a list of parts."""

import json
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Form = Literal["openai", "openai-responses", "anthropic"]

TEXT_TYPES = ("text", "input_text", "output_text")
THINKING_TYPES = ("thinking", "redacted_thinking")
_RESPONSES_TYPES = ("input_text", "output_text", "input_image", "input_file")
_ANTHROPIC_TYPES = ("tool_use", "tool_result", "image", "document", *THINKING_TYPES)
PART_TYPES = (*TEXT_TYPES, *_RESPONSES_TYPES, *_ANTHROPIC_TYPES, "image_url")


class Part(NamedTuple):
    kind: Literal["text", "call", "result", "thinking", "other"]
    text: str = ""  # a call's is its arguments, as JSON
    id: str = ""  # of a call, or of the call that a result answers
    name: str = ""
    raw: Any = None  # of an "other" part; of a result, the parts that are not text


class Message(NamedTuple):
    form: Form
    role: str  # user, assistant, tool or system
    parts: list[Part]

    def of_kind(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.of_kind("text"))


def read_message(body: Json) -> Message:
    if "role" not in body:
        return _read_item(body)
    if body["role"] == "tool":
        return Message("openai", "tool", [_result(body["tool_call_id"], body.get("content"))])
    parts = _read_content(body.get("content") or body.get("refusal"))
    for call in body.get("tool_calls") or ():
        function = call.get("function") or call["custom"]
        parts.append(_call(call["id"], function["name"], function.get("arguments", function.get("input"))))
    role = "system" if body["role"] == "developer" else body["role"]
    return Message(_form_of(body), "tool" if any(part.kind == "result" for part in parts) else role, parts)


def _read_item(item: Json) -> Message:
    """One of the Responses API's items that are not messages."""
    if "call_id" not in item:  # reasoning, or the work of one of OpenAI's own tools
        return Message("openai-responses", "assistant", [Part("thinking", raw=item)])
    if item["type"].endswith("_output"):
        return Message("openai-responses", "tool", [_result(item["call_id"], item.get("output"))])
    call = _call(item["call_id"], item.get("name") or item["type"], item.get("arguments", item.get("input")))
    return Message("openai-responses", "assistant", [call])


def _read_content(content: Any) -> list[Part]:
    if isinstance(content, list):
        return [_read_part(part) for part in content]
    if isinstance(content, dict) and "type" in content:
        return [_read_part(content)]
    return [] if content is None else [Part("text", content)]


def _read_part(part: Json) -> Part:
    if part["type"] in TEXT_TYPES:
        return Part("text", part["text"])
    if part["type"] == "tool_use":
        return _call(part["id"], part["name"], part["input"])
    if part["type"] == "tool_result":
        return _result(part["tool_use_id"], part.get("content"))
    return Part("thinking" if part["type"] in THINKING_TYPES else "other", raw=part)


def _call(id: str, name: str, arguments: object) -> Part:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return Part("call", text, id, name)


def _result(id: str, content: object) -> Part:
    parts = _read_content(content)
    text = "\n".join(part.text for part in parts if part.kind == "text")
    return Part("result", text, id, raw=[part.raw for part in parts if part.kind != "text"])


def _form_of(body: Json) -> Form:
    parts = body["content"] if isinstance(body.get("content"), list) else []
    if "type" in body or any(part["type"] in _RESPONSES_TYPES for part in parts):
        return "openai-responses"
    if any(part["type"] in _ANTHROPIC_TYPES or "cache_control" in part or "citations" in part for part in parts):
        return "anthropic"
    return "openai"
