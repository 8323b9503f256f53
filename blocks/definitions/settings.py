"""Every setting of the definitions, with its default and its checks."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    model_validator,
)

from memshelf.base import limits
from memshelf.base.clock import DAY
from memshelf.base.errors import InputError, suggest
from memshelf.base.quantities import is_share, parse_count, parse_duration, parse_share
from memshelf.base.text import check_name, check_text
from memshelf.blocks.definitions.validation import Settings, setting_name

WARNING_SHARE = 0.8
_REPLY_TOKENS = 500, 8_000  # by default the reply gets a sixteenth of the window, within these bounds


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _words(value: object) -> object:
    items = value.split(",") if isinstance(value, str) else value
    return [_word(item) for item in items] if isinstance(items, list | tuple) else items


def _meaning(synonyms: dict[str, str]) -> BeforeValidator:
    return BeforeValidator(lambda value: synonyms.get(str(_word(value)), _word(value)))


def _text(most: int) -> BeforeValidator:
    return BeforeValidator(lambda value: check_text(value, "It", most, blank=True).rstrip("\n"))


def _zone_name(name: str) -> str:
    if name == "UTC":  # spares the common case a walk through the zone files
        return name
    zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in zones:
        raise InputError(f"{name!r} is not a time zone such as Europe/Paris. {suggest(name, sorted(zones))}")
    return zones[name.lower()]


# These two never repeat the value in an error, since it may be a key in the wrong place.
def _variable_name(name: object) -> object:
    if not isinstance(name, str) or not re.fullmatch("[A-Z_][A-Z0-9_]{0,63}", name):
        raise InputError("Give the name of an environment variable in capitals, such as OPENAI_API_KEY, not the key.")
    return name


def _endpoint(url: object) -> object:
    parts = urlsplit(url if isinstance(url, str) else "")
    if parts.scheme not in ("http", "https") or not parts.netloc or "@" in parts.netloc or parts.query:
        raise InputError("Give a URL such as http://localhost:11434/v1, with no key in it. A key goes in api_key_env.")
    return url


Count = Annotated[int, BeforeValidator(parse_count)]
Positive = Annotated[int, BeforeValidator(parse_count), Field(gt=0)]
Share = Annotated[float, BeforeValidator(parse_share)]
Seconds = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(lambda seconds: f"{seconds:.3f}s")]
Text = Annotated[str, _text(limits.TEXT_CHARACTERS)]
Label = Annotated[str, BeforeValidator(lambda label: check_name(label, "The label").strip())]
ShareOrCount = Annotated[int | float, BeforeValidator(lambda v: parse_share(v) if is_share(v) else parse_count(v))]
Overflow = Literal["split", "rotate", "archive", "rethink", "reject"]
Period = Literal["hour", "day", "week", "month"]
FieldType = Literal["text", "integer", "number", "boolean", "list", "object"]

_PERIODS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
_TYPES = {"str": "text", "string": "text", "int": "integer", "float": "number", "bool": "boolean", "array": "list"}


class Rotation(Settings):
    older_than: Seconds | None = None
    keep_last: Count | None = None
    every: Annotated[Period, _meaning(_PERIODS)] | None = None

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if self.older_than is None and self.keep_last is None and self.every is None:
            raise InputError("Give one of older_than, keep_last or every.")
        return self


class StateField(Settings):
    type: Annotated[FieldType, _meaning(_TYPES)] = "text"
    trim: bool = False

    @classmethod
    def expand(cls, value: object) -> object:
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _trims_only_text(self) -> Self:
        if self.trim and self.type != "text":
            raise InputError("Only a text field can be trimmed. Remove trim.")
        return self


STANDARD_FIELDS: dict[str, Any] = {
    "goal": "text",
    "budget_remaining": "integer",
    "last_obs": {"trim": True},
    "last_error": {"trim": True},
    "evidence_ids": "list",
    "trace_id": "text",
}


class BlockSettings(Settings):
    description: Annotated[str, _text(limits.DESCRIPTION_CHARACTERS)] = ""
    value: Text = ""
    pinned: tuple[Text, ...] = ()
    kind: Annotated[Literal["text", "working", "state"], BeforeValidator(_word)] = "text"
    limit: Annotated[Positive, Field(le=limits.TEXT_CHARACTERS)] = 5_000
    max_tokens: Positive | None = None
    read_only: bool = False
    shared: bool = False
    parked: bool = False
    threshold: ShareOrCount | None = None
    overflow: Annotated[tuple[Overflow, ...], BeforeValidator(_words)] = ()
    rotate: Rotation | None = None
    promote_after: Positive | None = None
    sink_after: Seconds = 14 * DAY
    fields: dict[Label, StateField] = Field(default_factory=dict)

    @classmethod
    def expand(cls, value: object) -> object:
        if isinstance(value, str):
            return {"value": value}
        if not isinstance(value, dict):
            return value
        given = {setting_name(key): item for key, item in value.items() if item is not None}
        if _word(given.get("kind")) == "state" and "fields" not in given:
            return value | {"fields": STANDARD_FIELDS}
        if "max_tokens" in given and "limit" not in given:  # so that the tokens are what binds
            return value | {"limit": min(10 * parse_count(given["max_tokens"]), limits.TEXT_CHARACTERS)}
        return value

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        is_state = self.kind == "state"
        moves = self.managed or self.promote_after
        faults = {
            "reject moves nothing, so it must be the only overflow action.": self.rejects and len(self.overflow) > 1,
            "The threshold must be between 1 and the limit.": not 0 < self.threshold_share <= 1,
            "A shared block cannot split: other agents would not see the pieces.": self.shared
            and "split" in self.overflow,
            "A working block cannot be shared: recall would show an agent's own passages to the others.": self.shared
            and self.kind == "working",
            "Only a block of kind: state has fields.": self.fields and not is_state,
            "A state block takes only description, limit, max_tokens and fields.": is_state
            and (moves or self.value or self.pinned or self.shared or self.read_only),
            "The goal and the trace_id are never trimmed. Remove trim from them.": any(
                field.trim for name, field in self.fields.items() if name in ("goal", "trace_id")
            ),
        }
        for fault, found in faults.items():
            if found:
                raise InputError(fault)
        return self

    @property
    def managed(self) -> bool:
        return bool(self.overflow or self.rotate) or self.threshold is not None

    @property
    def rejects(self) -> bool:
        return "reject" in self.overflow

    @property
    def threshold_share(self) -> float:
        if self.threshold is None:
            return WARNING_SHARE
        return self.threshold if isinstance(self.threshold, float) else self.threshold / self.limit


class EmbedderChoice(Settings):
    engine: Annotated[Literal["onnx", "sentence-transformers", "none"], BeforeValidator(_word)] = "onnx"
    model: str | None = None
    query_prefix: str = ""
    passage_prefix: str = ""

    @classmethod
    def expand(cls, value: object) -> object:
        return {"engine": value} if isinstance(value, str) else value


class LlmSettings(Settings):
    model: Annotated[str, BeforeValidator(lambda name: check_name(name, "The model"))]
    base_url: Annotated[str, BeforeValidator(_endpoint)] | None = None
    api_key_env: Annotated[str, BeforeValidator(_variable_name)] | None = None

    @classmethod
    def expand(cls, value: object) -> object:
        if isinstance(value, dict):  # else pydantic's own error would quote all that was given
            return value if "model" in map(setting_name, value) else value | {"model": ""}
        return {"model": value}


class ConversationSettings(Settings):
    pruning: Annotated[Literal["fifo", "sliding_window", "summarize"], BeforeValidator(setting_name)] = "fifo"
    turns: Positive = 10
    reply: Positive | None = None
    max_message: Annotated[Positive, Field(ge=100)] | None = None
    knowledge: Count = 1_000
    knowledge_position: Annotated[Literal["beside_message", "before_history"], BeforeValidator(setting_name)] = (
        "beside_message"
    )

    @model_validator(mode="after")
    def _counts_turns_only_when_sliding(self) -> Self:
        if "turns" in self.model_fields_set and self.pruning != "sliding_window":
            raise InputError("turns applies only with pruning: sliding_window. Add that, or remove turns.")
        return self


class Definitions(Settings):
    context_window: Positive = 32_000
    reserve: Count = 0
    budget: Share = 0.8
    timezone: Annotated[str, AfterValidator(_zone_name)] = "UTC"
    embedder: EmbedderChoice = Field(default_factory=EmbedderChoice)
    llm: LlmSettings | None = None
    rethink_timeout: Seconds = 20.0
    conversation: ConversationSettings = Field(default_factory=ConversationSettings)
    blocks: Annotated[dict[Label, BlockSettings], Field(max_length=limits.BLOCKS)] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.reserve >= self.context_window:
            raise InputError("The reserve takes the whole context_window. Lower it.")
        if self.reply_tokens >= self.context_window:
            raise InputError("The conversation's reply takes the whole context_window. Lower it.")
        return self

    @cached_property
    def token_budget(self) -> int:
        return int(round((self.context_window - self.reserve) * self.budget, 6))

    @cached_property
    def reply_tokens(self) -> int:
        window, (least, most) = self.context_window, _REPLY_TOKENS
        return self.conversation.reply or min(max(window // 16, least), most, window // 4)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @cached_property
    def as_json(self) -> str:
        return self.model_dump_json(exclude_unset=True)

    @cached_property
    def counts_recalls(self) -> bool:
        return any(block.kind == "working" or block.promote_after for block in self.blocks.values())
