"""Turns what a host hands in, dicts or SDK objects, into checked messages."""

import json
from collections.abc import Iterator, Mapping
from datetime import date, tzinfo
from typing import Any

from pydantic_core import from_json

from memshelf.base.clock import to_seconds
from memshelf.base.errors import InputError, suggest
from memshelf.base.text import check_text
from memshelf.conversations.log.message import Json, Message, NewMessage
from memshelf.conversations.providers.provider import TEXT_TYPES
from memshelf.conversations.providers.reading import PROVIDERS, read_message

MESSAGE_CHARACTERS = 32_000_000  # as JSON, with its images

_ROLES = ("user", "assistant", "tool", "system", "developer")
_PART_TYPES = (*TEXT_TYPES, *(name for provider in PROVIDERS for name in provider.part_types))
_SHAPE = 'Give a message such as {"role": "user", "content": "Hello"}, a provider\'s reply, or a list of them.'


def read_incoming(given: object, zone: tzinfo) -> list[NewMessage]:
    """The messages in a message, a provider's whole reply, or a list of those. Each tool result is one message."""
    found = []
    try:
        for body in _bodies(plain(given, "The message")):
            at = body.pop("at", None)
            seconds = None if at is None else to_seconds(at, zone)
            found += [NewMessage(each, _read_checked(each), seconds) for each in _split(body)]
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        fault = f"lacks {error}" if isinstance(error, KeyError) else "is in no provider's form"
        raise InputError(f"The message {fault}. {_SHAPE}") from None
    return found


def plain(given: object, what: str) -> Any:
    """A deep copy as JSON data."""
    try:
        text = json.dumps(given, default=_dumped, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} must be plain JSON data or an SDK's object: {error}.") from None
    check_text(text, what, MESSAGE_CHARACTERS)
    try:
        return from_json(text)  # it limits the depth, so no later walk can run out of stack
    except ValueError as error:
        raise InputError(f"{what} is nested too deeply ({error}). Flatten it.") from None


def _dumped(value: Any) -> object:
    if hasattr(value, "model_dump"):  # the APIs refuse the nulls that the SDKs fill in
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _bodies(value: Any) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _bodies(item)
        return
    replies = (provider.bodies_in(value) for provider in PROVIDERS)
    yield from next((bodies for bodies in replies if bodies is not None), [value])


def _split(body: Json) -> list[Json]:
    bodies = [body]
    for provider in PROVIDERS:
        bodies = [piece for each in bodies for piece in provider.split(each)]
    return bodies


def _read_checked(body: Json) -> Message:
    # Only the Responses API's items may have no role. A content part that is given by itself looks much like one.
    is_item = "type" in body and ("content" not in body or body["type"] == "reasoning")
    if "role" not in body and (not is_item or body["type"] in _PART_TYPES):
        raise KeyError("role")
    if body.get("role", "user") not in _ROLES:
        raise InputError(f"There is no role {body['role']!r:.40}. {suggest(str(body['role']), _ROLES)}")
    if isinstance(body.get("content"), dict):
        raise InputError("A message's content must be text or a list of parts. For data, use json.dumps.")
    message = read_message(body)
    if not all(isinstance(value, str) for part in message.parts for value in (part.text, part.id, part.name)):
        raise InputError("A message's content must be text or a list of parts, and a call's id and name must be text.")
    if message.role != "assistant" and message.of_kind("call"):
        raise InputError("Only an assistant's message can call tools.")
    if message.role in ("user", "system") and not message.text.strip() and not message.of_kind("other"):
        raise InputError(f'The {message.role} message is empty. Give it some "content".')
    return message
