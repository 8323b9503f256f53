"""An action from the history, in words."""

from collections.abc import Mapping
from typing import Any

from memshelf.base.text import counted


def describe_action(action: Mapping[str, Any], label: str) -> str:
    """As seen from the block with that label, which gave the entries or took them."""
    moved = counted(len(action["ids"]), "entry", "entries")
    if action["kind"] == "park":
        what = "left the prompt"
    elif action["kind"] == "promote":
        what = f"{moved} from the archive"
    elif action["to"] == label:
        what = f"{moved} from {action['label']}"
    else:
        what = f"{moved} to {action['to'] or 'the archive'}"
    return f"{action['kind']}: {what} ({action['reason']})"
