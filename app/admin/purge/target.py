"""What a purge is asked to erase, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from memshelf.base.errors import InputError
from memshelf.base.text import check_name, check_text, counted


@dataclass(frozen=True)
class Target:
    """What to purge from one agent's memory: whatever any of these names."""

    ids: Sequence[str] = ()  # of passages or entries
    tag: str | None = None
    text: str | None = None  # anything that holds these words
    conversation: str | None = None
    everything: bool = False

    def __post_init__(self) -> None:
        for id in self.ids:
            check_name(id, "The id")
        for name, what in (self.tag, "The tag"), (self.conversation, "The conversation id"):
            if name is not None:
                check_name(name, what)
        if self.text is not None:
            check_text(self.text, "The text")
        if bool(self.ids or self.tag or self.text or self.conversation) == self.everything:
            raise InputError("Say what to purge: ids, a tag, some text or a conversation; or else everything.")


@dataclass(frozen=True)
class Purged:
    """What a purge erased, or would erase."""

    passages: int = 0
    entries: int = 0  # of blocks, present or past
    messages: int = 0
    examples: list[str] = field(default_factory=list)  # from a dry run only
    names: int = 0  # blocks' labels and descriptions, and tags or metadata that a history remembers
    read_only: int = 0  # shared texts that match and stay, since the agent may only read them

    def __bool__(self) -> bool:
        return bool(self.passages or self.entries or self.messages or self.names)

    def __str__(self) -> str:
        parts = counted(self.passages, "passage"), counted(self.entries, "block entry", "block entries")
        names = (
            f", with {counted(self.names, 'label, description or old tag', 'labels, descriptions or old tags')}"
            if self.names
            else ""
        )
        staying = f", but not {counted(self.read_only, 'read-only shared text')}" if self.read_only else ""
        return f"{parts[0]}, {parts[1]} and {counted(self.messages, 'message')}{names}{staying}"
