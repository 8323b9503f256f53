"""What a write did, in the few words that a model needs."""

from dataclasses import dataclass

from memshelf.blocks.definitions.settings import WARNING_SHARE
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block, escape
from memshelf.blocks.model.draft import Draft

_MOST_LINES = 6


@dataclass(frozen=True)
class Outcome:
    text: str
    actions: list[Action]

    def __str__(self) -> str:
        return self.text


def describe(draft: Draft, summary: str) -> Outcome:
    """The summary, the new size, what moved where, and the blocks that are nearly full."""
    targets = [draft.blocks[label] for label in sorted(draft.targets)]
    sizes = [_size(block) for block in targets if block.status != "deleted"]
    lines = [" ".join([summary, *sizes]), *_shortened([str(action) for action in draft.actions]), *draft.notes]
    nearly_full = [block for block in draft.blocks.values() if is_nearly_full(block)]
    nearly_full.sort(key=lambda block: block not in targets)
    lines += _shortened([f"Nearly full: {_size(block)} {advice_when_full(block)}" for block in nearly_full])
    return Outcome(escape("\n".join(lines)), draft.actions)


def is_nearly_full(block: Block) -> bool:
    """Whether the agent should make room. The monitor sees to managed blocks and working sets by itself."""
    settings = block.settings
    if len(block.value) <= WARNING_SHARE * settings.limit or block.status != "open":
        return False
    return not settings.read_only and settings.kind == "text" and (settings.rejects or not settings.managed)


def advice_when_full(block: Block) -> str:
    then = "writes are refused" if block.settings.rejects else "old entries are archived"
    return f"Condense it with memory_rethink; at the limit, {then}."


def _size(block: Block) -> str:
    size, limit = len(block.value), block.settings.limit
    parked = ", parked" if block.status == "parked" else ""
    return f"{block.label} has {size:,}/{limit:,} characters ({size / limit:.0%}{parked})."


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[: _MOST_LINES - 1], f"… and {len(lines) - _MOST_LINES + 1} more like that."]
