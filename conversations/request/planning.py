"""Plans one request. It adds to the last one while that fits, and else prunes and builds a new frame.

Planning holds no lock and saves nothing, so it is free to search and to ask an LLM.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from memshelf.base.errors import DoesNotFitError
from memshelf.blocks.api.search import hidden_ids
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.conversations.log.message import Json
from memshelf.conversations.log.messages import StoredMessage
from memshelf.conversations.log.state import Frame, Note, Options, Pruning, Seen, State
from memshelf.conversations.providers.reading import provider_named, read_message
from memshelf.conversations.request import pruning
from memshelf.conversations.request.cache import SizedMessage
from memshelf.conversations.request.knowledge import Retriever
from memshelf.conversations.request.preamble import MemoryTools, Preamble
from memshelf.conversations.request.summary import recap, shortened, summarize
from memshelf.conversations.request.transcript import Transcript
from memshelf.conversations.request.updates import describe_changes, renderings
from memshelf.conversations.request.withholding import entry_ids

_NOTE_FRAMING = 15  # tokens
_SHORTEST_TEXT = 40  # tokens: a passage's id and a few words
_SUMMARY_PART, _LONGEST_SUMMARY = 8, 1_000  # a summary gets this part of the room, and at most this many tokens

# Why a frame is rebuilt, as the inspector shows it.
_FULL = "the window was full"
_CHANGED = "the system prompt, the tools or the definitions changed"
_PURGED = "a purge erased text"
_HIDDEN = "text was forgotten, expired or restored"
_ROUTINE = ""  # it is recorded only if messages leave


@dataclass(frozen=True)
class Plan:
    state: State  # to be saved
    frame: Frame
    shown: list[SizedMessage]
    pruning: Pruning | None = None


class Planner:
    """With no retriever, it reads nothing from the archive and uses no model: neither the embedder nor the LLM."""

    def __init__(
        self,
        core: Core,
        id: str,
        state: State,
        snapshot: Snapshot,
        options: Options,
        memory_tools: MemoryTools,
        retriever: Retriever | None,
    ) -> None:
        self.core, self.snapshot = core, snapshot
        epoch = snapshot.versions[snapshot.view.own].epoch
        self.transcript = Transcript(core, id, provider_named(options.provider), epoch, retriever)
        self._preamble = Preamble(core, snapshot, options, memory_tools)
        self._state, self._retriever = state, retriever
        self._settings = snapshot.view.definitions.conversation
        self._entry_ids = entry_ids(snapshot)

    def plan(self) -> Plan:
        state, frame, settings = self._state, self._state.frame, self._settings
        if frame is None:
            return self._rebuilt(_PURGED if state.asked else _ROUTINE)
        if frame.digest != self._preamble.digest:
            return self._rebuilt(_CHANGED)
        room = self._preamble.room(frame)
        shown = self.transcript.latest(frame, state.start, state.length, room)
        if self._tokens(shown, state.notes) > room:
            return self._rebuilt(_FULL)
        shown = self.transcript.with_opening(frame, shown)
        if settings.pruning == "sliding_window" and pruning.first_of_turns(shown, settings.turns):
            return self._rebuilt(_ROUTINE)
        is_new_turn = state.turn > state.asked
        if is_new_turn and settings.knowledge_position == "before_history" and frame.knowledge_tokens:
            return self._rebuilt(_ROUTINE)

        seen, notes = self._seen(), list(state.notes)
        if is_new_turn:
            notes += self._knowledge(frame, shown, notes, frame.knowledge_tokens)
        if changes := describe_changes(state.seen.blocks, seen.blocks):
            # A message that was already sent must not change.
            inside = state.length > state.asked and self.transcript.takes_text(shown[-1])
            notes.append(Note(state.length, inside, "updates", changes))
        if self._tokens(shown, notes) > room:
            return self._rebuilt(_FULL)
        if self._hidden(shown, frame.withheld) != set(frame.withheld):
            return self._rebuilt(_HIDDEN)
        return Plan(self._asked(replace(state, seen=seen, notes=notes), frame), frame, shown)

    def request(self, plan: Plan) -> Json:
        bodies = self.transcript.bodies(plan.shown, plan.state.notes)
        request = self.transcript.provider.request(self._preamble.system(plan.frame), bodies)
        tools = json.loads(self._preamble.tools(plan.frame))
        return request | {"tools": tools} if tools else request

    def tokens(self, plan: Plan) -> dict[str, int]:
        """By source. The current message comes with whatever has answered it so far."""
        shown, notes, turn = plan.shown, plan.state.notes, plan.state.turn
        return self._preamble.tokens(plan.frame) | {
            "history": self._tokens([each for each in shown if each.turn != turn]),
            "updates": self._tokens([], [each for each in notes if each.source == "updates"]),
            "knowledge": self._tokens([], [each for each in notes if each.source == "knowledge"]),
            "current": self._tokens([each for each in shown if each.turn == turn]),
        }

    def _rebuilt(self, reason: str) -> Plan:
        try:
            return self._built_on(self._preamble.new_frame(), reason)
        except DoesNotFitError:  # the last reply made so many calls that the blocks and tools must give way as well
            window = self.snapshot.view.definitions.context_window
            for room in window // 8, window // 4, window // 3, window // 2, window * 3 // 4:
                with suppress(DoesNotFitError):
                    return self._built_on(self._preamble.new_frame(room), reason)
            raise

    def _built_on(self, frame: Frame, reason: str) -> Plan:
        state, transcript = self._state, self.transcript
        frame = frame._replace(built_at=state.length)
        whole_room = self._preamble.room(frame)
        summarizes = self._settings.pruning == "summarize"
        summary_tokens = min(whole_room // _SUMMARY_PART, _LONGEST_SUMMARY) if summarizes else 0
        longest_recap = recap(transcript.id, state.length + 1, "." if summary_tokens else None)
        room = whole_room - self.core.meter.count(longest_recap) - summary_tokens

        frame, start, shown, cause = self._chosen_without_hidden(frame, room, was_full=reason == _FULL)
        strategy: str = "fifo" if summarizes else self._settings.pruning
        summary = None
        if state.summary and summary_tokens:
            summary = shortened(self.core, transcript.withholder(frame).text(state.summary), summary_tokens)
        has_more_to_summarize = start > state.start and summary_tokens and self._retriever
        if has_more_to_summarize and (written := self._summary(frame, summary, start, whole_room, summary_tokens)):
            summary, strategy = written, "summarize"
        frame = frame._replace(recap=recap(transcript.id, start, summary))

        spare = self._preamble.room(frame) - self._tokens(shown) - _NOTE_FRAMING
        notes = self._knowledge(frame, shown, [], min(frame.knowledge_tokens, spare))
        new = replace(state, seen=self._seen().since(start), notes=notes, start=start, summary=summary)
        record = Pruning(self.core.now(), state.start, start - state.start, strategy, cause or reason)
        return Plan(self._asked(new, frame), frame, shown, record if record.reason else None)

    def _chosen_without_hidden(
        self, frame: Frame, room: int, *, was_full: bool
    ) -> tuple[Frame, int, list[SizedMessage], str]:
        """The frame, the position before which messages are pruned, all those that are shown, and why any others go.

        Withholding text changes the messages' sizes, and so which of them stay. They are then chosen again.
        """
        while True:
            fitted, staying, cause = self._chosen(frame, room, was_full=was_full)
            shown = self.transcript.with_opening(fitted, staying)
            if (hidden := self._hidden(shown)).issubset(frame.withheld):
                return fitted, staying[0].position, shown, cause
            frame = frame._replace(withheld=sorted(hidden.union(frame.withheld)))

    def _chosen(self, frame: Frame, room: int, *, was_full: bool) -> tuple[Frame, list[SizedMessage], str]:
        """The frame under which the messages fit, those that stay, and why any others go."""
        state, transcript, settings = self._state, self.transcript, self._settings
        shown = transcript.latest(frame, state.start, state.length, room)
        cause, for_messages = "", room - frame.knowledge_tokens
        if settings.pruning == "sliding_window" and (first := pruning.first_of_turns(shown, settings.turns)):
            shown, cause = shown[first:], f"only the last {settings.turns} turns are kept"
        if self._tokens(transcript.with_opening(frame, shown)) <= for_messages * (pruning.CROWDED if was_full else 1):
            return frame, shown, cause
        for first in pruning.starts(shown, int(for_messages * pruning.AFTER_PRUNING)):
            if self._tokens(transcript.with_opening(frame, shown[first:])) <= room:
                return frame, shown[first:], _FULL if first else cause
        return (*self._squeezed(frame, room), _FULL)

    def _squeezed(self, frame: Frame, room: int) -> tuple[Frame, list[SizedMessage]]:
        """The last step alone, with its texts cut shorter and shorter, and at last without its attachments."""
        rows: list[StoredMessage] = []
        for row in self.transcript.backwards(self._state.start, self._state.length):
            # A result needs the reply that called for it, and a reply may be several messages.
            if rows and rows[-1].role != "tool" and (rows[-1].role, row.role) != ("assistant", "assistant"):
                break
            rows.append(row)
        for tighter in _tighter(frame):
            shown = [self.transcript.sized(row, tighter) for row in reversed(rows)]
            if (needed := self._tokens(self.transcript.with_opening(tighter, shown))) <= room:
                return tighter, shown
        raise DoesNotFitError(
            f"The last {len(rows):,} messages belong together and need {needed:,} tokens even when cut short, "
            f"but only {max(room, 0):,} are free. Add a user message to move on, or raise context_window."
        )

    def _summary(self, frame: Frame, earlier: str | None, start: int, room: int, tokens: int) -> str | None:
        """The earlier summary with the messages that now leave, of which the LLM reads at most about a window."""
        leaving = self.transcript.latest(frame, self._state.start, start - 1, max(room, _LONGEST_SUMMARY))
        frame = frame._replace(withheld=sorted(self._hidden(leaving)))
        rows = list(self.transcript.backwards(leaving[0].position, start - 1))
        messages = [read_message(self.transcript.body(row, frame)) for row in reversed(rows)]
        return summarize(self.core, earlier, messages, tokens)

    def _knowledge(self, frame: Frame, shown: Sequence[SizedMessage], notes: Sequence[Note], tokens: int) -> list[Note]:
        position = self._state.turn
        if self._retriever is None or not position or tokens <= 0:
            return []
        current = self.transcript.row(position)
        if current.passage in frame.withheld:
            return []
        in_prompt = {each.whole_passage for each in shown if each.whole_passage} | _passages_in(notes)
        said = read_message(json.loads(current.body)).text
        text, found = self._retriever.knowledge(said, tokens, self.snapshot, frame.left_out, in_prompt)
        if self._settings.knowledge_position == "before_history":
            position = next(each.position for each in shown if each.role == "user")
        return [Note(position, True, "knowledge", text, " ".join(found))] if text else []

    def _hidden(self, shown: Sequence[SizedMessage], also: Iterable[str] = ()) -> set[str]:
        """The ids of the forgotten or expired texts that these messages, or the last request, may have copied."""
        ids = {id for each in shown for id in each.text_ids}
        ids.update(self._state.seen.entries, _passages_in(self._state.notes), also)
        # If an entry was hidden just after the blocks were read, it is left for the next request, which sees it gone.
        return hidden_ids(self.core, ids).difference(self._entry_ids)

    def _seen(self) -> Seen:
        seen = Seen(renderings(self.snapshot), self._state.seen.entries)
        return seen.with_entries(self._entry_ids, self._state.length)

    def _asked(self, planned: State, frame: Frame) -> State:
        """The state once this request has been made."""
        old = self._state
        new = replace(planned, options=self._preamble.options, frame=frame, asked=old.length)
        if old.asked < old.length:
            return replace(new, binding=frame.id)
        # No message came since the last request, so the next reply may answer either. If the two differ, we cannot
        # tell under which prefix its thinking was done, and must not send that back.
        return new if (frame, new.notes) == (old.frame, old.notes) else replace(new, binding=None)

    def _tokens(self, shown: Sequence[SizedMessage], notes: Sequence[Note] = ()) -> int:
        in_notes = sum(self._preamble.count(note.text) + _NOTE_FRAMING for note in notes)
        return sum([each.tokens for each in shown]) + in_notes


def _passages_in(notes: Sequence[Note]) -> set[str]:
    return {id for note in notes for id in note.passages.split()}


def _tighter(frame: Frame) -> Iterator[Frame]:
    for without_attachments in False, True:
        longest = frame.longest_text
        while longest > _SHORTEST_TEXT:
            yield frame._replace(squeezed_to=longest, without_attachments=without_attachments)
            longest //= 2
        yield frame._replace(squeezed_to=_SHORTEST_TEXT, without_attachments=without_attachments)
