"""Every message enters the log through `append`, which also sends its text to the archive."""

import json
from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import Connection

from memshelf.archival.storage.record import StoredRecord, content_id
from memshelf.archival.storage.record_table import add_passages
from memshelf.base import limits
from memshelf.base.errors import InputError
from memshelf.base.store.statements import batches
from memshelf.base.text import check_name, check_text
from memshelf.conversations.log import conversations, messages
from memshelf.conversations.log.conversations import LogEnd
from memshelf.conversations.log.message import ARCHIVED_ROLES, Message, NewMessage, Part, role_tag
from memshelf.conversations.log.messages import StoredMessage
from memshelf.language.chatter import is_chatter

_NO_RESULT = "Error: this call was interrupted, and no result was recorded."


def append(
    connection: Connection, owner: str, id: str, new: Sequence[NewMessage], now: float, memory_tools: Collection[str]
) -> int | None:
    """Add messages. Returns the position of the last that calls or answers one of `memory_tools`, if any does.

    Those calls and results only repeat stored text, so they are not archived.
    """
    appender = _Appender(owner, id, conversations.lock_end(connection, owner, id, now), now, memory_tools)
    last_memory_call = None
    for batch in batches(new):
        added = [pair for message in batch for pair in appender.add(message)]
        messages.add(connection, owner, [row for row, _ in added])
        if passages := [passage for _, passage in added if passage]:
            add_passages(connection, owner, passages, now)
        last_memory_call = max((row.position for row, _ in added if row.memory_calls), default=last_memory_call)
    conversations.save_end(connection, owner, id, appender.end, now)
    return last_memory_call


class _Appender:
    """Numbers the messages, and sees that every call is followed by its result."""

    def __init__(self, owner: str, id: str, end: LogEnd, now: float, memory_tools: Collection[str]) -> None:
        self._owner, self._id, self._now, self._memory_tools = owner, id, now, memory_tools
        self._length, self._turn, self._awaiting, self._binding = end
        self._follows_result = False

    @property
    def end(self) -> LogEnd:
        return LogEnd(self._length, self._turn, self._awaiting, self._binding)

    def add(self, new: NewMessage) -> Iterator[tuple[StoredMessage, StoredRecord | None]]:
        """The message's row and passage, after a result for each earlier call that it leaves unanswered."""
        message, at = new.message, self._now if new.at is None else new.at
        check_text(message.full_text(), "The message's text", limits.TEXT_CHARACTERS, blank=True)
        continues_reply = message.may_continue_reply and not self._follows_result
        if message.role != "tool" and not continues_reply:
            for call in list(self._awaiting):
                yield from self.add(_interrupted(call, at))
        self._follows_result = message.role == "tool"
        memory_calls = self._match_calls(message)
        self._length += 1
        if message.role == "user":
            self._turn = self._length
        passage = self._passage(new, memory_calls, at)
        row = StoredMessage(
            self._id,
            self._length,
            self._turn,
            at,
            message.role,
            body=json.dumps(new.body, ensure_ascii=False),
            passage=passage.id if passage else None,
            memory_calls=json.dumps(memory_calls) if memory_calls else None,
            binding=self._binding,
        )
        self._binding = None  # only the first message after a request is its answer
        yield row, passage

    def _match_calls(self, message: Message) -> list[str]:
        """Match results with calls, and return the ids that belong to memory tools."""
        memory_calls = []
        for part in message.of_kind("call", "result"):
            if part.kind == "call":
                if part.id in self._awaiting:
                    raise InputError(f"Two tool calls have the id {part.id!r:.80}. Give each its own.")
                tool = self._awaiting[part.id] = part.name
            elif part.id in self._awaiting:
                tool = self._awaiting.pop(part.id)
            else:
                raise InputError(
                    f"No tool call with the id {part.id!r:.80} awaits a result. "
                    "Add the assistant's reply first, and its results straight after it."
                )
            if tool in self._memory_tools:
                memory_calls.append(part.id)
        return memory_calls

    def _passage(self, new: NewMessage, memory_calls: list[str], at: float) -> StoredRecord | None:
        role, text = new.message.role, new.message.full_text(without_calls=memory_calls)
        if role not in ARCHIVED_ROLES or not text.strip() or is_chatter(text):
            return None
        author = check_name(new.body["name"], "The message's name") if new.body.get("name") else role
        return StoredRecord(
            self._owner,
            content_id(text, at, author, self._id),
            at=at,
            author=author,
            role=role,
            conversation=self._id,
            messages=(self._length,),
            tags=(role_tag(role),),
            text=text,
        )


def _interrupted(call: str, at: float) -> NewMessage:
    """A result for a call that will get none. Any form would do, since a request translates it."""
    body = {"role": "tool", "tool_call_id": call, "content": _NO_RESULT}
    return NewMessage(body, Message("openai", "tool", [Part("result", _NO_RESULT, call, raw=[])]), at)
