"""Runs the tool calls in a provider's reply."""

import json
from collections.abc import Callable, Mapping, Sequence
from inspect import isawaitable, iscoroutinefunction

from memshelf.base.errors import InputError
from memshelf.base.text import check_text
from memshelf.blocks.model.slow_answers import logger
from memshelf.conversations.forms import joined, tool_result
from memshelf.conversations.head import Toolbox
from memshelf.conversations.incoming import Incoming
from memshelf.conversations.parts import Json, Part, read_message

Functions = Mapping[str, Callable[..., object]]


def run_calls(reply: Sequence[Incoming], toolbox: Toolbox, functions: Functions) -> list[Json]:
    """Every call gets a result, even one that fails, or the provider would refuse the next request."""
    if not isinstance(functions, Mapping):
        raise InputError('Give your functions by their tools\' names, as in {"in_stock": in_stock}.')
    for name in filter(lambda name: iscoroutinefunction(functions[name]), functions):
        raise InputError(f"{name} is async, and run_tools cannot await it. Wrap it, or add its result yourself.")
    results = []
    for body, _ in reply:
        message = read_message(body)
        for call in message.of_kind("call"):
            if call.name in functions:
                text, is_error = _run(functions[call.name], call)
            else:
                result = toolbox.call(call.name, call.text)
                text, is_error = result.text, result.is_error
            results.append(tool_result(message.form, call.id, text, is_error=is_error))
    return joined(results, message.form) if results else []


def _run(function: Callable[..., object], call: Part) -> tuple[str, bool]:
    try:
        value = function(**json.loads(call.text.strip() or "{}", strict=False))
        if isawaitable(value):
            raise TypeError("the function is async, and was not run")
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        # What `add` would refuse goes to the model as an error, so that it can ask for less.
        return check_text(text.replace("\x00", "\ufffd"), "The result", blank=True), False
    except Exception as error:
        logger.warning("The tool %r failed.", call.name, exc_info=True)
        return f"Error: {type(error).__name__}: {error}", True
