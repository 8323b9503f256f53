"""The ways to make a block smaller: archive, rotate, split and rethink."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from memshelf.base import limits
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import ActionKind, Draft
from memshelf.blocks.model.entries import Entry, split_entries
from memshelf.blocks.monitor.rotate import movable, oldest_first
from memshelf.language.exact_values import missing_values
from memshelf.language.repeats import redundant
from memshelf.language.tasks import is_finished
from memshelf.language.topics.finding import Topic

MOST_TOPICS = 5
_MOST_PIECES = 8  # over all the splits of one block
_FACTS_NAMED = 10


class Room(NamedTuple):
    """The most text that a block may hold."""

    characters: int
    tokens: int | None = None

    def scaled(self, share: float) -> "Room":
        return Room(int(round(self.characters * share, 6)), self.tokens and int(self.tokens * share))

    def holds(self, draft: Draft, text: str) -> bool:
        return len(text) <= self.characters and (
            self.tokens is None or not text or draft.meter.count(text) <= self.tokens
        )


def room_of(draft: Draft, block: Block) -> Room:
    caps = [cap for cap in (block.settings.max_tokens, draft.token_caps.get(block.label)) if cap is not None]
    return Room(block.settings.limit, min(caps, default=None))


def lowest_first(draft: Draft, block: Block) -> list[Entry]:
    """The order in which `archive` takes entries."""
    fresh, now = draft.fresh, draft.now
    return sorted(
        movable(block), key=lambda entry: (entry.id in fresh, not is_finished(entry.text), entry.score(now), entry.at)
    )


def enough_of(draft: Draft, block: Block, entries: Iterable[Entry], room: Room) -> list[Entry]:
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


def archive(draft: Draft, label: str, room: Room, reason: str, *, fresh_too: bool = False) -> None:
    _shed(draft, label, room, lowest_first, "archive", reason, fresh_too)


def rotate_oldest(draft: Draft, label: str, room: Room, reason: str) -> None:
    _shed(draft, label, room, oldest_first, "rotate", reason, fresh_too=False)


def _shed(
    draft: Draft,
    label: str,
    room: Room,
    order: Callable[[Draft, Block], list[Entry]],
    kind: ActionKind,
    reason: str,
    fresh_too: bool,
) -> None:
    # Entries' tokens do not quite add up, so the result is measured again.
    while not room.holds(draft, (block := draft.blocks[label]).value):
        entries = [entry for entry in order(draft, block) if fresh_too or entry.id not in draft.fresh]
        if not entries:
            return
        draft.move(label, enough_of(draft, block, entries, room), kind, reason)


def split(draft: Draft, label: str, reason: str, most: int = MOST_TOPICS) -> None:
    block = draft.blocks[label]
    topics = draft.advisor.topics(label, [entry.text for entry in block.entries], most)
    if len(topics) < 2:
        return
    # The main topic stays. After an earlier split, that is the first one with no piece of its own.
    main = next((topic for topic in topics if not _has_piece(draft, block, topic)), topics[0])
    headings = set(block.headings)
    for topic in topics:
        members = [block.entries[index] for index in topic.members if index not in headings]
        entries = [entry for entry in members if not entry.pinned]
        if topic is not main and entries and (_has_piece(draft, block, topic) or _add_piece(draft, block, topic)):
            draft.move(label, entries, "split", reason, to=_piece_label(block, topic))


def _piece_label(block: Block, topic: Topic) -> str:
    return f"{block.label}_{topic.name}"


def _has_piece(draft: Draft, block: Block, topic: Topic) -> bool:
    piece = draft.blocks.get(_piece_label(block, topic))
    if piece is None or piece.status == "deleted":
        return False
    return piece.split_from == block.label and not piece.settings.read_only


def _add_piece(draft: Draft, block: Block, topic: Topic) -> bool:
    """Make an empty block for the topic, if there is a label and room for one."""
    label = _piece_label(block, topic)
    live = [known for known in draft.blocks.values() if known.status != "deleted"]
    overflow = tuple(action for action in block.settings.overflow if action != "split")
    settings = block.settings.model_copy(
        update={"description": topic.description, "overflow": overflow, "kind": "text", "promote_after": None}
    )
    piece = Block(label, settings, (), block.status, next_order(draft), draft.now, split_from=block.label)
    if (
        len(label) > limits.NAME_CHARACTERS
        or len(live) >= limits.BLOCKS
        or label in draft.definitions.blocks
        or any(known.label.casefold() == label.casefold() for known in live)
        or sum(known.split_from == block.label for known in live) >= _MOST_PIECES
        or draft.meter.excess([*live, piece], draft.definitions.token_budget)
    ):
        return False
    draft.blocks.pop(label, None)
    draft.blocks[label] = piece
    return True


def next_order(draft: Draft) -> int:
    return 1 + max((block.order for block in draft.blocks.values()), default=0)


def rethink(draft: Draft, label: str, room: Room, reason: str) -> None:
    """Condense through the rethinker, or else without a model. What was just written is left as it is."""
    block = draft.blocks[label]
    kept = [entry for entry in block.entries if entry.pinned or entry.id in draft.fresh]
    kept_ids = {entry.id for entry in kept}
    text = "\n".join(entry.text for entry in block.entries if entry.id not in kept_ids)
    target = max(min(room.characters - (len(block.value) - len(text)), len(text) * 3 // 4), len(text) // 4)
    if answer := draft.advisor.rethought(block, text, target, draft.definitions.rethink_timeout):
        fresh = set(draft.fresh)
        replace_text(draft, label, "\n".join([answer, *(entry.text for entry in kept if not entry.pinned)]), reason)
        draft.fresh = fresh
        return
    spare = [block.entries[index] for index in redundant([entry.text for entry in block.entries])]
    draft.move(label, [entry for entry in spare if entry.id not in kept_ids], "rethink", reason)


def replace_text(draft: Draft, label: str, text: str, reason: str) -> None:
    """Give the block new text. Pinned entries stay, and whatever else is dropped is archived."""
    block = draft.blocks[label]
    given = {part.rstrip() for part in split_entries(text)}
    pinned = [entry.text for entry in block.entries if entry.pinned and entry.text.rstrip() not in given]
    text = "\n".join([*pinned, text.lstrip()]) if pinned else text
    # Pinned entries are matched first, so that an unpinned twin is the one that goes.
    draft.update(label, entries=tuple(sorted(block.entries, key=lambda entry: not entry.pinned)))
    draft.archive(block, draft.write(label, text), "rethink", reason)
    if pinned:
        draft.notes.append("Pinned entries were kept.")
    if facts := missing_values(block.value, text):
        more = f" and {len(facts) - _FACTS_NAMED} more" if len(facts) > _FACTS_NAMED else ""
        draft.notes.append(f"No longer in {label}, but in the archive: {', '.join(facts[:_FACTS_NAMED])}{more}.")
