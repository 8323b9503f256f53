"""Tells the model how the blocks have changed, since their rendering in the prompt holds still."""

from collections.abc import Mapping

from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.blocks.model.block import quote

_OPENING = "<memory_update>\nThese changes to your memory blocks replace what you saw before.\n"
_CLOSING = "</memory_update>"


def renderings(snapshot: Snapshot) -> dict[str, str]:
    return {block.label: block.rendered for block in snapshot.live()}


def describe_changes(seen: Mapping[str, str], now: Mapping[str, str]) -> str:
    """Both are renderings by label. Empty if nothing has changed."""
    changes = [f"<memory_deleted label={quote(label)}/>\n" for label in seen if label not in now]
    changes += [_change(label, seen.get(label, ""), new) for label, new in now.items() if new != seen.get(label)]
    return f"{_OPENING}{''.join(changes)}{_CLOSING}" if changes else ""


def _change(label: str, old: str, new: str) -> str:
    """The lines that went and came, or the whole block if that is shorter or they would mislead."""
    (old_tag, *before), (new_tag, *after) = old.split("\n"), new.split("\n")
    had, has = set(before), set(after)
    is_reordered = [line for line in before if line in has] != [line for line in after if line in had]
    if old_tag != new_tag or is_reordered:
        return new
    lines = [f"removed: {line}" for line in before if line not in has]
    end = len(after) - 2  # the closing tag's place
    last_kept = max((number for number, line in enumerate(after[:end]) if line in had), default=-1)
    for number, line in enumerate(after):
        if line not in had:
            # A line's place matters, since the heading above it may say what it means.
            lines.append(f"added at line {number + 1}: {line}" if number < last_kept else f"added: {line}")
    return min("\n".join([f"<memory_change label={quote(label)}>", *lines, "</memory_change>\n"]), new, key=len)
