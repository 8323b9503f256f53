"""What would be over a limit if the definitions were applied and the monitor moved nothing for size."""

from dataclasses import dataclass
from typing import Literal

from memshelf.blocks.engine.adoption import adopt
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.snapshot import blank_snapshot, refresh
from memshelf.blocks.monitor.rotate import apply_rules


@dataclass(frozen=True)
class Breach:
    label: str | None  # None for the budget of all blocks
    size: int
    limit: int
    unit: Literal["characters", "tokens"]

    def __str__(self) -> str:
        if self.label is None:
            return (
                f"The blocks take {self.size:,} tokens, over the budget of {self.limit:,}. "
                "Shorten or park some, or raise context_window."
            )
        return (
            f"{self.label} has {self.size:,} {self.unit}, over its limit of {self.limit:,}. Shorten it, or raise that."
        )


@dataclass(frozen=True)
class Audit:
    blocks: int
    tokens: int
    budget: int
    breaches: list[Breach]


def audit(core: Core) -> Audit:
    """It saves nothing and loads no model."""
    definitions = core.view.definitions
    with core.store.snapshot() as connection:
        stored = refresh(connection, blank_snapshot(core.view))
    draft = core.new_draft(stored)
    if not stored.is_adopted:
        adopt(draft, stored.stored, {})
    for label in list(draft.blocks):
        apply_rules(draft, label)  # text whose time is up never reaches a prompt

    blocks = [block for block in draft.blocks.values() if block.status != "deleted"]
    tokens = core.meter.total(blocks)
    sizes = []
    for block in blocks:
        sizes.append(Breach(block.label, len(block.value), block.settings.limit, "characters"))
        if block.settings.max_tokens:
            sizes.append(Breach(block.label, core.meter.count(block.value), block.settings.max_tokens, "tokens"))
    sizes.append(Breach(None, tokens, definitions.token_budget, "tokens"))
    return Audit(len(blocks), tokens, definitions.token_budget, [each for each in sizes if each.size > each.limit])
