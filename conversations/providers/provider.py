"""What is asked of each provider's form, and the rules that all three have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from memshelf.conversations.log.message import Json, Message, Part, ProviderName

TEXT_TYPES = ("text", "input_text", "output_text")


class Provider(ABC):
    """The rules of one API. A `body` is one message as JSON data."""

    name: ClassVar[ProviderName]
    part_types: ClassVar[tuple[str, ...]]  # the types of content part that only this API has
    splits_replies: ClassVar[bool] = False  # whether one reply arrives as several messages

    # Reading. Hosts mix the forms, even within a message, so every provider is asked about every piece.

    @abstractmethod
    def bodies_in(self, reply: Json) -> list[Json] | None:
        """The messages in a whole reply, or None if it is not one of this API's."""

    @abstractmethod
    def recognizes(self, body: Json) -> bool:
        """Whether the message is in this form."""

    def split(self, body: Json) -> list[Json]:
        """The message as it is stored, in which each tool result is a message of its own."""
        return [body]

    def read_whole(self, body: Json) -> tuple[str, Part] | None:
        """The role and the one part of a message that is not made of content parts, or None for any other."""
        return None

    def read_part(self, part: Json) -> Part | None:
        """A content part that is a call, a result or thinking, or None for any other."""
        return None

    def read_calls(self, body: Json) -> list[Part]:
        """The calls that stand beside the content."""
        return []

    # Writing.

    def write(self, body: Json, message: Message, *, with_thinking: bool) -> list[Json]:
        """The body as it is if it has this form, and else translated."""
        return [body] if message.provider == self.name and message.parts else self.translate(message)

    def translate(self, message: Message) -> list[Json]:
        """The message in this form, which may take several bodies, or none.

        Thinking means nothing to another provider, so it is left out. Parts that we do not know are kept as they are.
        """
        if message.role == "tool":
            return [self.result(part.id, self._result_content(part)) for part in message.of_kind("result")]
        said = [part for part in message.of_kind("text", "other") if part.raw or part.text.strip()]
        if len(said) == 1 and said[0].kind == "text":
            return self.message(message.role, said[0].text, message.of_kind("call"))
        content = [part.raw or self.text_part(part.text, message.role) for part in said]
        return self.message(message.role, content, message.of_kind("call"))

    @abstractmethod
    def message(self, role: str, content: str | list[Json], calls: Sequence[Part]) -> list[Json]:
        """The bodies that say this and make these calls. Either may be empty."""

    @abstractmethod
    def result(self, call_id: str, content: str | list[Json], *, is_error: bool = False) -> Json:
        """The body that answers a call."""

    def text_part(self, text: str, role: str) -> Json:
        return {"type": "text", "text": text}

    def joined(self, bodies: Sequence[Json]) -> list[Json]:
        """The bodies, with those merged that the API wants in one message."""
        return list(bodies)

    @abstractmethod
    def request(self, system: str, bodies: Sequence[Json]) -> Json:
        """The client's keyword arguments, except for the tools."""

    def takes_text(self, body: Json) -> bool:
        """Whether `with_text` has a place to put it."""
        return isinstance(body.get(_content_key(body)), str | list)

    def with_text(self, body: Json, text: str, role: str) -> Json:
        """The body with our text in it: before a user's words, or after a tool's result."""
        key = _content_key(body)
        content = body.get(key) or ""
        if isinstance(content, str):
            return body | {key: f"{content}\n\n{text}" if role == "tool" else f"{text}\n\n{content}"}
        part = self.text_part(text, "user")
        return body | {key: [*content, part] if role == "tool" else [part, *content]}

    def _result_content(self, result: Part) -> str | list[Json]:
        if not result.raw:
            return result.text
        return [self.text_part(result.text, "user"), *result.raw] if result.text else list(result.raw)


def call_part(id: str, name: str, arguments: object) -> Part:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return Part("call", text, id, name)


def result_part(call_id: str, content: Any) -> Part:
    parts = given_parts(content)
    text = "\n".join(part["text"] for part in parts if part["type"] in TEXT_TYPES)
    return Part("result", text, call_id, raw=[part for part in parts if part["type"] not in TEXT_TYPES])


def given_parts(content: Any) -> list[Json]:
    """A content as a list of parts, whether it was given as that, as one part or as plain text."""
    if isinstance(content, list):
        return content
    if isinstance(content, dict) and "type" in content:
        return [content]
    return [] if content is None else [{"type": "text", "text": content}]


def parts_of(body: Json) -> list[Json]:
    """The parts of a message's content. Empty text has none."""
    return given_parts(body.get("content") or None)


def _content_key(body: Json) -> str:
    return "output" if "output" in body else "content"  # the first is where the Responses API has a result
