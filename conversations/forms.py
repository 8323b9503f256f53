"""Writes messages, and whole requests, in a provider's form."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, get_args

from memshelf.base.errors import InputError, suggest
from memshelf.conversations.parts import THINKING_TYPES, Form, Json, Message, Part, read_message

_OPENING = {"role": "user", "content": "(The conversation begins.)"}


def check_form(provider: Any) -> Form:
    if provider not in get_args(Form):
        raise InputError(f"A request has no form {provider!r:.40}. {suggest(str(provider), get_args(Form))}")
    form: Form = provider
    return form


def in_form(body: Json, form: Form, *, thinking: bool = True) -> list[Json]:
    """The message as given if it is in that form, and else translated. Some have no translation, and some need two."""
    message = read_message(body)
    if message.form != form or not message.parts or (form, message.role) == ("anthropic", "system"):
        return translated(message, form)
    if form != "anthropic":
        return [body]
    # Anthropic refuses blank text, even when its own model wrote it.
    content = [part for part in body["content"] if part["type"] != "text" or part["text"].strip()]
    content = [part for part in content if thinking or part["type"] not in THINKING_TYPES]
    return [body | {"content": content}] if content else []


def translated(message: Message, form: Form) -> list[Json]:
    """Thinking means nothing to another provider, so it is left out. Parts that we do not know are kept as they are."""
    if message.role == "tool":
        return [tool_result(form, part.id, _with_others(part, form)) for part in message.of_kind("result")]
    role = "user" if form == "anthropic" and message.role == "system" else message.role
    said = [part for part in message.of_kind("text", "other") if part.raw or part.text.strip()]
    content, calls = _content(said, form, role), [_tool_call(form, part) for part in message.of_kind("call")]
    if form == "openai-responses" or not calls:
        return ([{"role": role, "content": content}] if content else []) + calls
    if form == "openai":
        return [{"role": role, "content": content or None, "tool_calls": calls}]
    return [{"role": role, "content": _as_parts(content) + calls}]


def tool_result(form: Form, id: str, content: Any, *, is_error: bool = False) -> Json:
    if form == "openai":
        return {"role": "tool", "tool_call_id": id, "content": content}
    if form == "openai-responses":
        return {"type": "function_call_output", "call_id": id, "output": content}
    result = {"type": "tool_result", "tool_use_id": _anthropic_id(id), "content": content}
    return {"role": "user", "content": [result | ({"is_error": True} if is_error else {})]}


def with_text(body: Json, text: str, form: Form, role: str) -> Json:
    """The message with our text in it: before a user's words, or after a tool's result."""
    key = "output" if "output" in body else "content"
    content = body.get(key) or ""
    if isinstance(content, str):
        return body | {key: f"{content}\n\n{text}" if role == "tool" else f"{text}\n\n{content}"}
    part = _text_part(text, form, "user")
    return body | {key: [*content, part] if role == "tool" else [part, *content]}


def joined(messages: Iterable[Json], form: Form) -> list[Json]:
    """One reply's calls must be in one message, and for Anthropic so must their results."""
    if form == "openai-responses":
        return list(messages)
    result: list[Json] = []
    for message in messages:
        last = result[-1] if result else {}
        if last.get("role") != message["role"] or not _is_about_tools(last):
            result.append(message)
            continue
        content = _as_parts(last.get("content")) + _as_parts(message.get("content"))
        calls = {"tool_calls": last["tool_calls"] + message.get("tool_calls", [])} if form == "openai" else {}
        result[-1] = last | {"content": content or None} | calls
    return result


def as_request(form: Form, system: str, messages: Sequence[Json], tools: Sequence[Json]) -> Json:
    offered = {"tools": list(tools)} if tools else {}
    if form == "openai":
        return {"messages": [{"role": "system", "content": system}, *joined(messages, form)], **offered}
    if form == "openai-responses":
        # A reply that ran out of tokens may end with its reasoning, which is refused without an item to lead to.
        pairs = pairwise([*messages, _OPENING])
        items = [item for item, after in pairs if item.get("type") != "reasoning" or after.get("role") != "user"]
        return {"instructions": system, "input": items, **offered}
    opening = [dict(_OPENING)] if messages and messages[0]["role"] != "user" else []
    return {"system": system, "messages": opening + _with_unique_ids(joined(messages, form)), **offered}


def _with_unique_ids(messages: list[Json]) -> list[Json]:
    """Some servers number their calls afresh in each reply, and Anthropic refuses an id that is used twice."""
    seen: Counter[str] = Counter()
    for part in (part for message in messages for part in _as_parts(message.get("content"))):
        if key := {"tool_use": "id", "tool_result": "tool_use_id"}.get(part["type"]):
            seen[part[key]] += key == "id"
            if seen[part[key]] > 1:
                part[key] += f"-again-{seen[part[key]]}"
    return messages


def _is_about_tools(message: Json) -> bool:
    parts = _as_parts(message.get("content"))
    return "tool_calls" in message or any(part["type"] in ("tool_use", "tool_result") for part in parts)


def _as_parts(content: Any) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _text_part(text: str, form: Form, role: str) -> Json:
    kind = "text" if form != "openai-responses" else "output_text" if role == "assistant" else "input_text"
    return {"type": kind, "text": text}


def _content(parts: Sequence[Part], form: Form, role: str) -> Any:
    if len(parts) == 1 and parts[0].kind == "text":
        return parts[0].text
    return [part.raw or _text_part(part.text, form, role) for part in parts]


def _with_others(result: Part, form: Form) -> Any:
    if not result.raw:
        return result.text
    return ([_text_part(result.text, form, "user")] if result.text else []) + result.raw


def _tool_call(form: Form, call: Part) -> Json:
    if form == "openai":
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
    if form == "openai-responses":
        return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.text}
    try:
        arguments = json.loads(call.text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    given = arguments if isinstance(arguments, dict) else {"arguments": call.text}
    return {"type": "tool_use", "id": _anthropic_id(call.id), "name": call.name, "input": given}


def _anthropic_id(id: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", id)
