"""Declaring a function as a tool."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from automaton.core.errors import InputError
from automaton.persona.definitions import TOOL_NAME
from automaton.policy.engine import Risk
from automaton.tools.extensions.context import ToolContext
from automaton.tools.tool import Result

ToolFunction = Callable[..., str | Result | Awaitable[str | Result]]


@dataclass(frozen=True)
class ExtensionTool:
    """What `tool` makes of a function."""

    function: ToolFunction
    category: str
    risk: Risk
    timeout_seconds: float
    parameters: tuple[inspect.Parameter, ...]
    """Those that the model fills."""
    takes_context: bool

    @property
    def name(self) -> str:
        return self.function.__name__


def tool(
    category: str, risk: Risk, *, timeout_seconds: float = 600
) -> Callable[[ToolFunction], ExtensionTool]:
    """The function's name, docstring and annotations are all that the model knows of it."""
    if not isinstance(category, str) or not re.fullmatch(TOOL_NAME, category):
        raise InputError('Give a category of one lower-case word, as in @tool("notes", Risk.SAFE).')
    if risk not in list(Risk) or not timeout_seconds > 0:
        raise InputError(f"The risk is one of {', '.join(Risk)}, and the timeout is above zero.")

    def define(function: ToolFunction) -> ExtensionTool:
        parameters = tuple(inspect.signature(function, eval_str=True).parameters.values())
        takes_context = bool(parameters) and parameters[0].annotation is ToolContext
        own = parameters[takes_context:]
        _check(function, own)
        return ExtensionTool(function, category, Risk(risk), timeout_seconds, own, takes_context)

    return define


def _check(function: Any, parameters: tuple[inspect.Parameter, ...]) -> None:
    name = getattr(function, "__name__", repr(function))
    if not re.fullmatch(TOOL_NAME, name):
        raise InputError(f"{name}: a tool's name is up to 40 lower-case letters, digits and _.")
    if not (function.__doc__ or "").strip():
        raise InputError(f"{name} needs a docstring, which tells the model what it does.")
    for each in parameters:
        by_name = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        if not by_name or each.name.startswith("_") or each.annotation in (each.empty, ToolContext):
            raise InputError(
                f"{name} cannot take {each.name}. After an optional ToolContext, each parameter "
                "needs a type and a public name by which it can be passed."
            )
