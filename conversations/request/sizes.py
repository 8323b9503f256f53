"""How many tokens a message takes, and how to make it take fewer."""

import json
from typing import Any

from memshelf.base.tokens import TokenCounter
from memshelf.conversations.log.message import Json, Message, Part

IMAGE_TOKENS = 1_600  # providers scale an image down to about this, however many bytes it has

_FIELD_TOKENS = 4  # a field's name and punctuation, which is more than any provider's own framing
_IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
_USUAL_CHARACTERS_PER_TOKEN = 5
_MOST_CHARACTERS_PER_TOKEN = 20  # more than any real text has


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


def is_over(text: str, tokens: int, count: TokenCounter) -> bool:
    """A huge text is not counted, since its length tells."""
    return len(text) > tokens * _MOST_CHARACTERS_PER_TOKEN or count(text) > tokens


def cut(text: str, tokens: int, count: TokenCounter, passage_id: str | None) -> str:
    """The start and the end of the text, around a line that says where the rest is."""
    where = f': memory_view(label="{passage_id}") reads them all' if passage_id else ""
    kept = min(tokens * _USUAL_CHARACTERS_PER_TOKEN, len(text) - 1)
    while True:
        start, end = text[: kept - kept // 4], text[len(text) - kept // 4 :]
        short = f"{start}\n[… cut from {len(text):,} characters{where} …]\n{end}"
        if not kept or (size := count(short)) <= tokens:
            return short
        kept = kept * tokens * 19 // (size * 20)  # in proportion, less 5% so that few tries are needed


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
