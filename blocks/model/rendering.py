"""The core memory as text for the system prompt, and its size in tokens."""

from collections.abc import Collection
from dataclasses import dataclass

from memshelf.base.tokens import TokenCounter, count_tokens
from memshelf.blocks.model.block import Block

# No clock and no counter appears here: a changed prompt voids the provider's cache.
_OPENING = "<memory_blocks>\n"
_CLOSING = "</memory_blocks>\nOlder text is in the archive, which you can search."


def render(blocks: Collection[Block]) -> str:
    return "".join([_OPENING, *[block.rendered for block in blocks], _CLOSING])


def rendered_bytes(blocks: Collection[Block]) -> int:
    return len(_OPENING) + sum([block.rendered_bytes for block in blocks]) + len(_CLOSING)


@dataclass(frozen=True)
class Meter:
    """Counts tokens. With our own counter it takes two short cuts that a host's counter may not allow:

    the blocks' counts add up to the whole, and a text has no more tokens than bytes.
    """

    count: TokenCounter = count_tokens

    @property
    def is_ours(self) -> bool:
        return self.count is count_tokens

    def fits(self, text: str, tokens: int) -> bool:
        return (self.is_ours and len(text.encode()) <= tokens) or self.count(text) <= tokens

    def block(self, block: Block) -> int:
        return block.rendered_tokens if self.is_ours else self.count(block.rendered)

    def total(self, blocks: Collection[Block]) -> int:
        if not self.is_ours:
            return self.count(render(blocks))
        return count_tokens(_OPENING + _CLOSING) + sum([block.rendered_tokens for block in blocks])

    def excess(self, blocks: Collection[Block], budget: int) -> int:
        """Tokens over the budget. Most memories are far under it, and never load the vocabulary."""
        if self.is_ours and rendered_bytes(blocks) <= budget:
            return 0
        return max(self.total(blocks) - budget, 0)
