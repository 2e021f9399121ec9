"""Decides whether a tool call may run. The first denial wins.

Those on paths and commands only explain early what the sandbox would refuse or contain anyway.
"""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from automaton.core.text import Exposure, Origin

DISPATCHER = "use_tool"
MOST_CALLS_PER_TURN = 10
STRANGERS_CATEGORY = "computer"
_FORK_BOMB = re.compile(r"(?<![\w:])([\w:]{1,30}) ?\(\) ?\{ ?\1 ?\| ?\1 ?&")
_WIPE = re.compile(r"\brm +-[a-zA-Z]{0,4}[rR][a-zA-Z]{0,4} +\"?(/|~|\$HOME)/?\*?\"?\s*($|[;&|])")


class Risk(StrEnum):
    SAFE = "safe"
    CAUTION = "caution"
    DANGEROUS = "dangerous"
    FORBIDDEN = "forbidden"


class Concern(StrEnum):
    """The categories of rule, in the order in which they are asked."""

    VALIDATION = "validation"
    PATHS = "paths"
    COMMAND_SAFETY = "command safety"
    AUTHORITY = "authority"
    FINANCIAL = "financial"
    RATE_LIMITS = "rate limits"


@dataclass(frozen=True)
class Action:
    """A tool call with well-formed arguments, about to run."""

    tool: str
    category: str
    risk: Risk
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
    """None allows. The owner is asked only about what no rule denies."""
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
    if action.category != STRANGERS_CATEGORY or not isinstance(path, str):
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
    dangerous = action.risk is Risk.DANGEROUS
    if action.origin is Origin.STRANGER and (dangerous or action.category != STRANGERS_CATEGORY):
        return not_for_strangers(action.tool)
    # Payments have approvals of their own, which need no guess about what the model has read.
    if dangerous and action.exposure is Exposure.SUSPECT and action.category != "financial":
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
