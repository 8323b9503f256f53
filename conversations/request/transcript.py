"""The log's messages as a request shows them: in its provider's form, escaped, cut to size and counted."""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile

from memshelf.base.errors import NotFoundError
from memshelf.blocks.engine.core import Core
from memshelf.blocks.model.block import escape
from memshelf.conversations.log import messages
from memshelf.conversations.log.message import Json
from memshelf.conversations.log.messages import StoredMessage
from memshelf.conversations.log.state import Frame, Note
from memshelf.conversations.providers.provider import Provider
from memshelf.conversations.providers.reading import read_message
from memshelf.conversations.providers.rewriting import as_arguments, rewritten
from memshelf.conversations.request.cache import FrameMessages, SizedMessage, cache_of
from memshelf.conversations.request.knowledge import Retriever
from memshelf.conversations.request.sizes import cut, is_over, weigh, without_attachments
from memshelf.conversations.request.withholding import Withholder, ids_named

_EXCERPT_PART = 4  # an archived result that is too long is cut to this part of the limit: the rest is a call away


class Transcript:
    """It serves one request."""

    def __init__(self, core: Core, id: str, provider: Provider, epoch: str, retriever: Retriever | None) -> None:
        self.id, self.provider = id, provider
        self._core, self._epoch, self._retriever = core, epoch, retriever
        self._withholders: dict[tuple[str, ...], Withholder] = {}

    def row(self, position: int) -> StoredMessage:
        with self._core.store.read() as connection:
            row = messages.read_one(connection, self._core.view.own, self.id, position)
        if row is None:
            raise self._purged()
        return row

    def backwards(self, first: int, last: int) -> Iterator[StoredMessage]:
        if first > last:
            return
        row = None
        for row in messages.read_range(
            self._core.store.read, self._core.view.own, self.id, first, last, backwards=True
        ):
            yield row
        if row is None or row.position != first:
            raise self._purged()

    def latest(self, frame: Frame, start: int, last: int, tokens: int) -> list[SizedMessage]:
        """The messages from `start` to `last`, or only the latest of them once those pass `tokens`.

        Those that the frame's last request showed are not read and counted again.
        """
        known = [each for each in self._cached(frame).messages if each.position <= last]
        new: list[SizedMessage] = []
        for row in self.backwards(known[-1].position + 1 if known else start, last):
            if tokens < 0:
                return new[::-1]
            new.append(self.sized(row, frame))
            tokens -= new[-1].tokens
        return known + new[::-1]

    def remember(self, frame: Frame, shown: Sequence[SizedMessage]) -> None:
        """Cache the messages for the next request. The frame must be saved, so that its id names it for good."""
        self._cached(frame).messages = shown

    def with_opening(self, frame: Frame, shown: list[SizedMessage]) -> list[SizedMessage]:
        """The messages, behind the system messages that began the log and the user's message that opened their turn."""
        if not shown:
            return shown
        first = shown[0]
        rows = list(takewhile(lambda row: row.role == "system", map(self.row, range(1, first.position))))
        if first.turn not in (0, first.position):
            rows.append(self.row(first.turn))
        return [self.sized(row, frame) for row in rows] + shown

    def withholder(self, frame: Frame) -> Withholder:
        if (ids := tuple(frame.withheld)) not in self._withholders:
            self._withholders[ids] = Withholder(ids, self._retriever)
        return self._withholders[ids]

    def body(self, row: StoredMessage, frame: Frame) -> Json:
        """The message without hidden text. One that is newer than the frame came after that was hidden, and stays."""
        body: Json = self.withholder(frame).body(row) if row.position <= frame.built_at else json.loads(row.body)
        return body

    def sized(self, row: StoredMessage, frame: Frame) -> SizedMessage:
        count, predates_frame = self._core.meter.count, row.position <= frame.built_at
        longest = frame.squeezed_to if predates_frame and frame.squeezed_to else frame.longest_text
        is_archived_result = row.role == "tool" and row.passage
        cut_to = min(longest, frame.longest_text // _EXCERPT_PART) if is_archived_result else longest
        was_cut = False

        def fitted(text: str, _: str) -> str:
            nonlocal was_cut
            if row.role != "assistant":  # only the model's own words may hold our tags
                text = escape(text)
            if not is_over(text, longest, count):
                return text
            was_cut = True
            return cut(text, cut_to, count, row.passage)

        def fitted_arguments(text: str, call: str) -> Json | None:
            return None if (new := fitted(text, call)) == text else as_arguments(new)

        body = rewritten(self.body(row, frame), fitted, fitted_arguments)
        message = read_message(body)
        if predates_frame and frame.without_attachments:
            bodies = self.provider.translate(without_attachments(message))
        else:
            bodies = self.provider.write(body, message, with_thinking=row.binding == frame.id)
        whole_passage, tokens = None if was_cut else row.passage, weigh(bodies, count)
        return SizedMessage(row.position, row.turn, row.role, whole_passage, _text_ids(row), tokens, json.dumps(bodies))

    def takes_text(self, last: SizedMessage) -> bool:
        """Whether a note can go inside it. Some results, such as a screenshot, have no place for text."""
        bodies = json.loads(last.json)
        return last.role in ("user", "tool") and bool(bodies) and self.provider.takes_text(bodies[-1])

    def bodies(self, shown: Sequence[SizedMessage], notes: Sequence[Note]) -> list[Json]:
        """The messages for the request, with the notes in their places."""
        notes_at: dict[int, list[Note]] = {}
        for note in notes:
            notes_at.setdefault(note.position, []).append(note)
        parsed = json.loads(f"[{','.join(each.json for each in shown)}]")  # much faster than one at a time
        result: list[Json] = []
        for each, bodies in zip(shown, parsed, strict=True):
            result += bodies
            for note in notes_at.get(each.position, ()):
                if note.inside:
                    result[-1] = self.provider.with_text(result[-1], note.text, each.role)
                else:
                    result.append({"role": "user", "content": note.text})
        return result

    def _cached(self, frame: Frame) -> FrameMessages:
        # A restored store has the same frames with other messages after them, but another epoch.
        key = self._epoch, self.id, frame.id, self.provider.name, self._core.meter.count
        return cache_of(self._core.store).of_frame(key)

    def _purged(self) -> NotFoundError:
        return NotFoundError(f"The conversation {self.id!r} has just been purged. Add a message to start it again.")


def _text_ids(row: StoredMessage) -> tuple[str, ...]:
    named = ids_named(read_message(json.loads(row.body)), row.memory_call_ids) if row.memory_calls else []
    return (row.passage, *named) if row.passage else tuple(named)
