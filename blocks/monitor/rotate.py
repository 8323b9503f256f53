"""Rules of time and count: which entries are due to leave a block, and when the next one will be."""

from datetime import datetime, tzinfo
from functools import lru_cache
from math import inf

from dateutil.relativedelta import MO, relativedelta

from memshelf.blocks.definitions.settings import Period, Rotation
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.entries import Entry

_HOUR_START = relativedelta(minute=0, second=0, microsecond=0)
_DAY_START = _HOUR_START + relativedelta(hour=0)
_NEXT = {
    "hour": _HOUR_START + relativedelta(hours=1),
    "day": _DAY_START + relativedelta(days=1),
    "week": _DAY_START + relativedelta(days=1, weekday=MO),
    "month": _DAY_START + relativedelta(months=1, day=1),
}


def apply_rules(draft: Draft, label: str) -> None:
    block = draft.blocks[label]
    if block.settings.read_only:
        return
    expired = [entry for entry in block.entries if _expires_at(entry) <= draft.now]
    draft.move(label, expired, "expire", "its time to live is up")
    if block.settings.rotate:
        rotate(draft, draft.blocks[label], block.settings.rotate)
    if block.settings.promote_after:
        block = draft.blocks[label]
        idle = [entry for entry in movable(block) if entry.used_at + block.settings.sink_after <= draft.now]
        draft.move(label, idle, "sink", "unused")


def rotate(draft: Draft, block: Block, rule: Rotation) -> None:
    old: list[Entry] = []
    recent: list[Entry] = []
    for entry in oldest_first(draft, block):
        (old if _rotates_at(entry, rule, draft.definitions.zone) <= draft.now else recent).append(entry)
    draft.move(block.label, old, "rotate", f"from an earlier {rule.every}" if rule.every else "too old")
    if rule.keep_last is not None:
        surplus = max(len(recent) - rule.keep_last, 0)
        draft.move(block.label, recent[:surplus], "rotate", f"keeping the last {rule.keep_last}")


def next_due(block: Block, zone: tzinfo) -> float:
    """The first moment at which `apply_rules` has something to do."""
    settings = block.settings
    if settings.read_only:
        return inf
    times = [_expires_at(entry) for entry in block.entries if entry.expires is not None]
    if settings.rotate:
        times += [_rotates_at(entry, settings.rotate, zone) for entry in movable(block)]
    if settings.promote_after:
        times += [entry.used_at + settings.sink_after for entry in movable(block)]
    return min(times, default=inf)


def movable(block: Block) -> list[Entry]:
    """The entries that the monitor may choose. A heading stays for as long as it has a line under it."""
    staying = block.fixed | {block.entries[above].id for above in set(block.headings) if above is not None}
    return [entry for entry in block.entries if entry.id not in staying]


def oldest_first(draft: Draft, block: Block) -> list[Entry]:
    return sorted(movable(block), key=lambda entry: (entry.id in draft.fresh, entry.at))


def _expires_at(entry: Entry) -> float:
    return inf if entry.expires is None or entry.pinned else entry.expires


def _rotates_at(entry: Entry, rule: Rotation, zone: tzinfo) -> float:
    by_age = inf if rule.older_than is None else entry.at + rule.older_than
    return by_age if rule.every is None else min(by_age, _period_end(entry.at, rule.every, zone))


@lru_cache(maxsize=4_096)
def _period_end(at: float, period: Period, zone: tzinfo) -> float:
    try:
        return (datetime.fromtimestamp(at, zone) + _NEXT[period]).timestamp()
    except (OverflowError, ValueError):  # a line dated at the very end of the calendar
        return inf
