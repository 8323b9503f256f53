"""What a request has before its messages: the system prompt, the tools and the blocks. And the room that they leave."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from memshelf.base.errors import DoesNotFitError
from memshelf.blocks.api.selection import render_within
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.blocks.model.block import escape
from memshelf.conversations.log.state import Frame, Groups, Options
from memshelf.conversations.request.cache import cache_of

_FRAMING = 40  # tokens that a provider puts around the system prompt and the reply
_LEAST_ROOM = 200  # tokens for messages, below which there can be no conversation
# Entries, and then tools, give way to leave the messages this many tokens, or this part of the window if that is more.
_FAIR_ROOM, _FAIR_PART = 800, 16
_TRIMMED = "\nSome entries are left out for lack of room. memory_view reads a whole block."


class ToolSet(NamedTuple):
    groups: Groups
    declarations: str  # JSON, in the form of the request's provider


class MemoryTools(NamedTuple):
    """The memory tools that a request may offer."""

    choices: Sequence[ToolSet]  # the wanted set, and then any smaller ones that may replace it for lack of room
    wording: str  # of the wanted set, and the same for every provider; an upgrade may change it


@dataclass(frozen=True)
class Preamble:
    core: Core
    snapshot: Snapshot
    options: Options
    memory_tools: MemoryTools

    @cached_property
    def digest(self) -> str:
        """Of all that a frame is built for. The provider is not part of it, so a change of provider keeps the frame."""
        options = self.options.system, self.options.tools, self.options.groups, self.options.strict
        given = json.dumps([options, self.snapshot.view.definitions.as_json], sort_keys=True)
        return sha256((given + self.memory_tools.wording).encode()).hexdigest()[:16]

    def system(self, frame: Frame) -> str:
        return "\n\n".join(text for text in (self.options.system, frame.blocks, frame.recap) if text)

    def tools(self, frame: Frame) -> str:
        """The declarations of the memory tools and the host's, as JSON."""
        ours = next(each.declarations for each in self.memory_tools.choices if each.groups == frame.groups)
        hosts = self.options.tools.get(self.options.provider)
        return json.dumps(json.loads(ours) + hosts) if hosts else ours

    def tokens(self, frame: Frame) -> dict[str, int]:
        system, tools, blocks, summary = map(
            self.count, [self.options.system, self.tools(frame), frame.blocks, frame.recap]
        )
        return {"system": system + _FRAMING, "tools": tools, "blocks": blocks, "summary": summary}

    def count(self, text: str) -> int:
        """The tokens of a text that is in request after request."""
        return cache_of(self.core.store).tokens(self.core.meter.count, text)

    def room(self, frame: Frame) -> int:
        """Tokens left for messages and notes."""
        definitions = self.snapshot.view.definitions
        return definitions.context_window - definitions.reply_tokens - sum(self.tokens(frame).values())

    def new_frame(self, room: int = 0) -> Frame:
        """A frame with no recap. To leave `room`, the lowest-scoring entries give way, and after them the tools."""
        definitions = self.snapshot.view.definitions
        window, settings = definitions.context_window, definitions.conversation
        choices = [each.groups for each in self.memory_tools.choices]
        fair = max(_FAIR_ROOM, window // _FAIR_PART)
        # Fewer tools are better than a cramped conversation, but a cramped one is better than the last choice, none.
        tries = [(groups, fair) for groups in choices[:2]] + [(groups, _LEAST_ROOM) for groups in choices[-2:]]
        for groups, least in tries:
            frame = Frame(secrets.token_hex(8), self.digest, "", [], "", groups, knowledge_tokens=0, longest_text=0)
            if (blocks := self._blocks_within(self.room(frame) - max(least, room))) is not None:
                frame = frame._replace(blocks=blocks, left_out=self._missing_from(blocks))
                half = self.room(frame) // 2
                longest = min(settings.max_message or window // 4, half)
                return frame._replace(knowledge_tokens=min(settings.knowledge, half), longest_text=longest)
        tokens = self.tokens(frame._replace(blocks=self.snapshot.rendered))
        raise DoesNotFitError(
            f"A window of {window:,} tokens has no room for messages: the system prompt takes {tokens['system']:,}, "
            f"the tools {tokens['tools']:,}, the blocks {tokens['blocks']:,} and the reply "
            f"{definitions.reply_tokens:,}. Shorten the prompt or the pinned text, offer fewer tools, "
            "or raise context_window."
        )

    def _blocks_within(self, tokens: int) -> str | None:
        meter = self.core.meter
        if self.count(self.snapshot.rendered) <= tokens:
            return self.snapshot.rendered
        try:
            return render_within(self.snapshot, meter, "balanced", tokens - meter.count(_TRIMMED)) + _TRIMMED
        except DoesNotFitError:
            return None

    def _missing_from(self, rendered: str) -> list[str]:
        if rendered == self.snapshot.rendered:
            return []
        lines = set(rendered.split("\n"))
        entries = (entry for block in self.snapshot.live() if block.status == "open" for entry in block.entries)
        return [entry.id for entry in entries if not lines.issuperset(escape(entry.text).split("\n"))]
