"""An extension's function in the form that the executor runs. Its faults stay its own."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from pydantic import PydanticUserError

from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.inference.metered import Inference
from automaton.tools.extensions.context import Call, ToolContext
from automaton.tools.extensions.definition import ExtensionTool
from automaton.tools.source import usage_with_schema
from automaton.tools.tool import Context, Effect, Result, Tool


@dataclass(frozen=True)
class _Runnable(Tool):
    @cached_property
    def usage(self) -> str:
        return usage_with_schema(self, self.arguments.model_json_schema())


def runnable(defined: ExtensionTool, namespace: str, inference: Inference) -> Tool:
    async def run(inner: Context, /, **arguments: object) -> Result:
        async with aclosing(Call()) as call:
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
    # Policy gives rights by category: `computer` would admit strangers, `financial` skip a check.
    tool = _Runnable(run, f"extension:{defined.category}", defined.risk, everyday=False)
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
    """Not in the loop's pool, which is joined at exit: a stop does not wait for a stuck tool."""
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
