"""Lets the model run commands."""

from typing import Annotated

from pydantic import Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool


@tool("computer", Risk.CAUTION, OpenTo.STRANGERS, everyday=True)
async def exec(
    context: Context,
    command: str,
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120,
    secrets: tuple[str, ...] = (),
) -> Result:
    """Run a shell command in the workspace (120 s by default). Returns its output, and the exit
    status unless 0."""
    done = await context.shell.run(command, timeout_seconds, secrets=secrets)
    return Result(done.report or "[no output]", Effect.OBSERVED, failed=not done.succeeded)


TOOLS = (exec,)
