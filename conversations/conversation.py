"""A conversation: adding its messages, and making its next request from the tools' declarations."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from memshelf.base.errors import InputError, NotFoundError
from memshelf.base.text import check_name, check_text
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.snapshot import Snapshot
from memshelf.conversations.log import conversations, messages
from memshelf.conversations.log.appending import append
from memshelf.conversations.log.conversations import Listing
from memshelf.conversations.log.message import Json, NewMessage
from memshelf.conversations.log.state import Options, State
from memshelf.conversations.providers.incoming import plain, read_incoming
from memshelf.conversations.providers.reading import provider_named
from memshelf.conversations.request.inspection import Inspection, inspect
from memshelf.conversations.request.knowledge import Retriever
from memshelf.conversations.request.planning import Planner
from memshelf.conversations.request.preamble import MemoryTools
from memshelf.conversations.request.withholding import entry_ids, ids_in


def list_conversations(core: Core) -> list[Listing]:
    with core.store.read() as connection:
        return conversations.listing(connection, core.view.own)


class OptionChanges:
    """The checked arguments of one call to `request`. None leaves an option as it was."""

    def __init__(
        self,
        provider: str | None,
        system: str | None,
        tools: Iterable[Mapping[str, Any]] | None,
        groups: str | Iterable[str] | None,
        strict: bool | None,
    ) -> None:
        self._given: Json = {
            "provider": None if provider is None else provider_named(provider).name,
            "system": None if system is None else check_text(system, "The system prompt", blank=True),
            "groups": groups if groups is None or isinstance(groups, str) else sorted(groups),
            "strict": strict,
        }
        self._tools = None if tools is None else plain(list(tools), "The list of tools")

    def applied_to(self, old: Options) -> Options:
        options = old._replace(**{name: value for name, value in self._given.items() if value is not None})
        if self._tools is None or self._tools == options.tools.get(options.provider, []):
            return options
        return options._replace(tools=options.tools | {options.provider: self._tools})


class Reading(NamedTuple):
    """What a request is planned from."""

    state: State
    snapshot: Snapshot
    options: Options


class StoredConversation:
    """All of a conversation that needs no tools. `memshelf.tools.conversation` adds the rest.

    Everything about it is in the store, so any process may open it by its id and carry on.
    """

    def __init__(self, core: Core, id: str, memory_tool_names: Iterable[str]) -> None:
        self.id = check_name(id, "The conversation id")
        self._core, self._memory_tool_names = core, frozenset(memory_tool_names)

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    def __len__(self) -> int:
        return self._state().length

    def __bool__(self) -> bool:
        return True  # even with no messages

    def __iter__(self) -> Iterator[Json]:
        """Every message as it was added, pruned or not."""
        for row in messages.read_range(self._core.store.read, self._core.view.own, self.id, 1, len(self)):
            yield json.loads(row.body)

    @property
    def reply_tokens(self) -> int:
        """The room that each request leaves for the reply. Pass it to the provider as the limit."""
        return self._core.view.definitions.reply_tokens

    def add(self, message: object) -> None:
        """Store a message, a provider's whole reply, or a list of them, as dicts or as the SDK's objects."""
        self._append(self._read(message))

    def add_many(self, messages: Iterable[object]) -> None:
        """Store all the messages or none. A message's `at` key, if it has one, is taken as its time."""
        if isinstance(messages, str | Mapping):
            raise InputError("add_many takes a list of messages. For one message, use add.")
        new: list[NewMessage] = []
        for number, message in enumerate(messages, 1):
            try:
                new += self._read(message)
            except InputError as error:
                raise InputError(f"Message {number:,}: {error}") from None
        self._append(new)

    def _read(self, given: object) -> list[NewMessage]:
        return read_incoming(given, self._core.view.definitions.zone)

    def _append(self, new: list[NewMessage]) -> None:
        if not new:
            return
        snapshot, now = self._core.open(), self._core.now()
        owner = snapshot.view.own
        with self._core.store.write() as connection:
            if position := append(connection, owner, self.id, new, now, self._memory_tool_names):
                # What a memory tool wrote may be gone before any request has seen it, so its id is noted now.
                # A block holds only a pointer to text that was too long for it.
                old = conversations.read_seen(connection, owner, self.id)
                seen = old.with_entries(entry_ids(snapshot), position).with_quoted(ids_in(snapshot.rendered), position)
                if seen != old:
                    conversations.save_seen(connection, owner, self.id, seen)
        self._core.archive.nudge([self._core.view.own])

    def _state(self) -> State:
        with self._core.store.snapshot() as connection:
            return conversations.read_state(connection, self._core.view.own, self.id)

    def _read_for_request(self, changes: OptionChanges) -> Reading:
        state = self._state()
        if not state.length:
            raise InputError(f"The conversation {self.id!r} has no messages. Add one first.")
        if state.awaiting:
            raise InputError(
                f"The tool calls {', '.join(state.awaiting):.200} have no results yet. "
                "Add them, as with chat.add(chat.run_tools(reply)), or add a user message to give up on them."
            )
        # The blocks are read after the state, so that a purge which follows their reading makes the save fail.
        return Reading(state, self._core.read(), changes.applied_to(state.options))

    def _make_request(self, reading: Reading, memory_tools: MemoryTools, retriever: Retriever) -> Json | None:
        """None, with nothing saved, if another request or a purge has changed the state since it was read."""
        core, state = self._core, reading.state
        planner = Planner(core, self.id, *reading, memory_tools, retriever)
        plan = planner.plan()
        if plan.state != state:
            with core.store.write() as connection:
                if not conversations.save_state(connection, core.view.own, self.id, state, plan.state, plan.pruning):
                    return None
        planner.transcript.remember(plan.frame, plan.shown)
        return planner.request(plan)

    def _read_for_inspection(self) -> Reading:
        if not (state := self._state()).length:
            raise NotFoundError(f"There is no conversation {self.id!r}. Add a message to start it.")
        return Reading(state, self._core.open(), state.options)

    def _inspect(self, reading: Reading, memory_tools: MemoryTools) -> Inspection:
        return inspect(Planner(self._core, self.id, *reading, memory_tools, retriever=None))
