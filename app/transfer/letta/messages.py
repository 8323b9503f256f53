"""Turns Letta's messages into a plain conversation: what the user and the agent said, and the agent's tool calls."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator

Role = Literal["system", "user", "assistant", "approval", "tool", "function", "summary"]

_SIGNALS = ("heartbeat", "login")  # sent by Letta itself, in the user's name
_WRAPPED = ("user_message", "system_alert")


class _Function(BaseModel):
    name: str
    arguments: str | dict[str, Any] | None = None


class _Call(BaseModel):
    id: str
    function: _Function


class _Return(BaseModel):
    tool_call_id: str | None = None
    func_response: Any = None


class Message(BaseModel):
    role: Annotated[Role, BeforeValidator(lambda role: str(role).strip().lower())]
    content: str | list[dict[str, Any]] | None = None
    text: str | None = None  # in the oldest files
    created_at: datetime | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    tool_returns: list[_Return] | None = None


def to_conversation(messages: Sequence[Message], left_out: Counter[str]) -> list[dict[str, Any]]:
    """Each call is followed at once by its result, as providers require."""
    results: defaultdict[str | None, deque[str]] = defaultdict(deque)
    for message in messages:
        if message.role in ("tool", "function"):
            returns: dict[str | None, Any] = {
                each.tool_call_id: each.func_response for each in message.tool_returns or () if each.tool_call_id
            }
            for call_id, result in (returns or {message.tool_call_id: _text(message, left_out)}).items():
                results[call_id].append(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))

    converted: list[dict[str, Any]] = []
    for message in messages:
        role, at = message.role, message.created_at
        if role in ("user", "summary"):
            bodies = _from_user(_text(message, left_out), left_out)
        elif role in ("assistant", "approval"):
            bodies = _from_agent(message, results, left_out)
        else:
            left_out["system messages"] += role == "system"
            continue
        converted += [body | ({"at": at.replace(tzinfo=at.tzinfo or UTC)} if at else {}) for body in bodies]
    left_out["tool results with no call"] += sum(map(len, results.values()))
    return converted


def _from_user(text: str, left_out: Counter[str]) -> list[dict[str, Any]]:
    packet = _as_object(text)
    if packet.get("type") in _SIGNALS and "time" in packet:
        left_out["heartbeats and logins"] += 1
        return []
    if packet.get("type") in _WRAPPED and isinstance(packet.get("message"), str):
        text = packet["message"]
    return [{"role": "user", "content": text}] if text.strip() else []


def _from_agent(
    message: Message, results: defaultdict[str | None, deque[str]], left_out: Counter[str]
) -> list[dict[str, Any]]:
    """Older agents speak by calling send_message, and the text beside that call is their private thought."""
    text, said, calls, answers = _text(message, left_out), [], [], []
    for call in message.tool_calls or ():
        given = call.function.arguments or {}
        arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        result = results[call.id].popleft() if results[call.id] else None
        if call.function.name == "send_message" and isinstance(words := _as_object(arguments).get("message"), str):
            said.append(words)
        elif result is None:
            left_out["tool calls with no result"] += 1
        else:
            function = {"name": call.function.name, "arguments": arguments}
            calls.append({"id": call.id, "type": "function", "function": function})
            answers.append({"role": "tool", "tool_call_id": call.id, "content": result})
    if said:
        left_out["private thoughts"] += bool(text)
        text = "\n\n".join(said)
    if calls:
        return [{"role": "assistant", "content": text or None, "tool_calls": calls}, *answers]
    return [{"role": "assistant", "content": text}] if text.strip() else []


def _text(message: Message, left_out: Counter[str]) -> str:
    if not isinstance(message.content, list):
        return message.content or message.text or ""
    texts = []
    for part in message.content:
        if "reasoning" in str(part.get("type")).lower():
            left_out["private thoughts"] += 1
        elif isinstance(part.get("text"), str):
            texts.append(part["text"])
        else:
            left_out["images and other parts with no text"] += 1
    return "\n".join(texts)


def _as_object(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}
