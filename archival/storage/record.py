"""The one record of a text, as it is stored."""

import hashlib
import json
import os
from math import inf
from typing import Any, Literal, NamedTuple

from memshelf.archival.storage.headings import Heading, with_headings
from memshelf.base.clock import DAY, latest_expiry
from memshelf.base.quantities import PRIORITIES
from memshelf.base.text import check_metadata, check_tags

State = Literal["current", "superseded", "forgotten", "expired"]
Key = tuple[str, str]  # an owner and an id

ARRIVING = -1  # the position of a record that this process has sent to the archive, and not read back

_HALF_LIFE_OF_USES = 7 * DAY


class StoredRecord(NamedTuple):
    """An id names one text for good, so an edit makes a new record that supersedes the old one."""

    owner: str
    id: str
    position: int = 0  # in the owner's archive; 0 if it is not there
    at: float = 0.0  # when it was written, or the date that it gives

    # Its source.
    author: str | None = None
    role: str | None = None  # set for a conversation's message, and by nothing else
    block: str | None = None  # the block that it was written in, or was archived from
    conversation: str | None = None
    file: str | None = None
    messages: tuple[int, ...] = ()  # the positions, in that conversation, of those that it was written from
    headings: tuple[Heading, ...] = ()  # in the archive, its text starts with a line for each
    heads: bool = False  # whether it is among some other record's headings

    # Its attributes.
    tags: tuple[str, ...] = ()
    metadata: str = "{}"  # as JSON
    importance: float | None = None  # None if nobody gave one

    # Its state.
    expires: float | None = None
    forgotten: bool = False
    superseded: float | None = None
    superseded_by: str | None = None

    uses: float = 0.0  # as they stood when it was last recalled
    recalled: float = 0.0

    # All of the above is its row in `records`. The rest comes from the place where it was read.
    text: str = ""
    pinned: bool = False
    seeded: bool = False  # the block has it from the definitions
    pointer: bool = False  # the block had no room for it, so `text` only says where it is
    used_at: float = 0.0  # when it was last written to the block, or recalled there

    @property
    def key(self) -> Key:
        return self.owner, self.id

    @property
    def archived(self) -> bool:
        return self.position != 0

    @property
    def weight(self) -> float:
        return PRIORITIES["medium"] if self.importance is None else self.importance

    @property
    def withdrawn(self) -> bool:
        """Whether a write has hidden it, as against time."""
        return self.forgotten or self.superseded is not None

    @property
    def hidden_from(self) -> float:
        """The time from which it is in no prompt, search or listing."""
        if self.withdrawn:
            return -inf
        return inf if self.expires is None else self.expires

    @property
    def lasts(self) -> bool:
        """Whether it is current and has no time to live."""
        return self.hidden_from == inf

    @property
    def shown_headings(self) -> list[Heading]:
        return [heading for heading in self.headings if heading.is_shown_until(self.expires)]

    @property
    def shown_text(self) -> str:
        """The text, under its headings as they are now."""
        return with_headings(self.text, self.headings, self.shown_headings) if self.headings else self.text

    def as_heading(self, line: int) -> Heading:
        return Heading(self.id, self.text.strip(), line, self.withdrawn, self.expires)

    def state(self, now: float) -> State:
        if self.forgotten:
            return "forgotten"
        if self.superseded is not None:
            return "superseded"
        return "expired" if self.hidden_from <= now else "current"

    def uses_at(self, now: float) -> float:
        """Each recall adds one, and the total fades."""
        return self.uses * float(0.5 ** (max(now - self.recalled, 0.0) / _HALF_LIFE_OF_USES))

    def with_row_of(self, other: "StoredRecord") -> "StoredRecord":
        """This record in its place, with the row of a later reading of it."""
        joined = StoredRecord._make(other[: len(ROW_FIELDS)] + self[len(ROW_FIELDS) :])
        return joined._replace(text=joined.shown_text) if joined.headings else joined

    def restored(self, now: float) -> dict[str, Any]:
        """The changes that make it current again."""
        expires = self.expires if self.expires is not None and self.expires > now else None
        return {"forgotten": False, "superseded": None, "superseded_by": None, "expires": expires}

    def when_repeated(self, repeat: "StoredRecord") -> dict[str, Any]:
        """The changes when the same text is stored again. That adds to what is known, and never shortens its life."""
        return self.restored(inf) | {
            "tags": check_tags([*self.tags, *repeat.tags]),
            "metadata": json.dumps(check_metadata(json.loads(self.metadata) | json.loads(repeat.metadata))),
            "importance": repeat.importance or self.importance,
            "expires": repeat.expires if self.withdrawn else latest_expiry(self.expires, repeat.expires),
        }


ROW_FIELDS = StoredRecord._fields[: StoredRecord._fields.index("text")]


class Content(NamedTuple):
    """What the archive keeps of a record. It never changes, and moves from the inbox to LanceDB."""

    text: str
    words: str  # its terms, with spaces between them
    vectors: bytes | memoryview  # float32, one vector for each chunk; empty with no embedder


def random_id() -> str:
    return os.urandom(8).hex()


def content_id(text: str, at: float | None, author: str | None, conversation: str | None) -> str:
    """The id of a text that is stored straight in the archive, so that a repeat or a retry adds nothing."""
    identity = json.dumps([text, at, author, None, conversation])  # stored ids were made from these five items
    return hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()
