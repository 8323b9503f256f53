"""`memory.conversation(id)`: add messages, and get the next request."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import select

from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError, NotFoundError
from memshelf.base.store.schema import conversations
from memshelf.base.text import check_name, check_text
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.conversations import log
from memshelf.conversations.assembly import Assembly
from memshelf.conversations.calls import Functions, run_calls
from memshelf.conversations.forms import check_form
from memshelf.conversations.head import Head, Toolboxes
from memshelf.conversations.history import History
from memshelf.conversations.incoming import Incoming, plain, read_incoming
from memshelf.conversations.inspection import Inspection, inspect
from memshelf.conversations.knowledge import Retriever
from memshelf.conversations.parts import Form, Json
from memshelf.conversations.state import Options, State, read_state, save_state

_PAGE = 500


class Listing(NamedTuple):
    id: str
    messages: int
    updated: datetime


def list_conversations(core: Core) -> list[Listing]:
    column = conversations.c
    newest = select(column.id, column.length, column.updated_at).order_by(column.updated_at.desc(), column.id)
    with core.store.read() as connection:
        rows = connection.execute(newest.where(column.scope == core.view.own))
        return [Listing(id, length, to_datetime(at)) for id, length, at in rows]


class Conversation:
    """Everything about it is in the store, so any process may open it by its id and carry on."""

    def __init__(self, core: Core, id: str, toolboxes: Toolboxes, memory_tools: Iterable[str]) -> None:
        self.id = check_name(id, "The conversation id")
        self._core, self._toolboxes, self._memory_tools = core, toolboxes, frozenset(memory_tools)

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    def __len__(self) -> int:
        return self._state().length

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Json]:
        """Every message as it was added, pruned or not."""
        history = History(self._core, self.id, "openai")
        for first in range(1, len(self) + 1, _PAGE):
            yield from (json.loads(row.body) for row in history.rows(first, first + _PAGE - 1))

    @property
    def reply_tokens(self) -> int:
        """The room that each request leaves for the reply. Pass it to the provider as the limit."""
        return self._core.view.definitions.reply_tokens

    def add(self, message: object) -> None:
        """Store a message, a provider's whole reply, or a list of them, as dicts or as the SDK's objects."""
        self._append(read_incoming(message, self._core.view.definitions.zone))

    def add_many(self, messages: Iterable[object]) -> None:
        """Store all the messages or none. A message's `at` key, if it has one, is taken as its time."""
        if isinstance(messages, str | Mapping):
            raise InputError("add_many takes a list of messages. For one message, use add.")
        new: list[Incoming] = []
        for number, message in enumerate(messages, 1):
            try:
                new += read_incoming(message, self._core.view.definitions.zone)
            except InputError as error:
                raise InputError(f"Message {number:,}: {error}") from None
        self._append(new)

    def request(
        self,
        provider: Form | None = None,
        system: str | None = None,
        *,
        tools: Iterable[Mapping[str, Any]] | None = None,
        groups: str | Iterable[str] | None = None,
        strict: bool | None = None,
    ) -> Json:
        """Keyword arguments for the provider's client. An argument that is left out stays as it was last given.

        Args:
            provider: "openai", "openai-responses" or "anthropic".
            system: The host's system prompt. The blocks follow it.
            tools: The host's own tools, declared in the provider's form.
            groups: The memory tools to offer, as for `Memory.tools`. By default its set, and conversation_search.
            strict: Whether the memory tools have OpenAI's strict schemas.
        """
        given: Json = {
            "provider": provider if provider is None else check_form(provider),
            "system": system if system is None else check_text(system, "The system prompt", blank=True),
            "groups": groups if groups is None or isinstance(groups, str) else sorted(groups),
            "strict": strict,
        }
        own = None if tools is None else plain(list(tools), "The list of tools")
        core, retriever = self._core, Retriever(self._core)
        while True:
            # In this order, so that a purge after the blocks were read makes the save fail.
            state, snapshot = self._ready_state(), core.read()
            options = state.options._replace(**{name: value for name, value in given.items() if value is not None})
            if own is not None and own != options.tools.get(options.provider, []):
                options = options._replace(tools=options.tools | {options.provider: own})
            assembly = self._assembly(state, options, snapshot, retriever)
            plan = assembly.plan()
            if plan.state != state:
                with core.store.write() as connection:
                    if not save_state(connection, core.view.own, self.id, state, plan.state, plan.pruning):
                        continue
            assembly.history.keep(plan.frame, plan.shown)
            return assembly.request(plan)

    def run_tools(self, reply: object, functions: Functions | None = None) -> list[Json]:
        """Run the reply's tool calls in order, and return the results in its form, for `add`. Empty if it has none.

        `functions` are the host's own tools by name. Only memory tools that the request offered are run.
        """
        state = self._state()
        toolbox = self._toolboxes(state.frame.groups if state.frame else state.options.wanted_groups)
        return run_calls(read_incoming(reply, self._core.view.definitions.zone), toolbox, functions or {})

    def inspect(self) -> Inspection:
        """The tokens by source and the latest prunings. It saves nothing and uses no model, so it retrieves nothing."""
        if not (state := self._state()).length:
            raise NotFoundError(f"There is no conversation {self.id!r}. Add a message to start it.")
        return inspect(self._assembly(state, state.options, self._core.open(), None))

    def _assembly(self, state: State, options: Options, snapshot: Snapshot, retriever: Retriever | None) -> Assembly:
        head = Head(self._core, self._toolboxes, options, snapshot)
        history = History(self._core, self.id, options.provider, snapshot.versions[snapshot.view.own].epoch)
        return Assembly(head, history, state, retriever)

    def _append(self, new: list[Incoming]) -> None:
        if not new:
            return
        core = self._core
        scope, now = core.open().view.own, core.now()
        with core.store.write() as connection:
            log.append(connection, scope, self.id, new, now, self._memory_tools)
        core.archive.nudge()

    def _state(self) -> State:
        with self._core.store.snapshot() as connection:
            return read_state(connection, self._core.view.own, self.id)

    def _ready_state(self) -> State:
        state = self._state()
        if not state.length:
            raise InputError(f"The conversation {self.id!r} has no messages. Add one first.")
        if state.awaiting:
            raise InputError(
                f"The tool calls {', '.join(state.awaiting):.200} have no results yet. "
                "Add them, as with chat.add(chat.run_tools(reply)), or add a user message to give up on them."
            )
        return state
