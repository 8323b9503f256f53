"""What one write did to one block, side effects included. It is all that an undo needs."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from memshelf.archival.storage.record import StoredRecord
from memshelf.archival.storage.record_table import RecordChange
from memshelf.blocks.engine.storage.block_table import decode_entry, encode_entry
from memshelf.blocks.model.block import Block, Status

Placed = tuple[int, StoredRecord]  # an entry as its block stores it, and its index there

# An undo leaves the rest: a text that reached the archive stays there, and mere use is no change.
UNDONE_FIELDS = ("owner", "tags", "metadata", "importance", "expires", "forgotten", "superseded", "superseded_by")


class Effect(NamedTuple):
    """A record that the write created, or the fields of one that it changed."""

    owner: str  # after the write
    id: str
    before: dict[str, Any] | None = None  # None if it was created
    after: dict[str, Any] | None = None

    @classmethod
    def of(cls, change: RecordChange) -> "Effect | None":
        old, new = change
        if old is None:
            return cls(new.owner, new.id)
        names = [name for name in UNDONE_FIELDS if getattr(old, name) != getattr(new, name)]
        sides = ({name: getattr(record, name) for name in names} for record in (old, new))
        return cls(new.owner, new.id, *sides) if names else None


class Delta(NamedTuple):
    removed: list[Placed]  # with their places before the write
    added: list[Placed]  # and after it
    was: Status
    became: Status
    actions: list[dict[str, Any]]
    effects: list[Effect]
    write: str | None = None  # the same for blocks that are undone together, such as the two ends of a move

    @classmethod
    def between(
        cls, before: Block | None, after: Block, actions: list[dict[str, Any]], effects: list[Effect], write: str | None
    ) -> "Delta":
        old, new = before.entries if before else (), after.entries
        same = _unchanged(old, new).difference(effect.id for effect in effects)
        removed = [(index, entry) for index, entry in enumerate(old) if entry.id not in same]
        added = [(index, entry) for index, entry in enumerate(new) if entry.id not in same]
        was = before.status if before else "deleted"
        return cls(removed, added, was, after.status, actions, effects, write)

    @classmethod
    def from_json(cls, text: str, owner: str) -> "Delta":
        data = from_json(text)
        for side in "removed", "added":
            data[side] = [(entry.pop("index"), decode_entry(entry, owner)) for entry in data[side]]
        data["effects"] = [_decode_effect(effect, owner) for effect in data["effects"]]
        return cls(**data)

    def to_json(self, owner: str) -> str:
        data = {name: value for name, value in self._asdict().items() if value is not None}
        for side in "removed", "added":
            data[side] = [{"index": index, **encode_entry(entry, owner)} for index, entry in data[side]]
        data["effects"] = [_encode_effect(effect, owner) for effect in self.effects]
        return to_json(data).decode()

    @property
    def changes_block(self) -> bool:
        return bool(self.removed or self.added) or self.was != self.became

    def reverted(
        self, entries: Sequence[StoredRecord], returning: Iterable[Placed] | None = None
    ) -> tuple[StoredRecord, ...]:
        """The entries without what the write added, and with what it removed, or else with `returning`."""
        replaced = {entry.id for _, entry in (*self.added, *self.removed)}
        result = [entry for entry in entries if entry.id not in replaced]
        for index, entry in self.removed if returning is None else returning:
            result.insert(index, entry)
        return tuple(result)


def _unchanged(old: Collection[StoredRecord], new: Collection[StoredRecord]) -> set[str]:
    """The ids of the entries that are on both sides, held alike and in the same order."""
    known = {entry.id: entry for entry in old}
    after = [entry.id for entry in new if (twin := known.get(entry.id)) is entry or (twin and _are_alike(twin, entry))]
    same = set(after)
    before = [entry.id for entry in old if entry.id in same]
    return same if before == after else {one for one, other in zip(before, after, strict=True) if one == other}


def _are_alike(one: StoredRecord, other: StoredRecord) -> bool:
    return (one.text, one.pinned, one.seeded) == (other.text, other.pinned, other.seeded)


def _encode_effect(effect: Effect, block_owner: str) -> dict[str, Any]:
    return {name: value for name, value in effect._asdict().items() if value not in (None, block_owner)}


def _decode_effect(stored: dict[str, Any], block_owner: str) -> Effect:
    for side in filter(None, (stored.get("before"), stored.get("after"))):
        if "tags" in side:
            side["tags"] = tuple(side["tags"])
    return Effect(**{"owner": block_owner, **stored})
