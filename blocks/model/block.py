"""A block at one moment. It never changes, so what is derived from it is worked out once."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from memshelf.archival.storage.record import Key, StoredRecord
from memshelf.base.tokens import count_tokens
from memshelf.blocks.definitions.settings import BlockSettings
from memshelf.language.markdown import headings_of

Status = Literal["open", "parked", "deleted"]

# All our tags start with "memory_". Escaping only those leaves code and markup as the agent wrote them.
_OUR_TAG = re.compile(r"<(?=[\s/]*memory_)", re.IGNORECASE)
_IN_ATTRIBUTE = str.maketrans({'"': "&quot;", "<": "&lt;", ">": "&gt;"})


def escape(text: str) -> str:
    """Text that cannot open or close one of our tags."""
    return _OUR_TAG.sub("&lt;", text)


def quote(text: str) -> str:
    """An attribute's value, on one line."""
    return f'"{" ".join(text.split()).translate(_IN_ATTRIBUTE)}"'


@dataclass(frozen=True, eq=False)
class Block:
    label: str
    owner: str
    settings: BlockSettings
    entries: tuple[StoredRecord, ...] = ()
    status: Status = "open"  # a deleted block is remembered, for undo and so that reopening does not revive it
    order: int = 0  # among the blocks that are not in the definitions
    used_at: float = 0.0
    seed: str = ""  # a digest of the definitions' text that was last applied
    edited: bool = False
    split_from: str | None = None

    @cached_property
    def value(self) -> str:
        return "\n".join([entry.text for entry in self.entries])

    @cached_property
    def headings(self) -> list[int | None]:
        """For each entry, the index of the heading above it."""
        return headings_of([entry.text for entry in self.entries])

    def headings_over(self, index: int) -> list[int]:
        """The indexes of all the headings that an entry stands under, outermost first."""
        above = self.headings[index]
        return [] if above is None else [*self.headings_over(above), above]

    def unguarded(self) -> "Block":
        """The block as an explicit call sees it: the definitions' text may be chosen too."""
        return replace(self, entries=tuple(entry._replace(seeded=False) for entry in self.entries))

    @cached_property
    def rendered(self) -> str:
        if self.status == "deleted":
            return ""
        tag = f"<memory_block label={quote(self.label)}"
        if self.settings.description:
            tag += f" description={quote(self.settings.description)}"
        if self.status == "parked":
            return f'{tag} parked="true"/>\n'
        tag += ' read_only="true"' if self.settings.read_only else f' limit="{self.settings.limit}"'
        return f"{tag}>\n{escape(self.value)}\n</memory_block>\n" if self.entries else f"{tag}>\n</memory_block>\n"

    @cached_property
    def rendered_bytes(self) -> int:
        return len(self.rendered.encode())

    @cached_property
    def rendered_tokens(self) -> int:
        return count_tokens(self.rendered)

    @cached_property
    def fixed(self) -> frozenset[str]:
        """The ids of the entries that the monitor never moves."""
        settings = self.settings
        if settings.read_only or settings.kind == "state":
            return frozenset(entry.id for entry in self.entries)
        keeps_seed = not settings.managed
        return frozenset(entry.id for entry in self.entries if entry.pinned or (keeps_seed and entry.seeded))

    @cached_property
    def movable(self) -> list[StoredRecord]:
        """The entries that the monitor may choose. A heading stays for as long as it has a line under it."""
        staying = self.fixed | {self.entries[above].id for above in set(self.headings) if above is not None}
        return [entry for entry in self.entries if entry.id not in staying]

    @cached_property
    def archived_keys(self) -> frozenset[Key]:
        """Of the entries that are in the archive too, and so may be changed with no write to this block."""
        return frozenset(entry.key for entry in self.entries if entry.position)

    def with_rows(self, records: Mapping[Key, StoredRecord]) -> "Block":
        """The block with these later readings of its entries' records."""
        entries = (entry.with_row_of(records[entry.key]) if entry.key in records else entry for entry in self.entries)
        return replace(self, entries=tuple(entries))


def next_order(blocks: Iterable[Block]) -> int:
    return 1 + max((block.order for block in blocks), default=0)
