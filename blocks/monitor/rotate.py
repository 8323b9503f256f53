"""The `rotate` action and the other rules of time: which entries are due to leave, and when the next will be."""

from datetime import datetime, tzinfo
from functools import lru_cache
from math import inf

from dateutil.relativedelta import MO, relativedelta

from memshelf.archival.storage.record import State, StoredRecord
from memshelf.blocks.definitions.settings import Period, Rotation
from memshelf.blocks.model.action import ActionKind
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.room import Room, make_room

_HOUR_START = relativedelta(minute=0, second=0, microsecond=0)
_DAY_START = _HOUR_START + relativedelta(hour=0)
_NEXT = {
    "hour": _HOUR_START + relativedelta(hours=1),
    "day": _DAY_START + relativedelta(days=1),
    "week": _DAY_START + relativedelta(days=1, weekday=MO),
    "month": _DAY_START + relativedelta(months=1, day=1),
}
_WHY_HIDDEN: dict[State, tuple[ActionKind, str]] = {
    "expired": ("expire", "its time to live is up"),
    "forgotten": ("archive", "forgotten"),
    "superseded": ("archive", "superseded"),
}


def apply_rules(draft: Draft, label: str) -> None:
    # Hidden text leaves even a block that is read-only for this agent: its owner gave it that fate.
    hidden = [entry for entry in draft.blocks[label].entries if entry.hidden_from <= draft.now]
    for state, (kind, reason) in _WHY_HIDDEN.items() if hidden else ():
        draft.move(label, [entry for entry in hidden if entry.state(draft.now) == state], kind, reason)
    settings = draft.blocks[label].settings
    if (
        draft.view.shared and not settings.shared
    ):  # a text that was recalled here may have gone back to its shared block
        shown = {entry.id for block in draft.blocks.values() if block.settings.shared for entry in block.entries}
        twice = [entry for entry in draft.blocks[label].entries if entry.id in shown]
        draft.move(label, twice, "archive", "a shared block shows it")
    if settings.rotate:
        rotate(draft, draft.blocks[label], settings.rotate)
    if settings.promote_after:
        idle = [entry for entry in draft.blocks[label].movable if entry.used_at + settings.sink_after <= draft.now]
        draft.move(label, idle, "sink", "unused")


def rotate_oldest(draft: Draft, label: str, room: Room, reason: str) -> None:
    make_room(draft, label, room, oldest_first, "rotate", reason)


def rotate(draft: Draft, block: Block, rule: Rotation) -> None:
    old: list[StoredRecord] = []
    recent: list[StoredRecord] = []
    for entry in oldest_first(draft, block):
        (old if _rotates_at(entry, rule, draft.definitions.zone) <= draft.now else recent).append(entry)
    draft.move(block.label, old, "rotate", f"from an earlier {rule.every}" if rule.every else "too old")
    if rule.keep_last is not None:
        surplus = max(len(recent) - rule.keep_last, 0)
        draft.move(block.label, recent[:surplus], "rotate", f"keeping the last {rule.keep_last}")


def next_due(block: Block, zone: tzinfo) -> float:
    """The first moment at which `apply_rules` has something to do."""
    settings = block.settings
    times = [entry.expires for entry in block.entries if entry.expires is not None]
    if settings.rotate:
        times += [_rotates_at(entry, settings.rotate, zone) for entry in block.movable]
    if settings.promote_after:
        times += [entry.used_at + settings.sink_after for entry in block.movable]
    return min(times, default=inf)


def oldest_first(draft: Draft, block: Block) -> list[StoredRecord]:
    return sorted(block.movable, key=lambda entry: (entry.id in draft.fresh, entry.at))


def _rotates_at(entry: StoredRecord, rule: Rotation, zone: tzinfo) -> float:
    by_age = inf if rule.older_than is None else entry.at + rule.older_than
    return by_age if rule.every is None else min(by_age, _period_end(entry.at, rule.every, zone))


@lru_cache(maxsize=4_096)
def _period_end(at: float, period: Period, zone: tzinfo) -> float:
    try:
        return (datetime.fromtimestamp(at, zone) + _NEXT[period]).timestamp()
    except (OverflowError, ValueError):  # a line dated at the very end of the calendar
        return inf
