"""What an adapter takes from a `Memory`, which lives a layer above: its core, and nothing that could call back up."""

from typing import Protocol

from memshelf.blocks.engine.core import Core
from memshelf.tools.toolbox import Choice, Toolbox, choose_tools


class MemorySource(Protocol):
    core: Core


def rendered_blocks(memory: MemorySource) -> str:
    return memory.core.read().rendered


def toolbox_of(memory: MemorySource, groups: Choice) -> Toolbox:
    return Toolbox(memory.core, choose_tools(memory.core, groups))
