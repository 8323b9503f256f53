"""The log's messages as a request shows them: in its form, escaped, cut to size and counted."""

import json
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from memshelf.base.errors import NotFoundError
from memshelf.blocks.engine.core import Core
from memshelf.blocks.model.block import escape
from memshelf.conversations.forms import in_form, translated, with_text
from memshelf.conversations.log import Row, pages_backwards, read_rows
from memshelf.conversations.parts import Form, Json, read_message
from memshelf.conversations.sizes import cut, is_over, rewritten, weigh, without_attachments
from memshelf.conversations.state import Frame, Insert

_EXCERPT_SHARE = 4  # an archived result is cut to this part of the longest text, since the rest is a call away
_CACHED_FRAMES = 64


class Shown(NamedTuple):
    position: int
    turn: int
    role: str
    passage: str | None  # if it is shown whole
    tokens: int
    json: str  # a list of messages; as text, so that the caller cannot change what is cached


_cache: OrderedDict[tuple[object, ...], list[Shown]] = OrderedDict()
_caching = threading.Lock()


@dataclass(frozen=True)
class History:
    core: Core
    id: str
    form: Form
    epoch: str = ""  # of the scope; a store that was copied or restored holds the same frames

    def rows(self, first: int, last: int) -> list[Row]:
        with self.core.store.read() as connection:
            rows = read_rows(connection, self.core.view.own, self.id, first, last)
        if not rows:
            raise NotFoundError(f"The conversation {self.id!r} has just been purged. Add a message to start it again.")
        return rows

    def backwards(self, first: int, last: int) -> Iterator[Row]:
        for page in pages_backwards(first, last):
            yield from reversed(self.rows(*page))

    def latest(self, frame: Frame, start: int, last: int, tokens: int) -> list[Shown]:
        """The messages from `start` on, less the oldest if they pass `tokens`. Only new ones are read and counted."""
        with _caching:
            known = [each for each in _cache.get(self._key(frame), ()) if each.position <= last]
        new: list[Shown] = []
        for row in self.backwards(known[-1].position + 1 if known else start, last):
            if tokens < 0:
                return new[::-1]
            new.append(self.show(row, frame))
            tokens -= new[-1].tokens
        return known + new[::-1]

    def keep(self, frame: Frame, shown: list[Shown]) -> None:
        """Remember a saved frame's messages for the next turn."""
        with _caching:
            _cache[self._key(frame)] = shown
            _cache.move_to_end(self._key(frame))
            if len(_cache) > _CACHED_FRAMES:
                _cache.popitem(last=False)

    def with_opening(self, frame: Frame, shown: list[Shown]) -> list[Shown]:
        """The messages, behind the system messages that began the log and the user's message that opened their turn."""
        if not shown:
            return shown
        first = shown[0]
        earlier = (self.rows(position, position)[0] for position in range(1, first.position))
        rows = list(takewhile(lambda row: row.role == "system", earlier))
        if first.turn not in (0, first.position):
            rows += self.rows(first.turn, first.turn)
        return [self.show(row, frame) for row in rows] + shown

    def show(self, row: Row, frame: Frame) -> Shown:
        count, is_old = self.core.meter.count, row.position <= frame.built_at
        longest = frame.squeeze if is_old and frame.squeeze else frame.longest
        excerpt = min(longest, frame.longest // _EXCERPT_SHARE) if row.role == "tool" and row.passage else longest
        passage = row.passage

        def fitted(text: str, _: str) -> str:
            nonlocal passage
            text = text if row.role == "assistant" else escape(text)
            if not is_over(text, longest, count):
                return text
            passage = None
            return cut(text, excerpt, count, row.passage)

        body = rewritten(json.loads(row.body), fitted)
        if is_old and frame.bare:
            messages = translated(without_attachments(read_message(body)), self.form)
        else:
            messages = in_form(body, self.form, thinking=row.binding == frame.id)
        return Shown(row.position, row.turn, row.role, passage, weigh(messages, count), json.dumps(messages))

    def messages(self, shown: Sequence[Shown], inserts: Sequence[Insert]) -> list[Json]:
        beside: dict[int, list[Insert]] = {}
        for insert in inserts:
            beside.setdefault(insert.position, []).append(insert)
        result: list[Json] = []
        for each, messages in zip(shown, json.loads(f"[{','.join(each.json for each in shown)}]"), strict=True):
            result += messages
            for insert in beside.get(each.position, ()):
                if insert.inside:
                    result[-1] = with_text(result[-1], insert.text, self.form, each.role)
                else:
                    result.append({"role": "user", "content": insert.text})
        return result

    def _key(self, frame: Frame) -> tuple[object, ...]:
        return self.core.store.name, self.epoch, self.id, frame.id, self.form, self.core.meter.count
