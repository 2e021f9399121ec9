"""Defines the files of the agent's own tools and schedules, which the owner may also write."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import first_problem
from automaton.core.settings_file import parse_toml

MOST_SCHEDULES = 20
SCHEDULE_SUFFIX = ".toml"
# With no colon, a name cannot be one of the runtime's own schedules.
SCHEDULE_NAME = r"^[\w -]{1,64}$"

JsonType = Literal["string", "integer", "number", "boolean", "array", "object"]
ParameterName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,39}$")]
EnumValue = Annotated[str, Field(max_length=60)] | int
Payload = Annotated[str, Field(max_length=2000)]


class Definition(BaseModel):
    # A keyword that is not enforced is refused, not ignored.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, value: object) -> Self:
        if not isinstance(value, dict):
            raise AutomatonError("It must be a JSON object.")
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise AutomatonError(first_problem(error)) from None


class ArrayItems(Definition):
    type: JsonType


class Parameter(Definition):
    type: JsonType
    description: str = Field("", max_length=200)
    enum: list[EnumValue] | None = Field(None, min_length=1, max_length=20)
    items: ArrayItems | None = None
    minimum: float | None = None
    maximum: float | None = None
    default: Any = None

    @model_validator(mode="after")
    def _bounds_are_for_numbers(self) -> Self:
        bounded = (self.minimum, self.maximum) != (None, None)
        if bounded and (self.enum or self.type not in ("integer", "number")):
            raise InputError("Only a number with no enum takes a minimum or a maximum.")
        return self


class Parameters(Definition):
    """Defines the small part of JSON Schema that an own tool may use."""

    type: Literal["object"] = "object"
    properties: dict[ParameterName, Parameter] = Field({}, max_length=12)
    required: list[ParameterName] = []
    additionalProperties: Literal[False] = False

    @model_validator(mode="after")
    def _required_are_known(self) -> Self:
        if unknown := sorted(set(self.required) - set(self.properties)):
            raise InputError(f"{unknown[0]} is required, but is not among the properties.")
        return self


class ToolDefinition(Definition):
    description: str = Field(min_length=1, max_length=500)
    parameters: Parameters = Field(default_factory=Parameters)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return cls.checked(from_json(text))
        except ValueError as error:
            raise AutomatonError(f"It is not valid JSON: {error}.") from None

    @property
    def text(self) -> str:
        return json.dumps(self.model_dump(exclude_unset=True), indent=2, ensure_ascii=False) + "\n"


class ScheduleDefinition(Definition):
    schedule: str = Field(min_length=1, max_length=200)
    task: Payload | None = None
    """A reminder shows the agent this."""
    command: Payload | None = None
    """A watcher runs this."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.task is None) == (self.command is None):
            raise InputError("Give either a task or a command.")
        return self

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls.checked(parse_toml(text))

    @property
    def text(self) -> str:
        # A JSON string is a TOML string, but for the delete character.
        return "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n".replace("\x7f", "\\u007f")
            for key, value in self.model_dump(exclude_none=True).items()
        )


def schedule_path(name: str) -> str:
    return f"schedules/{name}{SCHEDULE_SUFFIX}"
