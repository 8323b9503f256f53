"""The one way into the archive: new passages join the SQL inbox in the caller's transaction."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import inf
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from memshelf.base.clock import latest_expiry
from memshelf.base.quantities import PRIORITIES
from memshelf.base.store.owners import create_scope
from memshelf.base.store.schema import inbox, passages, scopes

_IDS_PER_QUERY = 500

_ADVANCE = (
    update(scopes)
    .where(scopes.c.name == bindparam("scope"))
    .values(passage_revision=scopes.c.passage_revision + bindparam("steps"))
    .returning(scopes.c.passage_revision)
)
_KNOWN = select(passages.c.id, passages.c.tags, passages.c.metadata, passages.c.expires, passages.c.forgotten).where(
    passages.c.scope == bindparam("scope"), passages.c.id.in_(bindparam("ids", expanding=True))
)
_CHANGE = update(passages).where(passages.c.scope == bindparam("in_scope"), passages.c.id == bindparam("with_id"))
_ADD_FACTS, _ADD_TEXT = insert(passages), insert(inbox)


@dataclass(frozen=True)
class NewPassage:
    """Checked text on its way to the archive. With no `at`, it is dated on arrival."""

    text: str
    at: float | None = None
    author: str | None = None
    tags: tuple[str, ...] = ()
    block: str | None = None
    conversation: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    importance: float = PRIORITIES["medium"]
    expires: float | None = None
    fixed_id: str | None = None  # an entry keeps its id when it leaves a block

    @cached_property
    def id(self) -> str:
        """Made from the content, so a repeat has the first one's id and a retry adds nothing."""
        identity = json.dumps([self.text, self.at, self.author, self.block, self.conversation])
        return self.fixed_id or hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()


def add_passages(connection: Connection, scope: str, new: Sequence[NewPassage], now: float) -> None:
    """Store the passages. A repeat adds its tags and metadata to the first one, and never shortens its life."""
    revision = _advance(connection, scope, len(new))
    known: dict[str, tuple[list[str], dict[str, Any], float | None]] = {}
    ids = (passage.id for passage in new)
    while batch := list(islice(ids, _IDS_PER_QUERY)):
        for row in connection.execute(_KNOWN, {"scope": scope, "ids": batch}):
            known[row.id] = json.loads(row.tags), json.loads(row.metadata), -inf if row.forgotten else row.expires

    facts, texts, repeats = [], [], []
    for position, passage in enumerate(new, revision):
        is_repeat = passage.id in known
        tags, metadata, expires = known.get(passage.id, ([], {}, -inf))
        tags, metadata, expires = known[passage.id] = (
            list(dict.fromkeys([*tags, *passage.tags])),
            metadata | dict(passage.metadata),
            latest_expiry(expires, passage.expires),
        )
        mutable = {
            "revision": position,
            "tags": json.dumps(tags),
            "metadata": json.dumps(metadata),
            "expires": expires,
            "forgotten": False,
        }
        if is_repeat:
            repeats.append({"in_scope": scope, "with_id": passage.id, **mutable})
            continue
        key = {"scope": scope, "id": passage.id}
        origin = {"author": passage.author, "block": passage.block, "conversation": passage.conversation}
        at = now if passage.at is None else passage.at
        facts.append({**key, **origin, **mutable, "position": position, "at": at, "importance": passage.importance})
        texts.append({**key, "queued_at": now, "text": passage.text})
    for statement, rows in (_ADD_FACTS, facts), (_ADD_TEXT, texts), (_CHANGE, repeats):
        if rows:
            connection.execute(statement, rows)


def change_passage(connection: Connection, scope: str, passage_id: str, **facts: object) -> bool:
    """Set columns of the `passages` table so that every process notices. False if there is no such passage."""
    row = {"in_scope": scope, "with_id": passage_id, "revision": _advance(connection, scope, 1), **facts}
    return connection.execute(_CHANGE, row).rowcount > 0


def _advance(connection: Connection, scope: str, steps: int) -> int:
    """Lock the scope, take that many passage revisions, and return the first."""
    last: int | None = connection.scalar(_ADVANCE, {"scope": scope, "steps": steps})
    if last is None:  # the agent was purged while this process had it open, and starts afresh
        create_scope(connection, scope, scope.partition(":")[2])
        return _advance(connection, scope, steps)
    return last - steps + 1
