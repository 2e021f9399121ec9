"""Checks what the agent or its owner asks to publish, before anything runs."""

import mimetypes
import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic_core import from_json

from automaton.core.errors import InputError
from automaton.core.fields import AnyCase, Host, PositiveDollars, checking_input
from automaton.core.text import excerpt
from automaton.core.usd import ZERO
from automaton.features.coding.public import checked_requirements
from automaton.features.shop import formats
from automaton.features.shop.fulfilment import SPENDING_SHARE
from automaton.features.shop.services import JSON, TEXT, Schema, Service

MOST_EXAMPLE_CHARACTERS = 2000
_FOR_COMMANDS = ("requirements", "may_buy", "order_budget", "refresh")


def _media_type(text: str) -> str:
    kind = text.partition(";")[0].strip().lower()
    if not re.fullmatch(r"[a-z]{1,20}/([a-z0-9][a-z0-9.+-]{0,100}|\*)", kind):
        raise InputError(f"{excerpt(text, 40)!r} is no media type. Give one such as image/png.")
    return kind


def _tag(text: str) -> str:
    if not re.fullmatch(r"[ -~]{1,32}", text.strip()):
        raise InputError("Indexes take tags of 1 to 32 ASCII characters.")
    return text.strip()


def _parsed(schema: Any) -> Any:
    try:
        return from_json(schema) if isinstance(schema, str) else schema
    except ValueError as error:
        raise InputError(f"It is not JSON: {error}.") from None


ServiceName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$"), AnyCase]
_MediaType = Annotated[str, AfterValidator(_media_type)]
_Schema = Annotated[Schema, BeforeValidator(_parsed), AfterValidator(formats.checked_schema)]


class ServiceDraft(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: ServiceName
    description: str = Field(min_length=1, max_length=1000)
    price: PositiveDollars
    command: str | None = Field(None, max_length=10_000)
    instructions: str | None = Field(None, max_length=10_000)
    files: list[str] | None = Field(None, max_length=200)
    example: str | None = Field(None, max_length=MOST_EXAMPLE_CHARACTERS)
    example_file: str | None = None
    slow: bool = False
    input_type: _MediaType | None = None
    output_type: _MediaType | None = None
    input_schema: _Schema | None = None
    output_schema: _Schema | None = None
    tags: list[Annotated[str, AfterValidator(_tag)]] | None = Field(None, max_length=5)
    requirements: list[str] | None = None
    may_buy: list[Host] | None = Field(None, max_length=10)
    order_budget: PositiveDollars | None = None
    refresh: str | None = Field(None, max_length=10_000)
    every: str | None = Field(None, max_length=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.command) == bool(self.instructions):
            raise InputError("Give a command or instructions, and not both.")
        if self.example is not None and self.example_file:
            raise InputError("Give an example or an example file, and not both.")
        if bool(self.refresh) != bool(self.every):
            raise InputError("Give `refresh`, a command, together with `every`, its cron schedule.")
        if {"public", "none"} & set(self.may_buy or ()):
            raise InputError("Name each host that it may buy from, such as api.example.com.")
        for side in ("input", "output"):
            kind = getattr(self, f"{side}_type")
            if getattr(self, f"{side}_schema") and kind and not formats.is_json(kind):
                raise InputError(f"A schema describes JSON, and the {side} is {kind}.")
        if self.instructions:
            if named := [name for name in _FOR_COMMANDS if getattr(self, name)]:
                raise InputError(f"`{named[0]}` is for a command, not for instructions.")
            if not all(map(formats.is_text, (self._input_type, self.output_type or TEXT))):
                raise InputError("Instructions take and give text or JSON. Files need a command.")
        return self

    @property
    def service(self) -> Service:
        """Give the service as far as it is known before a trial."""
        usual_budget = self.price.scaled(SPENDING_SHARE) if self.may_buy else ZERO
        return Service(
            name=self.name,
            description=self.description,
            price=self.price,
            command=self.command or None,
            instructions=self.instructions or None,
            example="",
            slow=self.slow,
            order_budget=self.order_budget or usual_budget,
            input_type=self._input_type,
            output_type=self.output_type or (JSON if self.output_schema else None),
            input_schema=self.input_schema,
            output_schema=self.output_schema,
            tags=list(dict.fromkeys(self.tags or ())),
            requirements=checked_requirements(self.requirements or ()),
            may_buy=sorted(set(self.may_buy or ())),
            refresh=self.refresh or None,
            every=self.every or None,
        )

    @property
    def _input_type(self) -> str:
        if self.input_type or self.input_schema:
            return self.input_type or JSON
        # One example does not show that only its own kind of picture or sound will do.
        guessed = mimetypes.guess_type(self.example_file or "")[0] or TEXT
        family = guessed.partition("/")[0]
        return f"{family}/*" if family in ("image", "audio", "video") else guessed


def draft_of(**fields: object) -> ServiceDraft:
    with checking_input():
        return ServiceDraft.model_validate(fields)
