"""How much a block may hold, and taking entries out until it does."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from memshelf.archival.storage.record import StoredRecord
from memshelf.blocks.model.action import ActionKind
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft

Order = Callable[[Draft, Block], list[StoredRecord]]  # the entries that may leave, the first to go first


class Room(NamedTuple):
    """The most text that a block may hold."""

    characters: int
    tokens: int | None = None

    def scaled(self, share: float) -> "Room":
        return Room(int(round(self.characters * share, 6)), self.tokens and int(self.tokens * share))

    def holds(self, draft: Draft, text: str) -> bool:
        return len(text) <= self.characters and (self.tokens is None or not text or draft.meter.fits(text, self.tokens))

    def beside(self, draft: Draft, text: str) -> "Room":
        """What is left for more lines, with this text in it."""
        if not text:
            return self
        tokens = None if self.tokens is None else self.tokens - draft.meter.count(text + "\n")
        return Room(self.characters - len(text) - 1, tokens)


def room_of(draft: Draft, block: Block) -> Room:
    caps = [cap for cap in (block.settings.max_tokens, draft.token_caps.get(block.label)) if cap is not None]
    return Room(block.settings.limit, min(caps, default=None))


def enough_of(draft: Draft, block: Block, entries: Iterable[StoredRecord], room: Room) -> list[StoredRecord]:
    """The first of `entries` that must go for the block to fit."""
    characters = len(block.value) - room.characters
    tokens = 0 if room.tokens is None else draft.meter.count(block.value) - room.tokens
    chosen = []
    for entry in entries:
        if characters <= 0 and tokens <= 0:
            break
        chosen.append(entry)
        characters -= len(entry.text) + 1
        if tokens > 0:
            tokens -= draft.meter.count(entry.text + "\n")
    return chosen


def make_room(
    draft: Draft, label: str, room: Room, order: Order, kind: ActionKind, reason: str, *, fresh_too: bool = False
) -> None:
    # Entries' tokens do not quite add up, so the result is measured again.
    while not room.holds(draft, (block := draft.blocks[label]).value):
        entries = [entry for entry in order(draft, block) if fresh_too or entry.id not in draft.fresh]
        if not entries:
            return
        draft.move(label, enough_of(draft, block, entries, room), kind, reason)
