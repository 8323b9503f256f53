"""What an adapter needs of a `Memory`, which lives a layer above."""

from typing import Protocol

from memshelf.blocks.engine.core import Core
from memshelf.tools.toolbox import Choice, Toolbox


class MemorySource(Protocol):
    @property
    def core(self) -> Core: ...

    def render(self) -> str: ...

    def toolbox(self, groups: Choice = None) -> Toolbox: ...

    def report(self) -> object: ...
