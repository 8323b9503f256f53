"""Which rows of the history an undo takes back, and what that does to the model."""

from dataclasses import replace

from memshelf import InputError
from tests.promises.model import marks_in

BY_THE_MONITOR = ("maintain", "define")


def row_key(row):
    return row.at, row.label, row.revision


def history_of(world, agent, label):
    try:
        return world.memory(agent).blocks.history(label, None)
    except InputError:
        return []


def last_standing(world, history):
    """The change that an undo with no revision means."""
    for row, earlier in zip(history, [*history[1:], None], strict=False):
        if row.cause == "define":  # the definitions' own changes stay, but not what a new limit moved
            counts = row.actions and row.removed and not row.added
        else:
            counts = row.removed or row.added or row.status != (earlier.status if earlier else "deleted")
        if counts and row.cause != "undo" and row_key(row) not in world.undone:
            return row
    return None


def whole_write(world, agent, first):
    """With the rows of the blocks that the write moved entries to or from, or took back together."""
    model, rows = world.model, [first]
    labels = {row.label for row in history_of(world, agent, None) if row.at == first.at} - {first.label}
    others = [
        row
        for label in sorted(labels)
        if model.owner_of_block(agent, label) in model.writable(agent)
        for row in history_of(world, agent, label)
        if (row.at, row.cause) == (first.at, first.cause)
    ]
    if first.label in (together := world.undone_together.get(first.at, ())):
        rows += [other for other in others if other.label in together]
    for row in rows:  # a shared block's row does not name a private block, so both sides are asked
        rows += [
            other
            for other in others
            if other not in rows and (other.label in _ends_of_moves(row) or row.label in _ends_of_moves(other))
        ]
    return rows


def _ends_of_moves(row):
    return {label for action in row.actions if action["to"] for label in (action["label"], action["to"])}


def take_back(world, agent, rows):
    model, changes = world.model, {}
    world.undone_together[model.now] = {row.label for row in rows}
    for row in rows:
        world.undone.add(row_key(row))
        block_owner, write = model.owner_of_block(agent, row.label), world.writes.get(row.at)
        for id, (before, after) in write.changes.items() if write else ():
            is_held = (block_owner, row.label, id) in write.holders
            if row.cause in BY_THE_MONITOR:
                belongs = is_held and before is None
            else:
                belongs = is_held or row.label in write.targets
            # Others read a shared block's history, so it says nothing of private text.
            if belongs and block_owner in (after.owner, f"agent:{agent}"):
                changes[id] = before, after
    for id, (before, after) in changes.items():
        model.revert(agent, id, before, after)

    # A deleted line may come back, to its block or to the archive, if the undone write had moved or changed it.
    touched = marks_in(*(text for row in rows for text in (*row.removed, *row.added)))
    memory = world.memory(agent)
    shown = {each.id for block in memory.blocks.values() for each in block.entries} | {
        each.id for each in memory.archive
    }
    for id, text in model.having("deleted").items():
        if id in shown and text.marks <= touched:
            model.change(id, deleted=False)


def disown(world, agent):
    """No undo gives a new agent of the same name what a purged one had shared."""
    for write in world.writes.values():
        for id, (before, after) in write.changes.items():
            if before and before.owner == f"agent:{agent}":
                write.changes[id] = replace(before, owner=after.owner), after
