"""Chooses where the history starts. Pure functions over counted messages."""

from collections.abc import Sequence

from memshelf.blocks.context.history import Shown

# A full window is cut in a large step, so that the prefix then holds for many turns. Retrieved knowledge always goes;
# messages go only if they take more than the first share of their room, and then down to the second.
CROWDED, AFTER_PRUNING = 0.7, 0.5


def last_step(shown: Sequence[Shown]) -> int:
    """The index from which nothing can go: the last user message, or the last reply with its results."""
    return next((index for index in reversed(range(len(shown))) if _opens_step(shown, index)), 0)


def first_within(shown: Sequence[Shown], tokens: int) -> int:
    """The index of the earliest turn from which the rest fits or, if the last turn is too long, of a step in it."""
    step, turn = last_step(shown), None
    for index in reversed(range(len(shown))):
        tokens -= shown[index].tokens
        if tokens < 0:
            break
        if shown[index].role == "user":
            turn = index
        elif _opens_step(shown, index):
            step = index
    return step if turn is None else turn


def first_of_turns(shown: Sequence[Shown], turns: int) -> int:
    """The index at which the last so many turns begin."""
    openings = [index for index, each in enumerate(shown) if each.role == "user"]
    return openings[-turns] if len(openings) > turns else 0


def _opens_step(shown: Sequence[Shown], index: int) -> bool:
    """Whether a cut before this message parts no call from its result."""
    role = shown[index].role
    return role in ("user", "system") or (role == "assistant" and index > 0 and shown[index - 1].role != "assistant")
