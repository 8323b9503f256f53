"""For a purge: erases the copies that conversations hold of stored text."""

import json
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, delete, select, update

from memshelf.base.store.schema import conversations, inserts, messages
from memshelf.conversations.forms import translated
from memshelf.conversations.parts import Json, Part, read_message
from memshelf.conversations.sizes import rewritten

ERASED = "[erased]"


def erase_copies(connection: Connection, scopes: Sequence[str], passage_ids: Collection[str] = ()) -> None:
    """Erase all that the scopes' conversations copied from blocks and passages, and the messages of those passages.

    A copy may be cut, escaped or reworded, so none is searched for: all go. The caller has locked the scopes.
    """
    cleared = dict.fromkeys(("frame", "seen", "summary", "binding"))
    theirs = conversations.c.scope.in_(scopes)
    connection.execute(update(conversations).where(theirs).values(revision=conversations.c.revision + 1, **cleared))
    connection.execute(delete(inserts).where(inserts.c.scope.in_(scopes)))

    purged, column = set(passage_ids), messages.c
    facts = select(column.scope, column.conversation, column.position, column.passage, column.memory_calls)
    for scope, id, position, passage, calls in connection.execute(facts.where(column.scope.in_(scopes))).all():
        if passage in purged or calls:
            this = column.scope == scope, column.conversation == id, column.position == position
            body = json.loads(connection.execute(select(column.body).where(*this)).scalar_one())
            changes: Json = {"memory_calls": None} | ({"passage": None} if passage in purged else {})
            body = _emptied(body) if passage in purged else _without(body, json.loads(calls))
            connection.execute(update(messages).where(*this), changes | {"body": json.dumps(body, ensure_ascii=False)})


def _without(body: Json, calls: list[str]) -> Json:
    erased: Json = rewritten(body, lambda text, call: ERASED if call in calls else text)
    return erased


def _emptied(body: Json) -> Json:
    """Only the calls' ids and names stay, so that each still has its result."""
    message = read_message(body)
    kept = [part._replace(text="{}" if part.kind == "call" else ERASED, raw=None) for part in message.parts if part.id]
    return translated(message._replace(parts=kept or [Part("text", ERASED)]), message.form)[0]
