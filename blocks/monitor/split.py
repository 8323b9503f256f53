"""The `split` action: all but a block's main topic move to blocks of their own."""

from collections.abc import Sequence

from memshelf.base import limits
from memshelf.base.background import logger
from memshelf.base.errors import ModelError
from memshelf.blocks.model.block import Block, next_order
from memshelf.blocks.model.draft import Draft
from memshelf.language.topics.finding import Topic, find_topics

MOST_TOPICS = 5
_MOST_PIECES = 8  # over all the splits of one block


def split(draft: Draft, label: str, reason: str, most: int = MOST_TOPICS) -> None:
    block = draft.blocks[label]
    topics = _topics(draft, label, [entry.text for entry in block.entries], most)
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


def _topics(draft: Draft, label: str, texts: Sequence[str], most: int) -> list[Topic]:
    def with_model() -> list[Topic] | None:
        try:
            return find_topics(texts, draft.answers.archive.embed, most)
        except ModelError as error:
            logger.warning("Splitting %r by its headings and keys alone: %s", label, error)
            return None

    return draft.answers.get(("topics", label), tuple(texts), with_model) or find_topics(texts, None, most)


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
    order = next_order(draft.blocks.values())
    piece = Block(label, block.owner, settings, (), block.status, order, draft.now, split_from=block.label)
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
