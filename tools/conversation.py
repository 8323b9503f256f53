"""`memory.conversation(id)`: a stored conversation, with the memory tools to offer in its requests and to run."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from inspect import isawaitable, iscoroutinefunction
from typing import Any

from memshelf.base.background import logger
from memshelf.base.errors import InputError
from memshelf.base.text import check_text
from memshelf.blocks.engine.core import Core
from memshelf.conversations.conversation import OptionChanges, StoredConversation
from memshelf.conversations.log.message import Json, Part, ProviderName
from memshelf.conversations.log.state import Groups, Options
from memshelf.conversations.providers.reading import provider_named
from memshelf.conversations.request.inspection import Inspection
from memshelf.conversations.request.knowledge import Retriever
from memshelf.conversations.request.preamble import MemoryTools, ToolSet
from memshelf.tools.catalog import SHORT_NAMES, TOOLS
from memshelf.tools.declaration import Tool
from memshelf.tools.providers import declare
from memshelf.tools.toolbox import Toolbox, ToolResult, choose_tools

Functions = Mapping[str, Callable[..., object]]

_DEFAULT_TOOLS = "default, conversation_search"
_FEWER_TOOLS = "memory_insert, memory_replace, memory_view, archival_memory_search, conversation_search"


class Conversation(StoredConversation):
    """Add messages, and get the next request. It is all in the store, so any process may carry on from the id."""

    def __init__(self, core: Core, id: str) -> None:
        super().__init__(core, id, [*TOOLS, *SHORT_NAMES])

    def request(
        self,
        provider: ProviderName | None = None,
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
        changes, retriever = OptionChanges(provider, system, tools, groups, strict), Retriever(self._core)
        while True:  # until no other request comes between the reading and the saving
            reading = self._read_for_request(changes)
            if request := self._make_request(reading, self._memory_tools(reading.options), retriever):
                return request

    def run_tools(self, reply: object, functions: Functions | None = None) -> list[Json]:
        """Run the reply's tool calls in order, and return the results in its form, for `add`. Empty if it has none.

        `functions` are the host's own tools by name. Only memory tools that the request offered are run.
        """
        state = self._state()
        offered = state.frame.groups if state.frame else _choices(state.options)[0]
        toolbox = Toolbox(self._core, choose_tools(self._core, offered))
        messages = [each.message for each in self._read(reply)]
        functions = _checked(functions or {})
        # Every call gets a result, even one that fails, or the provider would refuse the next request.
        results = []
        for message in messages:
            provider = provider_named(message.provider)
            for call in message.of_kind("call"):
                is_hosts = call.name in functions
                result = _run(functions[call.name], call) if is_hosts else toolbox.call(call.name, call.text)
                results.append(provider.result(call.id, result.text, is_error=result.is_error))
        return provider.joined(results) if results else []

    def inspect(self) -> Inspection:
        """The tokens by source and the latest prunings. It saves nothing and uses no model, so it retrieves nothing."""
        reading = self._read_for_inspection()
        return self._inspect(reading, self._memory_tools(reading.options))

    def _memory_tools(self, options: Options) -> MemoryTools:
        chosen = [(groups, tuple(choose_tools(self._core, groups))) for groups in _choices(options)]
        choices = [ToolSet(groups, _declared(tools, options.provider, options.strict)) for groups, tools in chosen]
        return MemoryTools(choices, wording=_declared(chosen[0][1], "anthropic", options.strict))


def _choices(options: Options) -> list[Groups]:
    """The tools to offer, best first. The default ones give way in a small window, but never the host's choice."""
    return [_DEFAULT_TOOLS, _FEWER_TOOLS, []] if options.groups is None else [options.groups]


@lru_cache(maxsize=64)
def _declared(tools: tuple[Tool, ...], provider: ProviderName, strict: bool) -> str:
    return json.dumps(declare(tools, provider, strict=strict))


def _checked(functions: Functions) -> Functions:
    if not isinstance(functions, Mapping):
        raise InputError('Give your functions by their tools\' names, as in {"in_stock": in_stock}.')
    for name, function in functions.items():
        if iscoroutinefunction(function):
            raise InputError(f"{name} is async, and run_tools cannot await it. Wrap it, or add its result yourself.")
    return functions


def _run(function: Callable[..., object], call: Part) -> ToolResult:
    try:
        value = function(**json.loads(call.text.strip() or "{}", strict=False))
        if isawaitable(value):
            raise TypeError("the function is async, and was not run")
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        # What `add` would refuse goes to the model as an error, so that it can ask for less.
        return ToolResult(check_text(text.replace("\x00", "\ufffd"), "The result", blank=True))
    except Exception as error:
        logger.warning("The tool %r failed.", call.name, exc_info=True)
        return ToolResult(f"Error: {type(error).__name__}: {error}", is_error=True)
