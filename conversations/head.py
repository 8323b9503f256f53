"""The head of a request: the system prompt, the tools and the blocks, and the room that they leave."""

import json
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any, Protocol

from memshelf.base.errors import DoesNotFitError
from memshelf.base.tokens import TokenCounter
from memshelf.blocks.api.selection import render_within
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.blocks.model.block import escape
from memshelf.conversations.parts import Form, Json
from memshelf.conversations.state import Frame, Options

# Offered if the default tools leave no room, and the host has not chosen any.
_FEWER_TOOLS = "memory_insert, memory_replace, memory_view, archival_memory_search, conversation_search"

_FRAMING = 40  # tokens around the system prompt and the reply
_LEAST_ROOM = 200  # tokens for messages, below which there can be no conversation
_FAIR_ROOM = 800, 16  # blocks give way to leave this many tokens for messages, or this part of the window
_TRIMMED = "\nSome entries are left out for lack of room. memory_view reads a whole block."

_declarations: dict[tuple[object, ...], str] = {}  # for each choice of memory tools


class Result(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def is_error(self) -> bool: ...


class Toolbox(Protocol):
    """What a conversation needs of the memory tools, which live a layer above it."""

    @property
    def tools(self) -> Mapping[str, Any]: ...
    def schemas(self, provider: Form, *, strict: bool) -> list[Json]: ...
    def call(self, name: str, arguments: str) -> Result: ...


Toolboxes = Callable[[str | Iterable[str]], Toolbox]


@dataclass(frozen=True)
class Head:
    core: Core
    toolboxes: Toolboxes
    options: Options
    snapshot: Snapshot

    @cached_property
    def basis(self) -> str:
        """What a frame depends on. Another provider's form can share it."""
        declared = self._declared(self.options.wanted_groups, "anthropic")  # an upgrade may reword them
        given = json.dumps([self.options[1:], self.snapshot.view.definitions.as_json], sort_keys=True) + declared
        return sha256(given.encode()).hexdigest()[:16]

    def system(self, frame: Frame) -> str:
        return "\n\n".join(text for text in (self.options.system, frame.blocks, frame.recap) if text)

    def tools(self, groups: str | list[str]) -> str:
        """The declarations, as JSON."""
        ours, provider = self._declared(groups, self.options.provider), self.options.provider
        return json.dumps(json.loads(ours) + own) if (own := self.options.tools.get(provider)) else ours

    def tokens(self, frame: Frame) -> dict[str, int]:
        texts = self.options.system, self.tools(frame.groups), frame.blocks, frame.recap
        system, tools, blocks, summary = (counted(self.core.meter.count, text) for text in texts)
        return {"system": system + _FRAMING, "tools": tools, "blocks": blocks, "summary": summary}

    def room(self, frame: Frame) -> int:
        """Tokens left for messages and inserts."""
        definitions = self.snapshot.view.definitions
        return definitions.context_window - definitions.reply_tokens - sum(self.tokens(frame).values())

    def new_frame(self, room: int = 0) -> Frame:
        """A frame with no recap. To leave `room`, the lowest-scoring entries give way, and after them the tools."""
        definitions, wanted = self.snapshot.view.definitions, self.options.wanted_groups
        window, settings = definitions.context_window, definitions.conversation
        choices: list[str | list[str]] = [wanted, _FEWER_TOOLS, []] if self.options.groups is None else [wanted]
        fair = max(_FAIR_ROOM[0], window // _FAIR_ROOM[1])
        tries = [(groups, fair) for groups in choices[:2]] + [(groups, _LEAST_ROOM) for groups in choices[-2:]]
        for groups, least in tries:
            frame = Frame(secrets.token_hex(8), self.basis, "", [], "", groups, 0, 0)
            if (blocks := self._blocks_within(self.room(frame) - max(least, room))) is not None:
                frame = frame._replace(blocks=blocks, hidden=self._missing_from(blocks))
                half = self.room(frame) // 2
                longest = min(settings.max_message or window // 4, half)
                return frame._replace(knowledge=min(settings.knowledge, half), longest=longest)
        tokens = self.tokens(frame._replace(blocks=self.snapshot.rendered))
        raise DoesNotFitError(
            f"A window of {window:,} tokens has no room for messages: the system prompt takes {tokens['system']:,}, "
            f"the tools {tokens['tools']:,}, the blocks {tokens['blocks']:,} and the reply "
            f"{definitions.reply_tokens:,}. Shorten the prompt or the pinned text, offer fewer tools, "
            "or raise context_window."
        )

    def _declared(self, groups: str | list[str], provider: Form) -> str:
        toolbox = self.toolboxes(groups)
        if (key := (provider, self.options.strict, *toolbox.tools)) not in _declarations:
            _declarations[key] = json.dumps(toolbox.schemas(provider, strict=self.options.strict))
        return _declarations[key]

    def _blocks_within(self, tokens: int) -> str | None:
        meter = self.core.meter
        if counted(meter.count, self.snapshot.rendered) <= tokens:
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


@lru_cache(maxsize=512)
def counted(count: TokenCounter, text: str) -> int:
    """The tokens of a text that is in request after request."""
    return count(text)
