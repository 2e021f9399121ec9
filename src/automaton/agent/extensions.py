"""Offers the owner's Python tools to the catalogue, and keeps their faults their own."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from pydantic import PydanticUserError

from automaton.agent.extension_api import ExtensionCall, ExtensionTool, ToolContext
from automaton.agent.policy import OpenTo, Traits
from automaton.agent.tool import (
    Context,
    Effect,
    Result,
    Tool,
    ToolOffer,
    ToolSource,
    usage_with_schema,
)
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.models.metered import Inference

GROUP = "automaton.tools"
HOST_NAMESPACE = "__main__"


@dataclass(frozen=True)
class _Runnable(Tool):
    @cached_property
    def usage(self) -> str:
        return usage_with_schema(self)


def runnable(defined: ExtensionTool, namespace: str, inference: Inference) -> Tool:
    async def run(inner: Context, /, **arguments: object) -> Result:
        async with aclosing(ExtensionCall()) as call:
            first = [ToolContext(inner, inference, call, namespace)] * defined.takes_context
            returned = await _guarded(defined, partial(defined.function, *first, **arguments))
        if isinstance(returned, str):
            # It may quote anything, so it counts as outside text.
            return Result(returned or "[no output]", Effect.OBSERVED)
        if isinstance(returned, Result) and isinstance(returned.text, str):
            return returned
        raise AutomatonError(f"{defined.name} returned {type(returned).__name__}, not text.")

    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    run.__name__, run.__doc__ = defined.name, defined.function.__doc__
    vars(run)["__signature__"] = inspect.Signature([context, *defined.parameters])
    tool = _Runnable(
        run, f"extension:{defined.category}", defined.risk, Traits(OpenTo.SUBTASKS), everyday=False
    )
    try:
        _ = tool.usage
    except (PydanticUserError, TypeError, ValueError, NameError) as error:
        raise AutomatonError(f"Its parameters are not JSON: {excerpt(str(error), 150)}") from None
    return tool


async def _guarded(defined: ExtensionTool, bound: Callable[[], Any]) -> object:
    limit = asyncio.timeout(defined.timeout_seconds)
    try:
        async with limit:
            plain = not inspect.iscoroutinefunction(defined.function)
            returned = await _in_thread(bound) if plain else bound()
            return await returned if inspect.isawaitable(returned) else returned
    except AutomatonError:
        raise
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise AutomatonError(f"{defined.name} waited for work that was cancelled.") from None
    # Left alone, an exit or an error of the extension's own database would end the runtime.
    except (Exception, SystemExit) as error:
        if limit.expired():
            raise AutomatonError(
                f"{defined.name} did not finish in {defined.timeout_seconds:g} s."
            ) from None
        raise AutomatonError(f"{defined.name} failed: {error!r}") from error


async def _in_thread(work: Callable[[], object]) -> object:
    """Run it in a daemon thread, so that a stop does not wait for a stuck tool."""
    outcome: Future[object] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except StopIteration as error:  # An asyncio future cannot carry it.
                outcome.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class Extensions(ToolSource):
    kind = "extensions"

    def __init__(self, inference: Inference, given: Sequence[ExtensionTool] = ()) -> None:
        self._inference = inference
        self._offers: dict[str, ToolOffer] = {}
        self._problems: list[str] = []
        self._add(HOST_NAMESPACE, given)
        loaded = {HOST_NAMESPACE}
        for point in sorted(entry_points(group=GROUP), key=lambda each: (each.name, each.value)):
            try:
                if point.name in loaded:
                    raise ValueError("another has that name, and they would share a store")
                self._add(point.name, _tools_in(point.load()))
                loaded.add(point.name)
            except (Exception, SystemExit) as error:
                cause = excerpt(f"{type(error).__name__}: {error}", 300)
                self._problems.append(f"The extension {point.name} ({point.value}): {cause}")

    def offers(self) -> dict[str, ToolOffer]:
        return self._offers

    def problems(self) -> list[str]:
        return list(self._problems)

    def _add(self, namespace: str, tools: Iterable[ExtensionTool]) -> None:
        for each in tools:
            label = f"the tool {each.name} of the extension {namespace}"
            offer = ToolOffer(label, cache(partial(runnable, each, namespace, self._inference)))
            if (first := self._offers.setdefault(each.name, offer)) is not offer:
                self._problems.append(f"{label} cannot be used: {first.label} has that name.")


def _tools_in(loaded: object) -> list[ExtensionTool]:
    members: Iterable[object] = loaded if isinstance(loaded, list | tuple) else [loaded]
    if isinstance(loaded, ModuleType):
        members = vars(loaded).values()
    if found := [each for each in members if isinstance(each, ExtensionTool)]:
        return found
    raise TypeError("it is not a tool, a list of tools or a module that defines some")
