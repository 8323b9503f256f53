"""Changes the texts in a message of any form, and leaves everything else in it as it was given."""

import json
from collections.abc import Callable
from typing import Any

from memshelf.conversations.log.message import Json, Part
from memshelf.conversations.providers.provider import TEXT_TYPES
from memshelf.conversations.providers.reading import provider_named, read_message

# Both take a text, and the id of the call that it belongs to or "".
RewriteText = Callable[[str, str], str]
RewriteArguments = Callable[[str, str], Json | None]  # gives the new arguments, or None to keep them

_CALL_TYPES = ("tool_use", "function_call", "custom_tool_call")


def rewritten(body: Json, text: RewriteText, arguments: RewriteArguments) -> Json:
    """The message with `text` applied to its words and its results, and `arguments` to its calls."""

    def walk(value: Any, call: str) -> Any:
        if isinstance(value, str):
            return text(value, call)
        if isinstance(value, list):
            return [walk(item, call) for item in value]
        if not isinstance(value, dict):
            return value
        call = value.get("tool_call_id") or value.get("tool_use_id") or value.get("call_id") or call
        if value.get("type") in TEXT_TYPES and isinstance(value.get("text"), str):
            return value | {"text": text(value["text"], call)}
        for key in "function", "custom":  # Chat Completions nests a call's name and arguments
            if isinstance(value.get(key), dict):
                return value | {key: _with_arguments(value[key], arguments, value.get("id", ""))}
        if value.get("type") in _CALL_TYPES:
            return _with_arguments(value, arguments, call or value.get("id", ""))
        if "role" not in value and not call:  # an attachment, thinking, or a part that we do not know
            return value
        return value | {key: walk(value[key], call) for key in ("content", "output", "tool_calls") if key in value}

    result: Json = walk(body, "")
    return result


def as_arguments(text: str) -> Json:
    """Arguments must parse as an object, so any text that stands in for them is wrapped in one."""
    return {"excerpt": text}


def emptied(body: Json, placeholder: str) -> Json:
    """The message with nothing left but its calls' ids and names, so that each call still has its result."""
    message = read_message(body)
    kept = [
        part._replace(text="{}" if part.kind == "call" else placeholder, raw=None)
        for part in message.of_kind("call", "result")
    ]
    return provider_named(message.provider).translate(message._replace(parts=kept or [Part("text", placeholder)]))[0]


def _with_arguments(call: Json, rewrite: RewriteArguments, id: str) -> Json:
    key = "arguments" if "arguments" in call else "input"
    old = call.get(key, "")  # JSON text for OpenAI, and an object for Anthropic
    new = rewrite(old if isinstance(old, str) else json.dumps(old, ensure_ascii=False), id)
    if new is None:
        return call
    return call | {key: json.dumps(new, ensure_ascii=False) if isinstance(old, str) else new}
