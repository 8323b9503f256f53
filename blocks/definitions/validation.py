"""How any mapping of settings is read, and how its faults are put in plain words."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from memshelf.base.errors import InputError, suggest

_PLAIN_WORDS = {
    "model_type": "This takes settings, each as `name: value`",
    "dict_type": "This takes names, each with its value",
    "tuple_type": "This takes a list, such as [a, b]",
    "bool_parsing": "Write true or false",
}


class Settings(BaseModel):
    """A mapping of settings. Letter case and hyphens in keys do not matter, and an empty value is the default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def checked(cls, **values: object) -> Self:
        """Settings from a caller's arguments."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(": ".join([*map(str, fault["loc"]), explain(fault)])) from None

    @classmethod
    def expand(cls, value: object) -> object:
        """The mapping that a shorthand stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, value: object) -> object:
        value = cls.expand({} if value is None else value)
        if not isinstance(value, dict):
            return value
        tidy = {setting_name(key): item for key, item in value.items()}
        if len(tidy) < len(value):
            raise InputError("A setting is given twice, in different spellings. Keep one.")
        for name in tidy:
            if name not in cls.model_fields:
                raise UnknownSettingError(name, suggest(name, cls.model_fields))
        return {name: item for name, item in tidy.items() if item is not None}


class UnknownSettingError(InputError):
    def __init__(self, name: str, advice: str) -> None:
        super().__init__(f"There is no such setting. {advice}")
        self.name = name


def explain(fault: ErrorDetails) -> str:
    """One of pydantic's faults, in plain words."""
    if cause := fault.get("ctx", {}).get("error"):
        return str(cause)
    return f"{_PLAIN_WORDS.get(fault['type'], fault['msg'])}, not {fault['input']!r:.60}."


def setting_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")
