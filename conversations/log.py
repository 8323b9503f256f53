"""The log. Every message enters through `append`, which also sends its text to the archive."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from memshelf.archival.storage.inbox import NewPassage, add_passages
from memshelf.base import limits
from memshelf.base.errors import InputError
from memshelf.base.store.schema import conversations, messages, scopes
from memshelf.base.text import check_name, check_text
from memshelf.conversations.forms import tool_result
from memshelf.conversations.incoming import Incoming
from memshelf.conversations.parts import Json, Message, read_message
from memshelf.language.chatter import is_chatter

ARCHIVED_ROLES = ("user", "assistant", "tool")

_PAGE = 500
_BATCH = 2_000
_NO_RESULT = "Error: this call was interrupted, and no result was recorded."


class Row(NamedTuple):
    position: int
    turn: int
    at: float
    role: str
    body: str
    passage: str | None
    binding: str | None

    @property
    def message(self) -> Message:
        return read_message(json.loads(self.body))


THIS = (conversations.c.scope == bindparam("in_scope")) & (conversations.c.id == bindparam("named"))
_LOCK = select(scopes.c.name).where(scopes.c.name == bindparam("scope")).with_for_update()
_END = select(*(conversations.c[name] for name in ("length", "turn", "awaiting", "binding"))).where(THIS)
_START, _MOVE_ON, _ADD = insert(conversations), update(conversations).where(THIS), insert(messages)
_BETWEEN = select(*(messages.c[name] for name in Row._fields)).where(
    messages.c.scope == bindparam("scope"),
    messages.c.conversation == bindparam("id"),
    messages.c.position.between(bindparam("first"), bindparam("last")),
)


def role_tag(role: str) -> str:
    """The tag on a message's passage."""
    return f"role:{role}"


def lock_scope(connection: Connection, scope: str) -> None:
    connection.execute(_LOCK, {"scope": scope})


def append(
    connection: Connection, scope: str, id: str, new: Sequence[Incoming], now: float, memory_tools: Collection[str]
) -> None:
    """Add messages. Calls to `memory_tools` and their results only repeat stored text, so they are not archived."""
    lock_scope(connection, scope)
    key = {"in_scope": scope, "named": id}
    if (end := connection.execute(_END, key).first()) is None:
        connection.execute(_START, {"scope": scope, "id": id, "updated_at": now})
    length, turn, awaiting, binding = end or (0, 0, "{}", None)
    writer = _Writer(scope, id, length, turn, json.loads(awaiting), binding, memory_tools)
    for start in range(0, len(new), _BATCH):
        added = [
            each for body, at in new[start : start + _BATCH] for each in writer.add(body, now if at is None else at)
        ]
        connection.execute(_ADD, [row for row, _ in added])
        if passages := [passage for _, passage in added if passage]:
            add_passages(connection, scope, passages, now)
    moved = {"length": writer.length, "turn": writer.turn, "awaiting": json.dumps(writer.awaiting)}
    connection.execute(_MOVE_ON, {**key, **moved, "binding": None, "updated_at": now})


@dataclass
class _Writer:
    scope: str
    id: str
    length: int
    turn: int
    awaiting: dict[str, str]  # tools' names, by the id of the call
    binding: str | None
    memory_tools: Collection[str]
    in_results: bool = False

    def add(self, body: Json, at: float) -> Iterator[tuple[dict[str, Any], NewPassage | None]]:
        message = read_message(body)
        # The Responses API sends one reply as several items, and no results come between them.
        continues = message.form == "openai-responses" and message.role == "assistant" and not self.in_results
        if message.role != "tool" and not continues:
            for call in list(self.awaiting):
                yield from self.add(tool_result("openai", call, _NO_RESULT), at)
        self.in_results = message.role == "tool"
        own = self._pair(message)
        self.length += 1
        self.turn = self.length if message.role == "user" else self.turn
        passage = self._passage(message, body.get("name"), own, at)
        row = {
            "scope": self.scope,
            "conversation": self.id,
            "position": self.length,
            "turn": self.turn,
            "at": at,
            "role": message.role,
            "body": json.dumps(body, ensure_ascii=False),
            "passage": passage and passage.id,
            "memory_calls": json.dumps(own) if own else None,
            "binding": self.binding,
        }
        self.binding = None
        yield row, passage

    def _pair(self, message: Message) -> list[str]:
        """Match results with calls, and return the ids that belong to memory tools."""
        own = []
        for part in message.of_kind("call", "result"):
            if part.kind == "call" and part.id in self.awaiting:
                raise InputError(f"Two tool calls have the id {part.id!r:.80}. Give each its own.")
            if part.kind == "result" and part.id not in self.awaiting:
                raise InputError(
                    f"No tool call with the id {part.id!r:.80} awaits a result. "
                    "Add the assistant's reply first, and its results straight after it."
                )
            name = self.awaiting.setdefault(part.id, part.name) if part.kind == "call" else self.awaiting.pop(part.id)
            own += [part.id] if name in self.memory_tools else []
        return own

    def _passage(self, message: Message, author: object, own: list[str], at: float) -> NewPassage | None:
        text = searchable_text(message, own)
        if message.role not in ARCHIVED_ROLES or not text.strip() or is_chatter(text):
            return None
        check_text(text, "The message's text", limits.TEXT_CHARACTERS)
        name = check_name(author, "The message's name") if author else message.role
        return NewPassage(text, at, name, (role_tag(message.role),), conversation=self.id)


def searchable_text(message: Message, left_out: Collection[str] = ()) -> str:
    parts = [part for part in message.of_kind("text", "call", "result") if part.id not in left_out]
    text = "\n".join(f"{part.name}({part.text})" if part.kind == "call" else part.text for part in parts)
    return text.replace("\x00", "\ufffd")  # a tool may print anything, but PostgreSQL cannot hold this


def read_rows(connection: Connection, scope: str, id: str, first: int, last: int) -> list[Row]:
    rows = connection.execute(_BETWEEN, {"scope": scope, "id": id, "first": first, "last": last})
    return sorted(map(Row._make, rows))


def pages_backwards(first: int, last: int) -> Iterator[tuple[int, int]]:
    return ((max(end - _PAGE + 1, first), end) for end in range(last, first - 1, -_PAGE))
