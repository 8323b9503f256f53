"""Plans one request. It adds to the last one while that fits, and else prunes and builds a new frame.

Planning holds no lock and saves nothing, so it is free to search and to ask an LLM.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from memshelf.base.errors import DoesNotFitError
from memshelf.conversations import pruning
from memshelf.conversations.forms import as_request
from memshelf.conversations.head import Head, counted
from memshelf.conversations.history import History, Shown
from memshelf.conversations.knowledge import Retriever
from memshelf.conversations.log import Row
from memshelf.conversations.parts import Json
from memshelf.conversations.state import Frame, Insert, Pruning, State
from memshelf.conversations.summary import recap, shortened, summarize
from memshelf.conversations.updates import describe_changes, renderings

_INSERT_FRAMING = 15  # tokens
_SHORTEST_TEXT = 40  # tokens: a handle and a few words
_SUMMARY_SHARE, _LONGEST_SUMMARY = 8, 1_000  # a part of the room, and tokens

_FULL = "the window was full"


@dataclass(frozen=True)
class Plan:
    state: State
    frame: Frame
    shown: list[Shown]
    pruning: Pruning | None = None


@dataclass(frozen=True)
class Assembly:
    head: Head
    history: History
    state: State
    retriever: Retriever | None  # with none, no model is used: neither the embedder nor the LLM

    def plan(self) -> Plan:
        state, frame, settings = self.state, self.state.frame, self.head.snapshot.view.definitions.conversation
        if frame is None:
            return self._rebuilt("a purge erased text" if state.asked else "")
        if frame.basis != self.head.basis:
            return self._rebuilt("the system prompt, the tools or the definitions changed")
        room = self.head.room(frame)
        shown = self.history.latest(frame, state.start, state.length, room)
        if self._spent(shown, state.inserts) > room:
            return self._rebuilt(_FULL)
        shown = self.history.with_opening(frame, shown)
        if settings.pruning == "sliding_window" and pruning.first_of_turns(shown, settings.turns):
            return self._rebuilt("")
        is_new_turn = state.turn > state.asked
        if is_new_turn and settings.knowledge_position == "before_history" and frame.knowledge:
            return self._rebuilt("")

        seen, inserts = renderings(self.head.snapshot), list(state.inserts)
        if is_new_turn:
            inserts += self._knowledge(frame, shown, inserts, frame.knowledge)
        if changes := describe_changes(state.seen, seen):
            # A message that was already sent must not change.
            inside = state.length > state.asked and self._takes_text(shown[-1])
            inserts.append(Insert(state.length, inside, "updates", changes))
        if self._spent(shown, inserts) > room:
            return self._rebuilt(_FULL)
        return Plan(self._next(frame, seen=seen, inserts=inserts), frame, shown)

    def request(self, plan: Plan) -> Json:
        messages = self.history.messages(plan.shown, plan.state.inserts)
        tools = json.loads(self.head.tools(plan.frame.groups))
        return as_request(self.history.form, self.head.system(plan.frame), messages, tools)

    def tokens(self, plan: Plan) -> dict[str, int]:
        """By source. The current message comes with whatever has answered it so far."""
        shown, inserts, turn = plan.shown, plan.state.inserts, plan.state.turn
        return self.head.tokens(plan.frame) | {
            "history": self._spent([each for each in shown if each.turn != turn]),
            "updates": self._spent([], [each for each in inserts if each.source == "updates"]),
            "knowledge": self._spent([], [each for each in inserts if each.source == "knowledge"]),
            "current": self._spent([each for each in shown if each.turn == turn]),
        }

    def _rebuilt(self, reason: str) -> Plan:
        try:
            return self._built_on(self.head.new_frame(), reason)
        except DoesNotFitError:  # so many calls at once that the head must give way as well
            window = self.head.snapshot.view.definitions.context_window
            for room in window // 8, window // 4, window // 3, window // 2, window * 3 // 4:
                with suppress(DoesNotFitError):
                    return self._built_on(self.head.new_frame(room), reason)
            raise

    def _built_on(self, frame: Frame, reason: str) -> Plan:
        state, core = self.state, self.head.core
        settings = self.head.snapshot.view.definitions.conversation
        frame = frame._replace(built_at=state.length)
        whole = self.head.room(frame)
        summary_tokens = min(whole // _SUMMARY_SHARE, _LONGEST_SUMMARY) if settings.pruning == "summarize" else 0
        summary = shortened(core, state.summary, summary_tokens) if state.summary and summary_tokens else None
        longest_recap = recap(self.history.id, state.length + 1, "." if summary_tokens else None)
        room = whole - core.meter.count(longest_recap) - summary_tokens

        frame, shown, cause = self._chosen(frame, room, was_full=reason == _FULL)
        kept = self.history.with_opening(frame, shown)
        start = shown[0].position
        strategy: str = "fifo" if settings.pruning == "summarize" else settings.pruning
        if start > state.start and summary_tokens and self.retriever:
            leaving = self.history.latest(frame, state.start, start - 1, max(whole, _LONGEST_SUMMARY))
            if written := summarize(core, summary, self.history.rows(leaving[0].position, start - 1), summary_tokens):
                summary, strategy = written, "summarize"
        frame = frame._replace(recap=recap(self.history.id, start, summary))
        spare = self.head.room(frame) - self._spent(kept) - _INSERT_FRAMING
        inserts = self._knowledge(frame, kept, [], min(frame.knowledge, spare))
        new = self._next(frame, seen=renderings(self.head.snapshot), inserts=inserts, start=start, summary=summary)
        record = Pruning(core.now(), state.start, start - state.start, strategy, cause or reason)
        return Plan(new, frame, kept, record if record.reason else None)

    def _chosen(self, frame: Frame, room: int, *, was_full: bool) -> tuple[Frame, list[Shown], str]:
        """The messages that stay, the frame under which they fit, and why any others go."""
        state, history = self.state, self.history
        settings = self.head.snapshot.view.definitions.conversation
        shown = history.latest(frame, state.start, state.length, room)
        cause, share = "", room - frame.knowledge
        if settings.pruning == "sliding_window" and (first := pruning.first_of_turns(shown, settings.turns)):
            shown, cause = shown[first:], f"only the last {settings.turns} turns are kept"
        if self._spent(history.with_opening(frame, shown)) <= share * (pruning.CROWDED if was_full else 1):
            return frame, shown, cause
        for first in pruning.starts(shown, int(share * pruning.AFTER_PRUNING)):
            if self._spent(history.with_opening(frame, shown[first:])) <= room:
                return frame, shown[first:], _FULL if first else cause
        return (*self._squeezed(frame, room), _FULL)

    def _squeezed(self, frame: Frame, room: int) -> tuple[Frame, list[Shown]]:
        """The last step alone, with its texts cut shorter and shorter, and at last without its attachments."""
        rows: list[Row] = []
        for row in self.history.backwards(self.state.start, self.state.length):
            if rows and rows[-1].role != "tool" and (rows[-1].role, row.role) != ("assistant", "assistant"):
                break
            rows.append(row)
        for tighter in _tighter(frame):
            shown = [self.history.show(row, tighter) for row in reversed(rows)]
            if (needed := self._spent(self.history.with_opening(tighter, shown))) <= room:
                return tighter, shown
        raise DoesNotFitError(
            f"The last {len(rows):,} messages belong together and need {needed:,} tokens even when cut short, "
            f"but only {max(room, 0):,} are free. Add a user message to move on, or raise context_window."
        )

    def _knowledge(self, frame: Frame, shown: Sequence[Shown], inserts: Sequence[Insert], tokens: int) -> list[Insert]:
        turn = self.state.turn
        if self.retriever is None or not turn or tokens <= 0:
            return []
        ids = {each.passage for each in shown if each.passage}.union(*(each.passages.split() for each in inserts))
        [current] = self.history.rows(turn, turn)
        text, found = self.retriever.knowledge(current.message.text, tokens, self.head.snapshot, frame.hidden, ids)
        if self.head.snapshot.view.definitions.conversation.knowledge_position == "before_history":
            turn = next(each.position for each in shown if each.role == "user")
        return [Insert(turn, True, "knowledge", text, " ".join(found))] if text else []

    def _next(self, frame: Frame, **changes: object) -> State:
        old = self.state
        new = replace(old, options=self.head.options, frame=frame, asked=old.length, **changes)  # type: ignore[arg-type]
        if old.asked < old.length:
            return replace(new, binding=frame.id)
        # The next reply may answer this request or the one before. If they differ, its thinking cannot be replayed.
        return new if (frame, new.inserts) == (old.frame, old.inserts) else replace(new, binding=None)

    def _takes_text(self, last: Shown) -> bool:
        """Some of the Responses API's results, such as a screenshot, have no place for text."""
        [*_, message] = json.loads(last.json) or [{}]
        return last.role in ("user", "tool") and isinstance(message.get("output", message.get("content")), str | list)

    def _spent(self, shown: Sequence[Shown], inserts: Sequence[Insert] = ()) -> int:
        count = self.head.core.meter.count
        return sum([each.tokens for each in shown]) + sum(
            counted(count, each.text) + _INSERT_FRAMING for each in inserts
        )


def _tighter(frame: Frame) -> Iterator[Frame]:
    for bare in False, True:
        longest = frame.longest
        while longest > _SHORTEST_TEXT:
            yield frame._replace(squeeze=longest, bare=bare)
            longest //= 2
        yield frame._replace(squeeze=_SHORTEST_TEXT, bare=bare)
