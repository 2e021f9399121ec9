"""Decides whether a tool call may run. The first denial wins.

The rules on paths and commands only explain early what the sandbox would refuse or contain anyway.
"""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from automaton.core.text import Exposure, Origin

DISPATCHER = "use_tool"
MOST_CALLS_PER_TURN = 10
CALL_TERM = "call"
"""The one term of a request that the policy, and not a tool, has put to the owner."""
_FORK_BOMB = re.compile(r"(?<![\w:])([\w:]{1,30}) ?\(\) ?\{ ?\1 ?\| ?\1 ?&")
_WIPE = re.compile(r"\brm +-[a-zA-Z]{0,4}[rR][a-zA-Z]{0,4} +\"?(/|~|\$HOME)/?\*?\"?\s*($|[;&|])")

TOOL_NAME = r"^[a-z][a-z0-9_]{0,39}$"


class Risk(StrEnum):
    SAFE = "safe"
    CAUTION = "caution"
    DANGEROUS = "dangerous"
    FORBIDDEN = "forbidden"


class OpenTo(IntEnum):
    """Says who may call a tool. Each includes those before it."""

    AGENT = 0
    SUBTASKS = 1
    STRANGERS = 2
    """Buyers' orders and strangers' messages, whose conversations have only a scratch folder."""


@dataclass(frozen=True)
class Traits:
    """Declares what a tool can do and who may call it. The policy goes by this, never by names."""

    open_to: OpenTo = OpenTo.AGENT
    pays: bool = False
    """It moves money through the gate, which asks the owner by rules of its own."""
    contacts_others: bool = False
    changes_self: bool = False
    needs_wallet: bool = False
    """It is left out of the prompt while the wallet is on no network."""

    def __post_init__(self) -> None:
        # A payment's outcome must reach a conversation that outlives a crash, or it could be made
        # again. And what a subtask has read must not speak to other agents.
        assert self.open_to is OpenTo.AGENT or not (self.pays or self.contacts_others)


class Concern(StrEnum):
    """Sorts the rules into groups, in the order in which they are asked."""

    VALIDATION = "validation"
    PATHS = "paths"
    COMMAND_SAFETY = "command safety"
    AUTHORITY = "authority"
    FINANCIAL = "financial"
    RATE_LIMITS = "rate limits"


@dataclass(frozen=True)
class Action:
    """Describes a tool call with well-formed arguments, about to run."""

    tool: str
    risk: Risk
    traits: Traits
    arguments: Mapping[str, object]
    origin: Origin
    exposure: Exposure
    delegated: bool
    position: int
    """How many calls came before it in its turn."""


@dataclass(frozen=True)
class Denial:
    """Tells the model why, and what it may do instead."""

    reason: str


@dataclass(frozen=True)
class AskOwner:
    reason: str


@dataclass(frozen=True)
class Rule:
    concern: Concern
    judge: Callable[[Action], Denial | AskOwner | None]


def decide(action: Action, rules: Sequence[Rule]) -> tuple[Concern, Denial | AskOwner] | None:
    """Give the first denial, else the first question for the owner, else None to allow."""
    question = None
    for rule in sorted(rules, key=lambda rule: list(Concern).index(rule.concern)):
        verdict = rule.judge(action)
        if isinstance(verdict, Denial):
            return rule.concern, verdict
        if verdict and not question:
            question = rule.concern, verdict
    return question


def _no_nul(action: Action) -> Denial | None:
    for name, value in action.arguments.items():
        if name != "content" and isinstance(value, str) and "\0" in value:
            return Denial(f"{name} may hold no NUL character. Leave it out.")
    return None


def _inside_the_workspace(action: Action) -> Denial | None:
    path = action.arguments.get("path")
    if action.traits.open_to < OpenTo.STRANGERS or not isinstance(path, str):
        return None
    parts = posixpath.normpath(path).split("/")
    if parts[0] != ".." or parts[1:2] == ["workspace"]:
        return None
    if parts[1:2] in (["self"], ["records"]) and action.risk is Risk.SAFE:
        return None
    return Denial(
        f"{path!r} is outside the workspace. Use a path inside it; ../self changes only through "
        "its own tools, and ../records never."
    )


def _no_self_destruction(action: Action) -> Denial | None:
    command = str(action.arguments.get("command") or "")
    if _FORK_BOMB.search(command):
        return Denial("That is a fork bomb. Start a bounded number of processes.")
    if _WIPE.search(command):
        return Denial("That would wipe the whole workspace. Remove files or folders by name.")
    return None


def not_for_strangers(tool: str) -> Denial:
    return Denial(f"A stranger's order may not use {tool}. Use the shell and its files.")


def _authority(action: Action) -> Denial | AskOwner | None:
    if action.risk is Risk.FORBIDDEN:
        return Denial(f"{action.tool} is forbidden. If the job needs it, tell your owner.")
    dangerous, open_to = action.risk is Risk.DANGEROUS, action.traits.open_to
    if action.origin is Origin.STRANGER and (dangerous or open_to < OpenTo.STRANGERS):
        return not_for_strangers(action.tool)
    if action.delegated and open_to < OpenTo.SUBTASKS:
        return Denial(f"A subtask may not use {action.tool}. Say in your result what is needed.")
    # Payments have approvals of their own, which need no guess about what the model has read.
    if dangerous and action.exposure is Exposure.SUSPECT and not action.traits.pays:
        return AskOwner("this conversation has read text that tries to steer the agent")
    return None


def _calls_per_turn(action: Action) -> Denial | None:
    if action.position >= MOST_CALLS_PER_TURN:
        return Denial(f"Only {MOST_CALLS_PER_TURN} calls run in a turn. Make this one again.")
    return None


BASIC_RULES = (
    Rule(Concern.VALIDATION, _no_nul),
    Rule(Concern.PATHS, _inside_the_workspace),
    Rule(Concern.COMMAND_SAFETY, _no_self_destruction),
    Rule(Concern.AUTHORITY, _authority),
    Rule(Concern.RATE_LIMITS, _calls_per_turn),
)
