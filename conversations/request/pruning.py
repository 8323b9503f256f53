"""Chooses where the history starts. Pure functions over counted messages."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from memshelf.conversations.request.cache import SizedMessage

# A full window is cut in a large step, so that the prefix then holds for many turns. The notes always go. Messages
# go only if they take more than CROWDED of their room, and then until they take AFTER_PRUNING of it.
CROWDED, AFTER_PRUNING = 0.7, 0.5


def starts(shown: Sequence[SizedMessage], tokens: int) -> list[int]:
    """Indexes at which the history could start, best first.

    A step is a message with the results of its calls. The best start is the earliest turn from which the rest fits in
    `tokens`. But the last step often refers to the one before it, so that is kept if there is any room for it, and a
    long turn loses only its first steps.
    """
    steps = [index for index in range(len(shown)) if _opens_step(shown, index)]
    if len(steps) < 2:
        return steps
    first_fitting = len(shown) - bisect_right(list(accumulate(each.tokens for each in reversed(shown))), tokens)
    fitting = [index for index in steps[:-2] if index >= first_fitting] + steps[-2:]
    earlier_turns = [index for index in fitting if shown[index].role == "user" and shown[index].turn != shown[-1].turn]
    last_turn = [index for index in fitting if shown[index].turn == shown[-1].turn]
    return sorted({(earlier_turns or fitting)[0], *last_turn[:1], *steps[-2:]})


def first_of_turns(shown: Sequence[SizedMessage], turns: int) -> int:
    """The index at which the last so many turns begin, or 0 if only system messages come before it."""
    openings = [index for index, each in enumerate(shown) if each.role == "user"]
    first = openings[-turns] if len(openings) >= turns else 0
    return first if any(each.role != "system" for each in shown[:first]) else 0


def _opens_step(shown: Sequence[SizedMessage], index: int) -> bool:
    """Whether a cut before this message parts no call from its result."""
    role = shown[index].role
    return role in ("user", "system") or (role == "assistant" and index > 0 and shown[index - 1].role != role)
