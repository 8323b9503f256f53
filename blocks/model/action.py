"""Something that moved, and why."""

from dataclasses import dataclass
from typing import Any, Literal

from memshelf.base.text import counted, excerpt
from memshelf.blocks.model.record import Record

ActionKind = Literal["archive", "rotate", "split", "rethink", "expire", "sink", "promote", "park", "trim", "move"]

ASKED = "on request"
EXCERPT_CHARACTERS = 40

_EXCERPTS_SHOWN = 2


@dataclass(frozen=True)
class Action:
    """`to` is the label of the block that took the entries, or None for the archive."""

    kind: ActionKind
    label: str
    reason: str
    entries: tuple[Record, ...] = ()
    to: str | None = None

    def __str__(self) -> str:
        if self.kind == "park":
            return f"park: {self.label} left the prompt ({self.reason})."
        source, target = self.label, self.to or "the archive"
        if self.kind == "promote":
            source, target = "the archive", self.label
        moved = counted(len(self.entries), "entry", "entries")
        current = [entry for entry in self.entries if entry.state == "current"]  # a reply never quotes hidden text
        shown = [f'"{excerpt(entry.text, EXCERPT_CHARACTERS)}"' for entry in current[:_EXCERPTS_SHOWN]]
        shown += ["…"] * (len(current) > _EXCERPTS_SHOWN)
        return f"{self.kind}: {moved} from {source} to {target} ({self.reason}){': ' * bool(shown)}{', '.join(shown)}"

    def as_dict(self) -> dict[str, Any]:
        ids = [entry.id for entry in self.entries]
        return {"kind": self.kind, "label": self.label, "reason": self.reason, "to": self.to, "ids": ids}
