"""Who owns a text, and which owners an agent may read and write."""

import json
from dataclasses import dataclass
from functools import cached_property

from memshelf.base.errors import InputError

_SHARED = "shared:"


class ReadOnlyError(InputError):
    """The agent may read that text, and may not change it."""


def agent_owner(agent: str) -> str:
    return f"agent:{agent}"


def shared_owner(label: str) -> str:
    return _SHARED + label


def job_owner(agent: str, job: str) -> str:
    """A job has state blocks of its own. Their text is the agent's."""
    return f"job:{json.dumps([agent, job])}"


def is_agent(owner: str) -> bool:
    return owner.startswith(agent_owner(""))


def is_shared(owner: str) -> bool:
    return owner.startswith(_SHARED)


def name_of(owner: str) -> str:
    """The agent's name, or the shared block's label."""
    return owner.partition(":")[2]


@dataclass(frozen=True)
class Access:
    """What one agent may do at one moment. Every read takes its owners from here, and every change is checked here."""

    own: str
    shared: tuple[str, ...] = ()
    read_only: frozenset[str] = frozenset()  # among the shared

    @cached_property
    def readable(self) -> tuple[str, ...]:
        return (self.own, *self.shared)

    def may_write(self, owner: str) -> bool:
        return owner in self.readable and owner not in self.read_only

    def check_write(self, owner: str) -> None:
        if not self.may_write(owner):
            raise ReadOnlyError(
                f"That text belongs to the shared block {name_of(owner)}, which is read-only for this agent. "
                "Leave it, or have an agent that may write there change it."
            )
