"""What a conversation's request holds, and what has been pruned from it."""

from dataclasses import dataclass
from datetime import datetime

from memshelf.base.clock import to_datetime
from memshelf.conversations.assembly import Assembly
from memshelf.conversations.state import read_prunings

_MOST_PRUNINGS = 20


@dataclass(frozen=True)
class Pruned:
    """A rebuild of the prefix. It drops older knowledge and updates, and perhaps no message."""

    at: datetime
    first: int  # the number of the first message that left, counting from 1
    messages: int
    strategy: str
    reason: str


@dataclass(frozen=True)
class Inspection:
    id: str
    window: int
    reply: int  # tokens kept free
    tokens: dict[str, int]  # by source, in the order of the request
    total: int
    messages: int  # in the log
    shown: int  # in the request
    prunings: list[Pruned]  # the latest, newest first


def inspect(assembly: Assembly) -> Inspection:
    plan, core, id = assembly.plan(), assembly.head.core, assembly.history.id
    with core.store.read() as connection:
        records = read_prunings(connection, core.view.own, id, _MOST_PRUNINGS)
    if plan.pruning:
        records.insert(0, plan.pruning._replace(reason=f"due at the next request: {plan.pruning.reason}"))
    tokens, definitions = assembly.tokens(plan), assembly.head.snapshot.view.definitions
    return Inspection(
        id,
        definitions.context_window,
        definitions.reply_tokens,
        tokens,
        sum(tokens.values()),
        plan.state.length,
        len(plan.shown),
        [Pruned(to_datetime(at), *rest) for at, *rest in records],  # type: ignore[arg-type]
    )
