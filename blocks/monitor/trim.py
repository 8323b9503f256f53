"""The JSON object in a state block: reading it, checking it, and trimming it to fit."""

import json
from bisect import bisect_left
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import FiniteFloat, JsonValue, TypeAdapter, ValidationError

from memshelf.archival.storage.record import ARRIVING
from memshelf.base.errors import DoesNotFitError, InputError, suggest
from memshelf.base.text import check_text
from memshelf.blocks.definitions.settings import FieldType
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.room import room_of
from memshelf.language.exact_values import missing_values

_TYPES: dict[FieldType, Any] = {
    "text": str,
    "integer": int,
    "number": int | FiniteFloat,
    "boolean": bool,
    "list": list[JsonValue],
    "object": dict[str, JsonValue],
}


class WorkingTooBigError(DoesNotFitError):
    """The task state is over its cap even with every trimmable field trimmed."""


@cache
def _adapter(kind: FieldType) -> TypeAdapter[Any]:
    return TypeAdapter(_TYPES[kind] | None)


def read_fields(block: Block) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads(block.value or "{}")
    return {name: [] if field.type == "list" else None for name, field in block.settings.fields.items()} | stored


def write_fields(draft: Draft, label: str, changes: Mapping[str, Any]) -> None:
    block = draft.blocks[label]
    fields = read_fields(block)
    for name, value in changes.items():
        if name not in block.settings.fields:
            raise InputError(f"{label} has no field {name!r:.80}. {suggest(str(name), block.settings.fields)}")
        kind = block.settings.fields[name].type
        try:
            fields[name] = _adapter(kind).validate_python(value)
        except ValidationError:
            raise InputError(f"{name} must be of type {kind}, not {value!r:.80}.") from None
    draft.write(label, [check_text(_as_json(fields), "The state")])


def trim_to_fit(draft: Draft, label: str) -> None:
    """Shorten the trimmable fields, longest first, and archive their full text."""
    block = draft.blocks[label]
    room = room_of(draft, block)
    if room.holds(draft, block.value):
        return
    fields = read_fields(block)
    trimmable = [name for name, field in block.settings.fields.items() if field.trim and fields[name]]
    for name in sorted(trimmable, key=lambda name: -len(fields[name])):
        # An observation is on its way to the archive anyway.
        logged = (record for _, record in draft.records.values() if record.archived and record.text == fields[name])
        whole = next(logged, None) or draft.new_record(block, fields[name], position=ARRIVING)

        def overflows(length: int, name: str = name, text: str = whole.text, passage_id: str = whole.id) -> bool:
            return not room.holds(draft, _as_json(fields | {name: _trimmed(text, length, passage_id)}))

        longest = bisect_left(range(min(len(whole.text), room.characters)), True, key=overflows) - 1
        trimmed = _trimmed(whole.text, max(longest, 0), whole.id)
        if len(trimmed) < len(whole.text):
            fields[name] = trimmed
            if whole.key not in draft.records:
                draft.add(whole)
            draft.report(Action("trim", label, f"{name} was too long"), [whole])
        if room.holds(draft, _as_json(fields)):
            draft.write(label, [_as_json(fields)])
            return
    raise WorkingTooBigError(
        f"working_too_big: {label} needs {len(_as_json(fields)):,} characters even when trimmed, and its limit is "
        f"{room.characters:,}{f' or {room.tokens:,} tokens' if room.tokens else ''}. Store less, or raise the limit."
    )


def _trimmed(text: str, length: int, passage_id: str) -> str:
    """The start of the text and a pointer to the whole. An id or an amount is never left half written."""
    start = text[:length]
    if length < len(text) and not text[length].isspace():
        last_word = start.rpartition(" ")[2]
        if " " in start or missing_values(last_word, ""):
            start = start.removesuffix(last_word)
    return f"{start.rstrip()}… [archived {passage_id}]"


def _as_json(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)
