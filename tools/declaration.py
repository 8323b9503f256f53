"""A tool is a function. Its signature gives the schema and the validation, and its docstring the description."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from memshelf.base import limits
from memshelf.base.errors import InputError, suggest
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.definitions.validation import explain
from memshelf.blocks.engine.core import Core

Group = Literal["edit", "archive", "size", "manage", "working"]
Effect = Literal["reads", "adds", "changes"]  # "changes" may take text out of the prompt or the search results
Arguments = Mapping[str, Any] | str | None

_RENAMED = {"old_str": "old_string", "new_str": "new_string"}
_IGNORED = ("request_heartbeat",)  # Letta's prompts teach it
_LONGEST_JSON = 16 * limits.TEXT_CHARACTERS  # two texts at their limit, with every character escaped


def always(_: Definitions) -> bool:
    return True


@dataclass(frozen=True)
class Tool:
    function: Callable[..., object]  # takes the core first, and returns what the model reads
    group: Group
    effect: Effect
    is_useful: Callable[[Definitions], bool] = always
    is_default: bool = True
    returns_prompt: bool = False  # the blocks in our tags, within their own budget, so neither escaped nor cut

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @property
    def parameters(self) -> dict[str, Any]:
        """A JSON schema, the caller's to keep, in the small dialect that every provider takes."""
        schema: dict[str, Any] = json.loads(self._schema)
        return schema

    def run(self, core: Core, arguments: Arguments) -> str:
        given = {_RENAMED.get(name, name): value for name, value in _as_mapping(arguments).items()}
        # Null means "the default": a strict schema makes the model send every parameter.
        given = {name: value for name, value in given.items() if value is not None and name not in _IGNORED}
        for name in given:
            if name not in self._model.model_fields:
                raise InputError(
                    f"{self.name} has no parameter {name!r:.60}. {suggest(str(name), self._model.model_fields)}"
                )
        try:
            checked = self._model.model_validate(given)
        except ValidationError as error:
            faults = [
                f"{fault['loc'][0]} is required."
                if fault["type"] == "missing"
                else f"{fault['loc'][0]}: {explain(fault)}"
                for fault in error.errors()[:5]
            ]
            raise InputError(f"{self.name}: {' '.join(faults)}") from None
        return str(self.function(core, **vars(checked)))

    @cached_property
    def _model(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (hints[each.name], ... if each.default is each.empty else each.default) for each in parameters
        }
        return create_model(self.name, __config__=ConfigDict(coerce_numbers_to_str=True), **fields)

    @cached_property
    def _schema(self) -> str:
        full = self._model.model_json_schema()
        properties = {name: _plain(schema) for name, schema in full["properties"].items()}
        required = {"required": full["required"]} if "required" in full else {}
        return json.dumps({"type": "object", "properties": properties, **required})


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """An optional parameter is one that may be left out, so the null branch goes, with all that only costs tokens."""
    merged = schema.get("anyOf", [{}])[0] | schema
    return {key: merged[key] for key in ("type", "enum", "items", "description") if key in merged}


def _as_mapping(arguments: Arguments) -> Mapping[str, Any]:
    parsed: object = arguments
    if isinstance(arguments, str):
        if len(arguments) > _LONGEST_JSON:
            raise InputError(f"The arguments are over {_LONGEST_JSON:,} characters long. Send less.")
        try:
            parsed = json.loads(arguments.strip() or "{}", strict=False)  # models leave line breaks unescaped
        except (ValueError, RecursionError) as error:
            raise InputError(f"The arguments are not valid JSON: {error}. Send one JSON object.") from None
    if parsed is not None and not isinstance(parsed, Mapping):
        raise InputError(f"The arguments must be one JSON object, not {type(parsed).__name__}.")
    return parsed or {}
