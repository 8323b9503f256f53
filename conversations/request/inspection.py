"""What a conversation's request holds, and what has been pruned from it."""

from dataclasses import dataclass
from datetime import datetime

from memshelf.base.clock import to_datetime
from memshelf.conversations.log import prunings
from memshelf.conversations.request.planning import Planner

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


def inspect(planner: Planner) -> Inspection:
    plan, core, id = planner.plan(), planner.core, planner.transcript.id
    with core.store.read() as connection:
        records = prunings.latest(connection, core.view.own, id, _MOST_PRUNINGS)
    if plan.pruning:
        records.insert(0, plan.pruning._replace(reason=f"due at the next request: {plan.pruning.reason}"))
    tokens, definitions = planner.tokens(plan), planner.snapshot.view.definitions
    return Inspection(
        id,
        definitions.context_window,
        definitions.reply_tokens,
        tokens,
        sum(tokens.values()),
        plan.state.length,
        len(plan.shown),
        [Pruned(to_datetime(each.at), each.first, each.messages, each.strategy, each.reason) for each in records],
    )
