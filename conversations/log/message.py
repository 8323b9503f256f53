"""A message in no provider's form: a role and a list of parts."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
ProviderName = Literal["openai", "openai-responses", "anthropic"]

ARCHIVED_ROLES = ("user", "assistant", "tool")


class Part(NamedTuple):
    kind: Literal["text", "call", "result", "thinking", "other"]
    text: str = ""  # for a call, its arguments as JSON
    id: str = ""  # of a call, or of the call that a result answers
    name: str = ""  # of the tool that is called
    raw: Any = None  # an "other" part as it was given; for a result, the list of its parts that are not text


class Message(NamedTuple):
    provider: ProviderName  # whose form it was given in
    role: str  # user, assistant, tool or system
    parts: list[Part]
    may_continue_reply: bool = False  # whether it can be a later piece of a reply that arrives as several messages

    def of_kind(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    @property
    def text(self) -> str:
        """What is said, without calls and results."""
        return "\n".join(part.text for part in self.of_kind("text"))

    def full_text(self, without_calls: Collection[str] = ()) -> str:
        """What is said, with the calls and results, except those that have the given ids."""
        parts = [part for part in self.of_kind("text", "call", "result") if part.id not in without_calls]
        text = "\n".join(f"{part.name}({part.text})" if part.kind == "call" else part.text for part in parts)
        return text.replace("\x00", "\ufffd")  # a tool may print anything, but PostgreSQL cannot hold this


class NewMessage(NamedTuple):
    body: Json  # as it was given, which is how it is stored
    message: Message
    at: float | None = None


def role_tag(role: str) -> str:
    """The tag on a message's passage."""
    return f"role:{role}"
