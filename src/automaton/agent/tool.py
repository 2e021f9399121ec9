"""Defines a tool: an annotated function, whose docstring is all that the model knows of it."""

import inspect
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Concatenate, TypeVar

from pydantic import BaseModel, ConfigDict, create_model
from pydantic.json_schema import SkipJsonSchema

from automaton.agent.pictures import Picture
from automaton.agent.policy import CALL_TERM, OpenTo, Risk, Traits
from automaton.core.approvals import Approval, Approvals
from automaton.core.base import Core
from automaton.core.schedules import Schedules
from automaton.core.text import Exposure, Origin
from automaton.money.bank import Bank
from automaton.money.gate import Gate
from automaton.money.limits import Budget
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell

Unlisted = SkipJsonSchema()  # type: ignore[type-arg]
"""Marks an argument that is accepted, but not worth its tokens in the schema."""
T = TypeVar("T")
ARGUMENT_RULES = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

HolderOf = Callable[[str], str | None]
"""Says what already has a name, if anything does."""


class Effect(StrEnum):
    """Says what a call achieved, which is the evidence that the brakes go by."""

    NONE = "none"  # It told the agent about itself, or only spoke.
    OBSERVED = "observed"
    CHANGED = "changed"
    SLEEP = "sleep"
    REFUSED = "refused"


@dataclass(frozen=True)
class Result:
    text: str
    effect: Effect = Effect.NONE
    sender: str = ""
    """Whose text it is, where that is known."""
    once_saved: Callable[[], None] = lambda: None
    """Runs in the transaction that saves this result, so only if the model will see it."""
    exposure: Exposure = Exposure.NONE
    """What a conversation behind this result has read."""
    quoted: str | None = None
    """The part of the text that is neither ours nor the owner's. None: any of it may be."""
    failed: bool = False
    """For a command that ran, and did not succeed."""
    pictures: tuple[Picture, ...] = ()


@dataclass(frozen=True)
class Resources:
    """Holds what tools and components work with."""

    core: Core
    gate: Gate
    bank: Bank
    approvals: Approvals
    shell: Shell
    workspace: Folder
    schedules: Schedules
    components: Sequence[object]

    def component(self, kind: type[T]) -> T:
        """Find a feature's part in this agent, for that feature's own tools."""
        return next(each for each in self.components if isinstance(each, kind))


@dataclass(frozen=True)
class Context(Resources):
    """Adds the turn that is using the resources."""

    origin: Origin
    budget: Budget
    """What the calling conversation may spend on thinking."""
    wake: int = 0
    turn: int = 0
    """Both are zero outside a conversation."""
    exposure: Exposure = Exposure.NONE
    delegated: bool = False
    approved_request: Approval | None = None
    """Set when the runtime carries out a call that the owner approved."""

    @property
    def approval(self) -> Approval | None:
        """Give the owner's yes to the tool's own question, such as the gate's about a payment.

        A yes to the policy's question showed none of those terms, so the tool must still ask.
        """
        request = self.approved_request
        return None if request is None or CALL_TERM in request.terms else request

    @property
    def paying_turn(self) -> int | None:
        """Give the turn that a payment counts against. An approved call has none."""
        return None if self.approved_request else self.turn

    @property
    def job(self) -> int | None:
        return self.budget.job

    @property
    def tainted(self) -> bool:
        """Say whether what this conversation stores may have been put in its mouth."""
        return self.exposure is not Exposure.NONE


Function = Callable[Concatenate[Context, ...], Awaitable[Result]]


@dataclass(frozen=True)
class Tool:
    function: Function
    category: str
    risk: Risk
    traits: Traits
    everyday: bool
    """Whether its schema is in every request. Other tools are names in the catalogue."""
    cues: tuple[str, ...] = ()
    """How people ask for it. A cue fits a sentence that has each of its words, in any order.

    In a word, `|` parts choices, `_` joins a phrase, `*` stands for any ending, and `!` in front
    means that the sentence must not have it.
    """
    described_outside: bool = False
    """Whether a third party wrote its description."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __config__=ARGUMENT_RULES, **fields)

    @cached_property
    def full_schema(self) -> Mapping[str, Any]:
        return self.arguments.model_json_schema()

    @cached_property
    def schema(self) -> dict[str, Any]:
        """Give the schema without its bounds, since every word of it is paid for at every turn."""
        full = self.full_schema
        properties = {name: _bare(field) for name, field in full["properties"].items()}
        required = {"required": full["required"]} if "required" in full else {}
        parameters = {"type": "object", "properties": properties, **required}
        return {"name": self.name, "description": self.description, "parameters": parameters}

    @property
    def signature(self) -> str:
        parameters = self.schema["parameters"]
        listed = ", ".join(
            f"{name}{'' if name in parameters.get('required', ()) else '?'}: "
            + "|".join(map(str, field.get("enum") or [field.get("type", "any")]))
            for name, field in parameters["properties"].items()
        )
        return f"{self.name}({listed})"

    @property
    def usage(self) -> str:
        return f"{self.signature}: {self.description}"


def tool(
    category: str,
    risk: Risk,
    open_to: OpenTo = OpenTo.AGENT,
    *,
    everyday: bool = False,
    pays: bool = False,
    contacts_others: bool = False,
    changes_self: bool = False,
    needs_wallet: bool = False,
    cues: str = "",
) -> Callable[[Function], Tool]:
    """Declare a tool, with its `Traits`. The category only groups it, and grants nothing.

    Commas part its `cues`.
    """
    traits = Traits(open_to, pays, contacts_others, changes_self, needs_wallet)
    each_cue = tuple(cue for cue in cues.split(",") if cue.strip())
    return lambda function: Tool(function, category, risk, traits, everyday, each_cue)


def name_in_words(name: str) -> str:
    """Part a name's words with spaces, as the screen needs them."""
    return re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name)


def _bare(field: dict[str, Any]) -> dict[str, Any]:
    chosen = field.get("anyOf", [field])[0]
    kept = ("type", "enum", "items", "additionalProperties")
    return {key: chosen[key] for key in kept if key in chosen}


@dataclass(frozen=True)
class ToolOffer:
    label: str
    """How an error names it."""
    load: Callable[[], Tool]
    """Raises an AutomatonError if the tool is broken."""


class ToolSource(ABC):
    kind: str

    @abstractmethod
    def offers(self) -> Mapping[str, ToolOffer]:
        """List its tools by name, without starting anything."""

    def managers(self, holder_of: HolderOf) -> list[Tool]:
        """Give the built-in tools that change what it offers."""
        return []

    def entries(self, tools: list[Tool]) -> list[str]:
        """Say how the prompt lists these tools of its own."""
        return [tool.name for tool in tools]

    def problems(self) -> list[str]:
        """Tell the owner what could not even be offered."""
        return []


def usage_with_schema(tool: Tool) -> str:
    """Describe a tool with its whole schema, since its arguments may be nested."""
    compact = json.dumps(tool.full_schema, ensure_ascii=False, separators=(",", ":"))
    return f"{tool.name}: {tool.description}\nArguments: {compact}"
