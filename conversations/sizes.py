"""How many tokens a message takes, and how to make it take fewer."""

import json
from collections.abc import Callable
from typing import Any

from memshelf.base.tokens import TokenCounter
from memshelf.conversations.parts import TEXT_TYPES, Json, Message, Part

IMAGE_TOKENS = 1_600  # providers scale an image down to about this, however many bytes it has

_FIELD_TOKENS = 4  # a field's name and punctuation, which is more than any provider's own framing
_IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
_CHARACTERS_PER_TOKEN = 5, 20  # a first guess, and more than any real text has

Rewrite = Callable[[str, str], str]  # from a text, and the id of the call that it belongs to if any


def weigh(value: Any, count: TokenCounter) -> int:
    """The tokens of a message or a part, erring on the high side."""
    if isinstance(value, list):
        return sum(1 + weigh(item, count) for item in value)
    if not isinstance(value, dict):
        return count(str(value))
    if value.get("type") == "tool_use":  # its input is the model's own, and may have any keys
        value = value | {"input": json.dumps(value.get("input"), ensure_ascii=False)}
    if value.get("type") in _IMAGE_TYPES:
        return IMAGE_TOKENS
    return sum(_FIELD_TOKENS + weigh(item, count) for item in value.values())


def rewritten(value: Any, rewrite: Rewrite, call: str = "") -> Any:
    """A message with `rewrite` applied to its words, its tool results and its calls' arguments."""
    if isinstance(value, str):
        return rewrite(value, call)
    if isinstance(value, list):
        return [rewritten(item, rewrite, call) for item in value]
    if not isinstance(value, dict):
        return value
    call = value.get("tool_call_id") or value.get("tool_use_id") or value.get("call_id") or call
    if value.get("type") in TEXT_TYPES and isinstance(value.get("text"), str):
        return value | {"text": rewrite(value["text"], call)}
    for key in "function", "custom":
        if isinstance(value.get(key), dict):
            return value | {key: _with_arguments(value[key], rewrite, value.get("id", ""))}
    if value.get("type") in ("tool_use", "function_call", "custom_tool_call"):
        return _with_arguments(value, rewrite, call or value.get("id", ""))
    if "role" not in value and not call:
        return value
    return value | {
        key: rewritten(value[key], rewrite, call) for key in ("content", "output", "tool_calls") if key in value
    }


def _with_arguments(call: Json, rewrite: Rewrite, id: str) -> Json:
    """Changed arguments would no longer parse, so they become one string in an object."""
    key = "arguments" if "arguments" in call else "input"
    old = call.get(key, "")
    text = old if isinstance(old, str) else json.dumps(old, ensure_ascii=False)
    if (new := rewrite(text, id)) == text:
        return call
    return call | {key: json.dumps({"excerpt": new}, ensure_ascii=False) if isinstance(old, str) else {"excerpt": new}}


def is_over(text: str, tokens: int, count: TokenCounter) -> bool:
    return len(text) > tokens * _CHARACTERS_PER_TOKEN[1] or count(text) > tokens


def cut(text: str, tokens: int, count: TokenCounter, handle: str | None) -> str:
    """The start and the end of the text, around a line that says where the rest is."""
    where = f': memory_view(label="{handle}") reads them all' if handle else ""
    kept = min(tokens * _CHARACTERS_PER_TOKEN[0], len(text) - 1)
    while True:
        start, end = text[: kept - kept // 4], text[len(text) - kept // 4 :]
        short = f"{start}\n[… cut from {len(text):,} characters{where} …]\n{end}"
        if not kept or (size := count(short)) <= tokens:
            return short
        kept = kept * tokens * 19 // (size * 20)


def without_attachments(message: Message) -> Message:
    """The message with a few words in place of each image, file or unknown part."""

    def bare(part: Part) -> Part:
        if part.kind == "other":
            return Part("text", _left_out(part.raw))
        if part.kind == "result":
            return part._replace(text="\n".join([part.text, *map(_left_out, part.raw)]), raw=None)
        return part

    return message._replace(parts=[bare(part) for part in message.parts])


def _left_out(part: Json) -> str:
    return f"[A part of type {part['type']!r:.40} is left out: there is no room for it.]"
