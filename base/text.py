"""Checks on the text that callers hand in."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from memshelf.base import limits
from memshelf.base.errors import InputError

# PostgreSQL cannot hold NUL, and UTF-8 cannot hold half of a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def check_text(text: object, what: str, most: int = limits.TEXT_CHARACTERS, *, blank: bool = False) -> str:
    """Return `text` if it can be stored. `what` names it in the error."""
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {type(text).__name__}.")
    if len(text) > most:
        raise InputError(f"{what} has {len(text):,} characters, and the most allowed is {most:,}. Send less.")
    if not blank and not text.strip():
        raise InputError(f"{what} is empty. Give some text.")
    if found := _UNSTORABLE.search(text):
        raise InputError(f"{what} holds {found[0]!a} at character {found.start() + 1}, which is not text. Remove it.")
    return text


def check_name(name: object, what: str) -> str:
    text = check_text(name, what, limits.NAME_CHARACTERS)
    if not text.replace("\u200d", "").isprintable():  # the joiner is part of many emoji
        raise InputError(f"{what} {text!r} holds a line break or a control character. Remove it.")
    return text


def check_tags(tags: str | Iterable[str] | None) -> tuple[str, ...]:
    """Tags from a list, or from text with commas between them."""
    if isinstance(tags, str):
        tags = [tag for tag in tags.split(",") if tag.strip()]
    names = tuple(dict.fromkeys(check_name(tag, "A tag").strip() for tag in tags or ()))
    if len(names) > limits.TAGS:
        raise InputError(f"There are {len(names):,} tags, and the most allowed is {limits.TAGS}.")
    return names


def check_metadata(metadata: object) -> dict[str, Any]:
    if not isinstance(metadata, Mapping):
        raise InputError(f"The metadata must be a mapping, not {type(metadata).__name__}.")
    try:
        text = json.dumps(dict(metadata), allow_nan=False, ensure_ascii=False)
        checked: dict[str, Any] = json.loads(check_text(text, "The metadata", limits.METADATA_CHARACTERS))
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The metadata must be plain JSON data: {error}.") from None
    return checked


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def unescaped(text: str) -> str:
    """Text that holds JSON, as tools' calls and results do, with its escapes read, so that its words are words."""
    if "\\" not in text or '"' not in text:
        return text
    return _UNSTORABLE.sub(" ", _JSON_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text))


def excerpt(text: str, most: int = 60) -> str:
    """The start of the text, on one line."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most else line[: most - 1] + "…"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def passage_about(text: str, query: str, most: int) -> str:
    """The text or, if it is longer than `most`, the stretch of it that has the most of the query's words."""
    if len(text) <= most:
        return text
    words = set(re.findall(r"\w+", query.lower())[:50])
    stretches = {start: text[start : start + most].lower() for start in range(0, len(text), max(most // 2, 1))}
    best = max(stretches, key=lambda start: sum(len(word) for word in words if word in stretches[start]))
    best = min(best, len(text) - most)
    return "…" * (best > 0) + text[best : best + most] + "…" * (best + most < len(text))
