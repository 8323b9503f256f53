"""What is stored about a conversation's requests, so that every process assembles the same one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from memshelf.base.store.schema import conversations, inserts, prunings
from memshelf.conversations.log import THIS, lock_scope
from memshelf.conversations.parts import Form, Json


class Options(NamedTuple):
    """What the host last asked for."""

    provider: Form = "openai"
    system: str = ""
    tools: dict[str, list[Json]] = {}  # noqa: RUF012  (the host's own, by provider; never changed in place)
    groups: str | list[str] | None = None
    strict: bool = False

    @property
    def wanted_groups(self) -> str | list[str]:
        return "default, conversation_search" if self.groups is None else self.groups


class Frame(NamedTuple):
    """The part of a request that holds still until the next pruning."""

    id: str
    basis: str  # a digest of the options and the definitions that it was built from
    blocks: str  # as rendered then
    hidden: list[str]  # the ids of entries that had no room
    recap: str  # what stands for the pruned messages
    groups: str | list[str]  # the memory tools on offer
    knowledge: int  # tokens for each turn
    longest: int  # tokens for one text in a message
    built_at: int = 0  # the log's length then
    squeeze: int | None = None  # in place of `longest` up to there, if the latest messages did not fit otherwise
    bare: bool = False  # whether they lost their attachments too


class Insert(NamedTuple):
    position: int
    inside: bool
    source: Literal["knowledge", "updates"]
    text: str
    passages: str = ""  # the ids of those that it holds, with spaces between them


class Pruning(NamedTuple):
    at: float
    first: int
    messages: int
    strategy: str
    reason: str


@dataclass(frozen=True)
class State:
    """The columns of `conversations`, and the inserts."""

    length: int = 0
    turn: int = 0
    awaiting: dict[str, str] = field(default_factory=dict)
    revision: int = 0
    asked: int = 0
    start: int = 1
    options: Options = field(default_factory=Options)
    binding: str | None = None
    frame: Frame | None = None
    seen: dict[str, str] = field(default_factory=dict)
    summary: str | None = None
    inserts: Sequence[Insert] = ()


def _of(table: Any) -> Any:
    return (table.c.scope == bindparam("in_scope")) & (table.c.conversation == bindparam("named"))


_STATE = select(conversations).where(THIS)
_PROGRESS = select(conversations.c.revision, conversations.c.length).where(THIS)
_INSERTS = select(*(inserts.c[name] for name in Insert._fields)).where(_of(inserts)).order_by(inserts.c.number)
_PRUNINGS = select(*(prunings.c[name] for name in Pruning._fields)).where(_of(prunings))
_SAVE, _CLEAR = update(conversations).where(THIS), delete(inserts).where(_of(inserts))
_ADD_INSERTS, _ADD_PRUNING = insert(inserts), insert(prunings)


def read_state(connection: Connection, scope: str, id: str) -> State:
    """`connection` is a snapshot."""
    key = {"in_scope": scope, "named": id}
    if (row := connection.execute(_STATE, key).first()) is None:
        return State()
    return State(
        row.length,
        row.turn,
        json.loads(row.awaiting),
        row.revision,
        row.asked,
        row.start,
        Options(**json.loads(row.options)),
        row.binding,
        Frame(**json.loads(row.frame)) if row.frame else None,
        json.loads(row.seen or "{}"),
        row.summary,
        [Insert._make(each) for each in connection.execute(_INSERTS, key)],
    )


def save_state(connection: Connection, scope: str, id: str, old: State, new: State, pruning: Pruning | None) -> bool:
    """False, with nothing saved, if another request or a purge came first."""
    lock_scope(connection, scope)
    key, owner = {"in_scope": scope, "named": id}, {"scope": scope, "conversation": id}
    stored = connection.execute(_PROGRESS, key).first()
    if stored is None or stored.revision != old.revision or stored.length < old.length:
        return False
    binding = new.binding if stored.length == new.asked else None
    row: Json = {"revision": old.revision + 1, "asked": new.asked, "start": new.start, "binding": binding}
    if new.options != old.options:
        row["options"] = json.dumps(new.options._asdict(), ensure_ascii=False)
    if new.seen != old.seen:
        row["seen"] = json.dumps(new.seen, ensure_ascii=False)
    known = len(old.inserts)
    if new.frame and new.frame != old.frame:
        row |= {"frame": json.dumps(new.frame._asdict(), ensure_ascii=False), "summary": new.summary}
        connection.execute(_CLEAR, key)
        known = 0
    connection.execute(_SAVE, key | row)
    if added := [{**owner, "number": n, **each._asdict()} for n, each in enumerate(new.inserts[known:], known)]:
        connection.execute(_ADD_INSERTS, added)
    if pruning:
        connection.execute(_ADD_PRUNING, {**owner, "revision": row["revision"], **pruning._asdict()})
    return True


def read_prunings(connection: Connection, scope: str, id: str, most: int) -> list[Pruning]:
    latest = _PRUNINGS.order_by(prunings.c.revision.desc()).limit(most)
    return [Pruning._make(row) for row in connection.execute(latest, {"in_scope": scope, "named": id})]
