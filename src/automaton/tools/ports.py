"""Serving the agent's own programs to the world."""

from typing import Annotated

from pydantic import Field

from automaton.core.errors import AutomatonError
from automaton.policy.approvals import ApprovalNeededError
from automaton.policy.engine import Risk
from automaton.sandbox.namespace_link import PROXY_PORT
from automaton.sandbox.ports import Exposure, Exposures
from automaton.tools.tool import Context, Effect, Result, tool

Port = Annotated[int, Field(ge=1024, le=65535)]


@tool("ports", Risk.DANGEROUS)
async def expose_port(
    context: Context, port: Port, command: Annotated[str, Field(min_length=1, max_length=400)]
) -> Result:
    """Keep an HTTP server of yours running, and open to anyone at /ports/PORT/ on your shop's
    address. command must stay in the foreground and listen on 127.0.0.1:PORT. It waits for your
    owner's approval."""
    if port == PROXY_PORT:
        raise AutomatonError(f"Port {port} is the sandbox's own. Choose another.")
    # The owner must be able to read exactly what will run.
    if not command.isprintable():
        raise AutomatonError("The command is one line of plain text. Put more in a script.")
    exposures = Exposures(context.core)
    exposures.require_room(port)
    await context.shell.backend_for_servers()
    terms = {"port": str(port), "command": command}
    if context.approval is None or context.approval.terms != terms:
        raise ApprovalNeededError(
            f"Keep a server running at /ports/{port}/: {command}",
            "whoever reaches the shop could use this server, which sees the whole workspace",
            terms,
        )
    exposure = Exposure(port, command, context.approval.id)
    exposures.add(exposure)
    return Result(
        f"It is starting at /ports/{port}/ on your shop's address. Its log is {exposure.log}.",
        Effect.CHANGED,
    )


@tool("ports", Risk.CAUTION)
async def remove_port(context: Context, port: int) -> Result:
    """End the server on an exposed port."""
    Exposures(context.core).remove(port)
    return Result(f"Port {port} is closed.", Effect.CHANGED)


TOOLS = (expose_port, remove_port)
