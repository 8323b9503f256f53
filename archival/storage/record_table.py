"""Writing the `records` table. Every change to a text, wherever the text is, goes through `save_records`."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from memshelf.archival.storage import inbox, links
from memshelf.archival.storage.headings import with_headings
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.record import ARRIVING, StoredRecord
from memshelf.archival.storage.record_queries import COLUMNS, from_row, read_passages, read_records
from memshelf.base.store.owners import lock_owners, renew_epochs, take_archive_revisions
from memshelf.base.store.schema import records
from memshelf.base.store.statements import Prepared, batches, pages

_INSERT = Prepared(insert(records))
_THIS = records.c.owner == bindparam("of_owner"), records.c.id == bindparam("with_id")
_UPDATE = Prepared(update(records).where(*_THIS))


class RecordChange(NamedTuple):
    before: StoredRecord | None
    after: StoredRecord

    @property
    def arrives(self) -> bool:
        """Whether it brings the record to the archive, or to another owner's. Then `after.text` is what is archived."""
        before, after = self
        return after.archived and not (before and before.archived and before.owner == after.owner)


def save_records(connection: Connection, changes: Iterable[RecordChange], now: float) -> dict[str, int]:
    """The caller has locked the owners, and has read each `before` since.

    Returns the archive revision that these changes have brought each owner to. Any later one is a side effect.
    """
    by_owner: defaultdict[str, list[RecordChange]] = defaultdict(list)
    headings: list[tuple[StoredRecord, StoredRecord]] = []  # each before and after the change
    for before, after in changes:
        if before and before.heads and (before.hidden_from, before.owner) != (after.hidden_from, after.owner):
            headings.append((before, after))
        if before and before.owner != after.owner:
            _take_off_list(connection, before.owner, [before.id])
            before = None
        by_owner[after.owner].append(RecordChange(before, after))
    revisions = {owner: last for owner in by_owner if (last := _write(connection, owner, by_owner[owner], now))}
    for before, after in headings:
        new = (each.after for each in by_owner[before.owner] if each.before is None and each.after.heads)
        _update_heading(
            connection, before, after, next((each for each in new if each.id == after.superseded_by), None), now
        )
    return revisions


def add_passages(connection: Connection, owner: str, new: Sequence[StoredRecord], now: float) -> None:
    """Store texts straight in the owner's archive. One that is there already is repeated, not added."""
    lock_owners(connection, [owner])
    known = {record.id: record for record in read_records(connection, [owner], [record.id for record in new])}
    latest: dict[str, StoredRecord] = {}
    for record in new:
        earlier = latest.get(record.id) or known.get(record.id)
        first = record._replace(position=ARRIVING)
        latest[record.id] = earlier._replace(**earlier.when_repeated(record)) if earlier else first
    save_records(connection, [RecordChange(known.get(id), record) for id, record in latest.items()], now)


def delete_records(connection: Connection, owner: str, ids: Collection[str]) -> None:
    """With their links. Their rows in LanceDB go at its next rebuild."""
    _take_off_list(connection, owner, ids)
    links.delete_dangling_links(connection, owner)


def erase_mentions(connection: Connection, lance: LanceArchive, owner: str, gone: set[str], now: float) -> None:
    """Erase what the owner's records have of the purged ones with these ids. Only the maintainer may call this."""
    refers = records.c.superseded_by.is_not(None) | records.c.headings.is_not(None)
    changes, under = [], []
    for page in pages(connection, select(*COLUMNS).filter_by(owner=owner).where(refers), [records.c.id]):
        for record in map(from_row, page):
            after = record._replace(superseded_by=None) if record.superseded_by in gone else record
            if not gone.isdisjoint(heading.id for heading in record.headings):
                under.append(after)
            elif after is not record:
                changes.append(RecordChange(record, after))
    # A text that stood under an erased heading was embedded with it, so it is archived afresh.
    for batch in batches(under):
        listed = read_passages(connection, [owner], [record.id for record in batch])
        texts = {record.id: record.text for record in lance.with_text(listed)}
        _take_off_list(connection, owner, texts)
        for record in batch:
            headings = tuple(heading for heading in record.headings if heading.id not in gone)
            text = with_headings(texts[record.id], record.headings, headings)
            changes.append(RecordChange(None, record._replace(headings=headings, text=text)))
    _write(connection, owner, sorted(changes, key=lambda change: change.after.position), now)


def relabel_source(connection: Connection, owner: str, label: str, new_label: str) -> None:
    """For a purge, which then gives the owner a new epoch."""
    connection.execute(update(records).filter_by(owner=owner, block=label).values(block=new_label))


def _take_off_list(connection: Connection, owner: str, ids: Collection[str]) -> None:
    for batch in batches(ids):
        connection.execute(delete(records).filter_by(owner=owner).where(records.c.id.in_(batch)))
        inbox.remove(connection, [(owner, id) for id in batch])
    renew_epochs(connection, [owner])  # an index in memory cannot drop a row


def _write(connection: Connection, owner: str, changes: Sequence[RecordChange], now: float) -> int:
    """Returns the last archive revision that it took, or 0."""
    archived = sum(after.archived for _, after in changes)
    revision = take_archive_revisions(connection, owner, archived) - 1 if archived else 0
    added, arrived, changed, texts = [], [], [], []
    for change in changes:
        before, after = change
        revision += after.archived
        row = _to_row(after) | {"revision": revision if after.archived else None}
        if arrives := change.arrives:
            texts.append(after)
        if before is None:
            added.append(row | {"owner": owner, "id": after.id, "position": revision if arrives else None})
        elif arrives:
            arrived.append(row | {"of_owner": owner, "with_id": after.id, "position": revision})
        else:
            changed.append(row | {"of_owner": owner, "with_id": after.id})
    for statement, rows in (_INSERT, added), (_UPDATE, arrived), (_UPDATE, changed):
        if rows:
            statement.run(connection, *rows)
    inbox.add(connection, texts, now)
    return revision


def _update_heading(
    connection: Connection, before: StoredRecord, after: StoredRecord, successor: StoredRecord | None, now: float
) -> None:
    """Tell the texts that were archived under the heading what has become of it."""
    is_withdrawn = after.withdrawn or after.owner != before.owner
    query = select(*COLUMNS).filter_by(owner=before.owner).where(records.c.headings.contains(f'"{before.id}"'))
    changes = []
    for record in map(from_row, connection.execute(query).all()):
        headings = []
        for heading in record.headings:
            is_it = heading.id == before.id
            headings.append(heading._replace(withdrawn=is_withdrawn, expires=after.expires) if is_it else heading)
            if is_it and successor:
                headings.append(successor.as_heading(heading.line))
        changes.append(RecordChange(record, record._replace(headings=tuple(headings))))
    _write(connection, before.owner, changes, now)


def _to_row(record: StoredRecord) -> dict[str, Any]:
    """Every column but the key and the archive's counters."""
    return {
        "at": record.at,
        "author": record.author,
        "role": record.role,
        "block": record.block,
        "conversation": record.conversation,
        "file": record.file,
        "messages": json.dumps(record.messages) if record.messages else None,
        "headings": json.dumps([each._asdict() for each in record.headings]) if record.headings else None,
        "heads": record.heads,
        "tags": json.dumps(record.tags) if record.tags else "[]",
        "metadata": record.metadata,
        "importance": record.importance,
        "expires": record.expires,
        "forgotten": record.forgotten,
        "superseded": record.superseded,
        "superseded_by": record.superseded_by,
        "uses": record.uses,
        "recalled": record.recalled,
    }
