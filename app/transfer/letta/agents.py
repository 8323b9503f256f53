"""An agent as Letta had it, whichever kind of file it was read from."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from memshelf.transfer.files.columns import ParsedPassage

LETTA_LIMIT = 20_000  # characters, for a block that states none


@dataclass(eq=False)
class LettaBlock:
    """Agents that have the same object share the block."""

    label: str
    value: str
    description: str = ""
    limit: int = LETTA_LIMIT
    read_only: bool = False
    shared: bool = False
    parked: bool = False

    @property
    def is_defined(self) -> bool:
        """Whether its text goes in the YAML, where the monitor never moves it. What the agent learned does not."""
        return self.read_only or (self.label == "persona" and len(self.value) <= self.limit)


@dataclass
class LettaAgent:
    name: str
    blocks: list[LettaBlock]
    context_window: int | None = None
    timezone: str | None = None
    messages: list[dict[str, Any]] = field(default_factory=list)  # in OpenAI's form, each with its `at`
    passages: list[ParsedPassage] = field(default_factory=list)


@dataclass
class Letta:
    agents: list[LettaAgent] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # by kind
    notes: list[str] = field(default_factory=list)
