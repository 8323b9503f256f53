"""One agent's view of a store: the owners that it may read and write, and whose block each label names."""

from dataclasses import dataclass
from functools import cached_property

from memshelf.base.store.access import Access, agent_owner, job_owner, shared_owner
from memshelf.blocks.definitions.settings import Definitions


@dataclass(frozen=True)
class View:
    agent: str
    job: str  # whose state blocks it has; empty for the agent's own
    definitions: Definitions
    kept: tuple[str, ...] = ()  # the shared owners that no agent defines any more, and that this one had last

    @cached_property
    def own(self) -> str:
        return agent_owner(self.agent)

    @cached_property
    def shared(self) -> tuple[str, ...]:
        """The shared owners in its definitions."""
        return tuple(shared_owner(label) for label, settings in self.definitions.blocks.items() if settings.shared)

    @cached_property
    def access(self) -> Access:
        defined = self.definitions.blocks.items()
        read_only = frozenset(shared_owner(label) for label, each in defined if each.shared and each.read_only)
        return Access(self.own, tuple(dict.fromkeys([*self.shared, *self.kept])), read_only)

    @cached_property
    def owners(self) -> tuple[str, ...]:
        """All whose data it reads. A write locks them."""
        return (*self.access.readable, *([job_owner(self.agent, self.job)] if self.job else []))

    def block_owner(self, label: str) -> str:
        """Several owners may have a block with one label. The definitions say which of them the agent sees."""
        settings = self.definitions.blocks.get(label)
        if settings and settings.kind == "state" and self.job:
            return job_owner(self.agent, self.job)
        return shared_owner(label) if settings and settings.shared else self.own
