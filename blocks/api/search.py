"""The one search, and reading a text by its id. The archive, the entries and the tools are views of these."""

from collections.abc import Collection, Iterable, Sequence
from math import inf

from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.links import read_links
from memshelf.archival.storage.record import StoredRecord
from memshelf.archival.storage.record_queries import hidden_among
from memshelf.base import limits
from memshelf.base.clock import When, to_seconds
from memshelf.base.errors import InputError
from memshelf.base.quantities import Duration
from memshelf.base.text import check_name, check_tags, check_text
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.edits.records import likeliest, no_such_id
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.blocks.model.block import Status
from memshelf.blocks.model.record import Record

Tags = str | Iterable[str] | None

# The monitor parks blocks unasked, so a model's search must reach their text as it does the archive's.
OUT_OF_VIEW: tuple[Status, ...] = ("parked",)
ALL_BLOCKS: tuple[Status, ...] = ("open", "parked")


def search(
    core: Core,
    query: str,
    top_k: int = 10,
    *,
    blocks: tuple[Status, ...] = (),
    entries: Collection[str] = (),
    tags: Tags = None,
    tag_match_mode: str = "any",
    author: str | None = None,
    roles: Sequence[str] = (),
    start: When | None = None,
    end: When | None = None,
    timeframe: Duration | None = None,
) -> list[Record]:
    """The best texts, best first: of the archive, of the blocks in those states, and of the entries with those ids."""
    check_text(query, "The query", limits.QUERY_CHARACTERS)
    if isinstance(top_k, bool) or not isinstance(top_k, int) or not 1 <= top_k <= limits.TOP_K:
        raise InputError(f"top_k must be a whole number from 1 to {limits.TOP_K:,}, not {top_k!r:.40}.")
    if tag_match_mode not in ("any", "all"):
        raise InputError(f'tag_match_mode must be "any" or "all", not {tag_match_mode!r:.40}.')
    author = None if author is None else check_name(author, "The author")
    now = core.clock()
    snapshot = core.read()
    zone = snapshot.view.definitions.zone
    first = -inf if start is None else to_seconds(start, zone)
    last = inf if end is None else to_seconds(end, zone, end_of_day=True)
    if first > last:
        raise InputError(f"The start, {start}, is after the end, {end}. Swap them.")
    if timeframe is not None:
        from memshelf.language.dates.spans import parse_timeframe

        since, until = parse_timeframe(timeframe, now.astimezone(zone))
        first, last = max(first, since), min(last, until)
    wanted = Filter(now.timestamp(), check_tags(tags), tag_match_mode == "all", author, tuple(roles), first, last)

    owners = {owner: snapshot.versions[owner] for owner in snapshot.view.access.readable if owner in snapshot.versions}
    found = core.archive.search(
        owners, _only_in_blocks(snapshot, blocks, entries), query, now.astimezone(zone), wanted, top_k
    )
    links = _links_of(core, snapshot, [record.id for record, _ in found])
    others = read_by_id(core, snapshot, {id for ids in links.values() for id in ids})
    hits = []
    for record, signals in found:
        ids = links.get(record.id, [])
        linked = [others[id] for id in ids if id in others and others[id].state == "current"]
        ranked = {"score": sum(signals.values()), "signals": signals, "links": ids, "linked": linked}
        hits.append(as_record(snapshot, record, wanted.now, **ranked))
    if hits:
        core.note_recall(hits[0].id)
    return hits


def get(core: Core, id: str) -> Record:
    """A text by its id, even a hidden one."""
    if found := read_by_id(core, core.read(), [check_name(id, "The id")]):
        return found[id]
    raise no_such_id(id)


def hidden_ids(core: Core, ids: Collection[str]) -> set[str]:
    """Those of the ids, and of their texts' headings, that are forgotten or have expired. An unknown id is neither."""
    with core.store.read() as connection:
        return hidden_among(connection, core.view.access.readable, ids, core.now())


def read_by_id(core: Core, snapshot: Snapshot, ids: Collection[str]) -> dict[str, Record]:
    if not ids:
        return {}
    entries = [snapshot.places[id][1] for id in ids if id in snapshot.places]
    # The archive has the exact words, where a block may have indented them or left only a pointer.
    found = {entry.id: entry for entry in entries if not entry.archived}
    for record in core.archive.get(snapshot.view.access.readable, set(ids) - found.keys()):
        found[record.id] = likeliest([found.get(record.id, record), record], core.now())
    return {record.id: record for record in as_records(core, snapshot, list(found.values()))}


def as_records(core: Core, snapshot: Snapshot, stored: Sequence[StoredRecord]) -> list[Record]:
    links, now = _links_of(core, snapshot, [record.id for record in stored]), core.now()
    return [as_record(snapshot, record, now, links=links.get(record.id, [])) for record in stored]


def as_record(snapshot: Snapshot, record: StoredRecord, now: float, **found: object) -> Record:
    """With the block that has it too, if one does."""
    block, entry = snapshot.places.get(record.id, (None, None))
    if entry is None or entry.pointer or entry.owner != record.owner:
        return Record.of(record, now, None, **found)
    return Record.of(entry._replace(text=record.text), now, block, **found)


def _links_of(core: Core, snapshot: Snapshot, ids: Sequence[str]) -> dict[str, list[str]]:
    with core.store.read() as connection:
        return read_links(connection, snapshot.view.access.readable, ids)


def _only_in_blocks(snapshot: Snapshot, statuses: tuple[Status, ...], ids: Collection[str]) -> list[StoredRecord]:
    """The entries to search that the archive lacks."""
    if (key := ("unarchived", statuses, frozenset(ids))) not in snapshot.cache:
        snapshot.cache[key] = [
            entry
            for block in snapshot.live()
            for entry in block.entries
            if (block.status in statuses or entry.id in key[2]) and not entry.archived and not entry.pointer
            if entry.text.strip()
        ]
    entries: list[StoredRecord] = snapshot.cache[key]
    return entries
