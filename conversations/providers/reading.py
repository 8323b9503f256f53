"""The providers by name, and reading a message in any of their forms."""

from typing import Any

from memshelf.base.errors import InputError, suggest
from memshelf.conversations.log.message import Json, Message, Part
from memshelf.conversations.providers.anthropic import Anthropic
from memshelf.conversations.providers.openai_chat import OpenAiChat
from memshelf.conversations.providers.openai_responses import OpenAiResponses
from memshelf.conversations.providers.provider import TEXT_TYPES, Provider, given_parts

# A message belongs to the first of these that recognizes it.
PROVIDERS: tuple[Provider, ...] = (OpenAiResponses(), Anthropic(), OpenAiChat())


def provider_named(name: Any) -> Provider:
    for provider in PROVIDERS:
        if provider.name == name:
            return provider
    names = [provider.name for provider in reversed(PROVIDERS)]
    raise InputError(f"A request has no form {name!r:.40}. {suggest(str(name), names)}")


def read_message(body: Json) -> Message:
    for provider in PROVIDERS:
        if whole := provider.read_whole(body):
            return _message(provider, whole[0], [whole[1]])
    parts = [_read_part(part) for part in given_parts(body.get("content") or body.get("refusal"))]
    for provider in PROVIDERS:
        parts += provider.read_calls(body)
    role = "system" if body["role"] == "developer" else body["role"]  # OpenAI's newer name for it
    if any(part.kind == "result" for part in parts):
        role = "tool"
    return _message(next(provider for provider in PROVIDERS if provider.recognizes(body)), role, parts)


def _message(provider: Provider, role: str, parts: list[Part]) -> Message:
    return Message(provider.name, role, parts, may_continue_reply=provider.splits_replies and role == "assistant")


def _read_part(part: Json) -> Part:
    if part["type"] in TEXT_TYPES:
        return Part("text", part["text"])
    return next(filter(None, (provider.read_part(part) for provider in PROVIDERS)), Part("other", raw=part))
