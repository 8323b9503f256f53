"""What is remembered between a conversation's requests, so that every process assembles the same one."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from memshelf.conversations.log.message import Json, ProviderName

Groups = str | list[str]  # names of memory tools, or of groups of them

# The keys under which some of a frame's fields are stored.
_FRAME_KEYS = {
    "digest": "basis",
    "left_out": "hidden",
    "knowledge_tokens": "knowledge",
    "longest_text": "longest",
    "squeezed_to": "squeeze",
    "without_attachments": "bare",
}
_ENTRIES_KEY = ""  # the other keys in the `seen` column are labels, and no label is empty


class Options(NamedTuple):
    """What the host last asked for."""

    provider: ProviderName = "openai"
    system: str = ""
    tools: dict[str, list[Json]] = {}  # noqa: RUF012  (the host's own, by provider; never changed in place)
    groups: Groups | None = None
    strict: bool = False


class Frame(NamedTuple):
    """The decisions that hold from one pruning to the next, so that each request starts with the one before it."""

    id: str  # random
    digest: str  # of the options, tools and definitions that it was built for; when they change, it is rebuilt
    blocks: str  # as they were rendered when it was built
    left_out: list[str]  # the ids of the entries that `blocks` had no room for
    recap: str  # the text that stands for the pruned messages
    groups: Groups  # the memory tools on offer
    knowledge_tokens: int  # the most that is retrieved for one user message
    longest_text: int  # in tokens; a longer text in a message is cut
    built_at: int = 0  # the position of the last message when it was built; the next three apply up to there
    squeezed_to: int | None = None  # a lower `longest_text`, if the latest messages did not fit otherwise
    without_attachments: bool = False  # whether their images and files had to go as well
    withheld: Sequence[str] = ()  # the ids of forgotten or expired texts, whose copies are not shown

    def to_json(self) -> str:
        stored = {_FRAME_KEYS.get(name, name): value for name, value in self._asdict().items()}
        if not self.withheld:
            del stored["withheld"]
        return json.dumps(stored, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> "Frame":
        names = {key: name for name, key in _FRAME_KEYS.items()}
        return cls(**{names.get(key, key): value for key, value in json.loads(text).items()})


@dataclass(frozen=True)
class Seen:
    """What the model has been shown of the blocks."""

    # The latest rendering of each, by label.
    blocks: dict[str, str] = field(default_factory=dict)
    # The ids of the texts that a request may quote without giving their id. Each maps to the position of the last
    # message that can quote it, or to None while it is in a block.
    entries: dict[str, int | None] = field(default_factory=dict)

    def with_entries(self, in_blocks: Iterable[str], position: int) -> "Seen":
        """These are the blocks' entries at that position in the log, so any others have left by then."""
        earlier = {id: position if until is None else until for id, until in self.entries.items()}
        return Seen(self.blocks, earlier | dict.fromkeys(in_blocks))

    def with_quoted(self, ids: Iterable[str], position: int) -> "Seen":
        """The messages up to that position may quote these texts too."""
        quoted = {id: position for id in sorted(ids) if self.entries.get(id, position) is not None}
        return Seen(self.blocks, self.entries | quoted)

    def since(self, start: int) -> "Seen":
        """Without the texts that only messages before that position can quote."""
        return Seen(self.blocks, {id: until for id, until in self.entries.items() if until is None or until >= start})

    def to_json(self) -> str | None:
        stored = {**self.blocks, _ENTRIES_KEY: self.entries} if self.entries else self.blocks
        return json.dumps(stored, ensure_ascii=False) if stored else None

    @classmethod
    def from_json(cls, text: str | None) -> "Seen":
        stored = json.loads(text or "{}")
        entries = stored.pop(_ENTRIES_KEY, {})
        return cls(stored, entries)


class Note(NamedTuple):
    """Text that memshelf adds to a request: retrieved knowledge, or news of changes to the blocks."""

    position: int  # of the message that it goes with
    inside: bool  # whether it is put inside that message, or in a message of its own after it
    source: Literal["knowledge", "updates"]
    text: str
    passages: str = ""  # the ids of the passages that it quotes, with spaces between them


class Pruning(NamedTuple):
    """The record of a frame's being rebuilt."""

    at: float
    first: int  # the position of the first message that left
    messages: int  # how many left
    strategy: str
    reason: str


@dataclass(frozen=True)
class State:
    """A conversation's row, with its notes. Positions in the log count from 1."""

    length: int = 0
    turn: int = 0  # the position of the last user message
    awaiting: dict[str, str] = field(default_factory=dict)  # for each call that has no result yet, its tool's name
    revision: int = 0  # moves with every change to the fields below, so that a stale request is not saved
    asked: int = 0  # the length at the last request
    start: int = 1  # the messages before this position are pruned
    options: Options = field(default_factory=Options)
    binding: str | None = None  # the id of the frame that the next reply answers, if that is certain
    frame: Frame | None = None
    seen: Seen = field(default_factory=Seen)
    summary: str | None = None  # of the pruned messages
    notes: Sequence[Note] = ()
