"""A tool's declaration in each provider's form."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from memshelf.base.errors import InputError, suggest
from memshelf.tools.declaration import Tool

Provider = Literal["openai", "openai-responses", "anthropic", "gemini"]
Json = dict[str, Any]


def declare(tools: Iterable[Tool], provider: str, *, strict: bool = False) -> list[Json]:
    if provider not in _FORMS:
        raise InputError(f"There is no provider {provider!r:.40}. {suggest(str(provider), _FORMS)}")
    return [_FORMS[provider](tool, strict) for tool in tools]


def _chat(tool: Tool, strict: bool) -> Json:
    return {"type": "function", "function": _function(tool, strict)}


def _responses(tool: Tool, strict: bool) -> Json:
    # Here a tool is strict unless it says otherwise.
    return {"type": "function", "strict": False} | _function(tool, strict)


def _anthropic(tool: Tool, _: bool) -> Json:
    # Never strict: that allows only 24 optional parameters in a whole request.
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def _gemini(tool: Tool, _: bool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters_json_schema": tool.parameters}


def _function(tool: Tool, strict: bool) -> Json:
    parameters = tool.parameters
    properties = parameters["properties"]
    declaration = {"name": tool.name, "description": tool.description, "parameters": parameters}
    if not strict or any(schema["type"] == "object" for schema in properties.values()):  # an open object cannot be
        return declaration
    # Strict: the object is closed, every property is required, and optional means nullable.
    for name in properties.keys() - parameters.get("required", []):
        properties[name]["type"] = [properties[name]["type"], "null"]
        properties[name].get("enum", []).append(None)
    parameters |= {"required": list(properties), "additionalProperties": False}
    return declaration | {"strict": True}


_FORMS: dict[str, Callable[[Tool, bool], Json]] = {
    "openai": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
