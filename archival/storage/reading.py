"""Reading whole passages: facts from SQL, and text from the inbox or else from LanceDB."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, select, tuple_

from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.record import FACT_COLUMNS, Facts, Passage
from memshelf.base.store.database import Store
from memshelf.base.store.schema import inbox, links, passages

PAGE = 2_000

IN_INBOX = (inbox.c.scope == passages.c.scope) & (inbox.c.id == passages.c.id)
# One statement, so a passage with no text here had reached LanceDB before the statement ran.
WITH_TEXT: Select[Any] = select(*FACT_COLUMNS, inbox.c.text).select_from(passages.outerjoin(inbox, IN_INBOX))

_LINKS = (
    select(links.c.id, links.c.other_id)
    .where(links.c.scope.in_(bindparam("scopes", expanding=True)), links.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(links.c.other_id)
)


def stream_passages(
    store: Store, location: str | None, connection: Connection, scopes: Sequence[str]
) -> Iterator[tuple[str, Passage]]:
    """Every passage of the scopes, hidden ones too, each with its scope. `connection` is an open `store.snapshot()`."""
    lance = LanceArchive(store, location)
    for scope in scopes:
        after = 0
        while page := read_page(connection, lance, scope, after, scopes):
            yield from ((scope, passage) for _, passage in page)
            after = page[-1][0].position


def drained(store: Store) -> Iterator[Facts]:
    """The keys of all the passages that have left the inbox. Only the maintainer can be sure that none moves."""
    key = passages.c.scope, passages.c.position
    listed = select(passages.c.scope, passages.c.id, passages.c.position, passages.c.at).order_by(*key).limit(10 * PAGE)
    listed, after = listed.select_from(passages.outerjoin(inbox, IN_INBOX)).where(inbox.c.id.is_(None)), ("", 0)
    while True:
        with store.read() as connection:
            page = [Facts(*row) for row in connection.execute(listed.where(tuple_(*key) > after))]
        if not page:
            return
        yield from page
        after = page[-1].scope, page[-1].position


def read_page(
    connection: Connection,
    lance: LanceArchive,
    scope: str,
    after: int,
    scopes: Sequence[str],
    *conditions: ColumnElement[bool],
) -> list[tuple[Facts, Passage]]:
    """The next passages of a scope, in order of arrival, with the links that `scopes` hold."""
    page = WITH_TEXT.where(passages.c.scope == scope, passages.c.position > after, *conditions)
    return read_passages(connection, lance, page.order_by(passages.c.position).limit(PAGE), scopes)


def read_passages(
    connection: Connection, lance: LanceArchive, statement: Select[Any], scopes: Sequence[str]
) -> list[tuple[Facts, Passage]]:
    """The passages that a narrowed `WITH_TEXT` selects."""
    rows = [(Facts._make(row[:-1]), row[-1]) for row in connection.execute(statement)]
    moved = iter(lance.contents([facts for facts, text in rows if text is None], vectors=False))
    linked = read_links(connection, scopes, [facts.id for facts, _ in rows])
    return [
        (facts, facts.passage(next(moved).text if text is None else text, linked[facts.id])) for facts, text in rows
    ]


def read_links(connection: Connection, scopes: Sequence[str], ids: Sequence[str]) -> defaultdict[str, list[str]]:
    linked = defaultdict(list)
    for passage_id, other_id in connection.execute(_LINKS, {"scopes": scopes, "ids": ids}):
        linked[passage_id].append(other_id)
    return linked
