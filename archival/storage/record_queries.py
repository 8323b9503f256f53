"""Reading the `records` table. A record comes with its text only where a function says so."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, Text, bindparam, func, literal, select

from memshelf.archival.storage.filters import Filter
from memshelf.archival.storage.headings import Heading
from memshelf.archival.storage.record import ROW_FIELDS, Key, StoredRecord
from memshelf.base.store.schema import HIDEABLE, inbox, records
from memshelf.base.store.statements import Reader, batches, pages

COLUMNS = [records.c[name] for name in ROW_FIELDS]
IN_INBOX = (inbox.c.owner == records.c.owner) & (inbox.c.id == records.c.id)

_POSITION, _MESSAGES, _HEADINGS, _TAGS = map(ROW_FIELDS.index, ("position", "messages", "headings", "tags"))
_NO_PLACE = StoredRecord("", "")[len(ROW_FIELDS) + 1 :]

_OF_OWNER = records.c.owner == bindparam("owner")
_ARCHIVED = records.c.position.is_not(None)
_ROWS: Select[Any] = select(*COLUMNS)
# One statement, so an archived record with no text here had reached LanceDB before the statement ran.
_WITH_INBOX: Select[Any] = select(*COLUMNS, inbox.c.text).select_from(records.outerjoin(inbox, IN_INBOX))
_BY_ID = _ROWS.where(_OF_OWNER, records.c.id.in_(bindparam("ids", expanding=True)))
_BY_ONE_ID = _ROWS.where(_OF_OWNER, records.c.id == bindparam("id"))
_AT_POSITIONS = _ROWS.where(_OF_OWNER, _ARCHIVED, records.c.position.in_(bindparam("positions", expanding=True)))
_SINCE = _OF_OWNER, records.c.revision > bindparam("revision")
_ALTERED = _ROWS.where(*_SINCE, records.c.revision > records.c.position)
_CHANGED = _WITH_INBOX.add_columns(inbox.c.vectors).where(*_SINCE).order_by(records.c.revision)
_IS_HIDDEN = records.c.forgotten | (records.c.expires <= bindparam("now"))
_HIDDEN = select(records.c.id, records.c.heads).where(_OF_OWNER, HIDEABLE, _IS_HIDDEN).limit(bindparam("most"))


class Summary(NamedTuple):
    passages: int  # visible ones
    forgotten: int  # with those that have expired or are superseded
    waiting: int  # in the inbox
    tags: dict[str, int]  # of visible passages, commonest first


class _SqlColumns:
    """What a `Filter` needs, as SQL."""

    at = records.c.at

    def is_visible(self, now: float) -> Any:
        column = records.c
        return ~column.forgotten & column.superseded.is_(None) & (column.expires.is_(None) | (column.expires > now))

    def is_named(self, column: str, name: str) -> Any:
        return records.c[column] == name

    def has_tag(self, tag: str) -> Any:
        # Not LIKE, which ignores case in SQLite. Only a tag's opening quote can follow a space.
        listed = literal(" ") + func.substr(records.c.tags, 2, type_=Text)
        return func.replace(listed, f" {json.dumps(tag)}", "") != listed


def from_row(row: Sequence[Any], text: str | None = None) -> StoredRecord:
    """`row` starts with `COLUMNS`."""
    values: list[Any] = [*row[: len(COLUMNS)], text or "", *_NO_PLACE]
    messages, headings = values[_MESSAGES], values[_HEADINGS]
    values[_POSITION] = values[_POSITION] or 0
    values[_MESSAGES] = tuple(json.loads(messages)) if messages else ()
    values[_HEADINGS] = tuple(Heading(**each) for each in json.loads(headings)) if headings else ()
    values[_TAGS] = _tags(values[_TAGS])
    return StoredRecord._make(values)


@lru_cache(maxsize=1_024)  # most records have one of a few lists
def _tags(listed: str) -> tuple[str, ...]:
    return tuple(json.loads(listed))


def read_records(connection: Connection, owners: Sequence[str], ids: Collection[str]) -> list[StoredRecord]:
    """The owners' records with these ids, in the order of the owners."""
    if len(ids) == 1:  # the common case, whose statement need not be rendered anew
        [id] = ids
        return [from_row(row) for owner in owners for row in connection.execute(_BY_ONE_ID, {"owner": owner, "id": id})]
    asked = ({"owner": owner, "ids": batch} for owner in owners for batch in batches(ids))
    return [from_row(row) for parameters in asked for row in connection.execute(_BY_ID, parameters)]


def read_passages(connection: Connection, owners: Sequence[str], ids: Collection[str]) -> list[StoredRecord]:
    """The archived ones among them, with their text if it is in the inbox."""
    listed = _WITH_INBOX.where(_OF_OWNER, _ARCHIVED, records.c.id.in_(ids))
    return [from_row(row, row.text) for owner in owners for row in connection.execute(listed, {"owner": owner})]


def passage_pages(reader: Reader, owner: str, wanted: Filter | None = None) -> Iterator[list[StoredRecord]]:
    """The owner's archived records in order of arrival, with their text if it is in the inbox."""
    query = _WITH_INBOX.where(records.c.owner == owner, _ARCHIVED)
    for rows in pages(reader, query.where(_passes(wanted)) if wanted else query, [records.c.position]):
        yield [from_row(row, row.text) for row in rows]


def unarchived(reader: Reader, owner: str) -> Iterator[StoredRecord]:
    """The owner's records that are in a block or its history, and nowhere else."""
    for rows in pages(reader, _ROWS.where(records.c.owner == owner, ~_ARCHIVED), [records.c.id]):
        yield from map(from_row, rows)


def all_keys(connection: Connection, owner: str) -> list[Key]:
    return [(owner, id) for id in connection.scalars(select(records.c.id).filter_by(owner=owner))]


def drained(reader: Reader) -> Iterator[StoredRecord]:
    """The keys of all the records whose text has left the inbox. Only the maintainer can be sure that none moves."""
    column = records.c
    keys = select(column.owner, column.id, column.position, column.at).select_from(records.outerjoin(inbox, IN_INBOX))
    for rows in pages(
        reader, keys.where(_ARCHIVED, inbox.c.id.is_(None)), [column.owner, column.position], size=20_000
    ):
        yield from (StoredRecord(row.owner, row.id, row.position, row.at) for row in rows)


def latest_passages(connection: Connection, owner: str, wanted: Filter, count: int) -> list[StoredRecord]:
    """The last to arrive, newest first, with their text if it is in the inbox."""
    query = _WITH_INBOX.where(records.c.owner == owner, _ARCHIVED, _passes(wanted))
    rows = connection.execute(query.order_by(records.c.position.desc()).limit(count))
    return [from_row(row, row.text) for row in rows]


def passages_of_conversation(connection: Connection, owner: str, conversation: str) -> list[StoredRecord]:
    """In order of arrival, with their text if it is in the inbox."""
    query = _WITH_INBOX.where(records.c.owner == owner, _ARCHIVED, records.c.conversation == conversation)
    return [from_row(row, row.text) for row in connection.execute(query.order_by(records.c.position))]


def at_positions(connection: Connection, owner: str, positions: Sequence[int]) -> list[StoredRecord]:
    """At most a page of positions. The records come in their order."""
    rows = connection.execute(_AT_POSITIONS, {"owner": owner, "positions": positions})
    return sorted(map(from_row, rows), key=lambda record: record.position)


def changed_since(connection: Connection, owner: str, revision: int) -> list[tuple[StoredRecord, bytes | None]]:
    """What was archived or changed after that archive revision, with its text and vectors if they are in the inbox."""
    rows = connection.execute(_CHANGED, {"owner": owner, "revision": revision}).all()
    return [(from_row(row, row[-2]), row[-1]) for row in rows]


def altered_since(connection: Connection, owner: str, revision: int) -> list[StoredRecord]:
    """The archived records that have changed after that archive revision, other than by arriving."""
    return [from_row(row) for row in connection.execute(_ALTERED, {"owner": owner, "revision": revision})]


def hidden_among(connection: Connection, owners: Sequence[str], ids: Collection[str], now: float) -> set[str]:
    """Those of the ids, and of the headings over their texts, that are forgotten or have expired."""
    hidden: set[str] = set()
    for owner in owners:
        # Most archives hide fewer texts than a request shows, and then to list those is the shorter way.
        listed = connection.execute(_HIDDEN, {"owner": owner, "now": now, "most": len(ids) + 1}).all()
        if len(listed) <= len(ids) and not any(each.heads for each in listed):
            hidden |= {each.id for each in listed}.intersection(ids)
            continue
        found = read_records(connection, [owner], ids)
        found += read_records(connection, [owner], {heading.id for each in found for heading in each.headings})
        hidden |= {each.id for each in found if each.state(now) in ("forgotten", "expired")}
    return hidden


def positions_passing(connection: Connection, owner: str, last: int, wanted: Filter, most: int) -> list[int]:
    query = select(records.c.position).where(records.c.owner == owner, records.c.position <= last, _passes(wanted))
    return list(connection.scalars(query.limit(most)))


def position_before_last(connection: Connection, owner: str, count: int) -> int:
    """The position of the newest passage that is not among the owner's last `count`; 0 if there is none."""
    positions = select(records.c.position).where(records.c.owner == owner, _ARCHIVED)
    return connection.scalar(positions.order_by(records.c.position.desc()).offset(count).limit(1)) or 0


def count_passages(
    connection: Connection, owners: Collection[str] | None, wanted: Filter | None = None, *, up_to: int | None = None
) -> int:
    """Of those owners or of all, and perhaps only up to a position."""
    query = select(func.count()).where(_ARCHIVED if up_to is None else records.c.position <= up_to)
    if owners is not None:
        query = query.where(records.c.owner.in_(owners))
    return connection.scalar(query.where(_passes(wanted)) if wanted else query) or 0


def summarize(connection: Connection, owners: Collection[str], now: float) -> Summary:
    tags: Counter[str] = Counter()
    visible = 0
    by_tags = select(records.c.tags, func.count()).where(records.c.owner.in_(owners), _ARCHIVED, _passes(Filter(now)))
    for listed, count in connection.execute(by_tags.group_by(records.c.tags)):
        visible += count
        tags.update(dict.fromkeys(json.loads(listed), count))
    waiting = connection.scalar(select(func.count()).where(inbox.c.owner.in_(owners))) or 0
    return Summary(visible, count_passages(connection, owners) - visible, waiting, dict(tags.most_common()))


def _passes(wanted: Filter) -> Any:
    return wanted.passed_by(_SqlColumns())
