"""Lets the model run commands, at once or in the background."""

import json
import re
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from automaton.agent.background import (
    HOW_TO_KEEP,
    LEFT_RUNNING,
    LONGEST_SECONDS,
    Background,
    BackgroundCommand,
)
from automaton.agent.command_advice import advice_on, with_advice
from automaton.agent.policy import DISPATCHER, OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, Tool, tool
from automaton.core.address_guard import Guard
from automaton.core.clock import span
from automaton.core.text import Origin
from automaton.sandbox.bubblewrap import Bubblewrap
from automaton.sandbox.confinement import Completed, SandboxError

_USUAL_SECONDS = 120
_LOOPBACK = re.compile(r"\b(?:localhost|127\.0\.0\.1)\b")
_NOT_CONNECTED = re.compile(
    r"Failed to connect|Could(?:n't| not) connect|Connection refused|ECONNREFUSED"
    r"|ERR_CONNECTION_REFUSED|(?:localhost|127\.0\.0\.1) is (?:a private|not among)"
)
_CURL_COULD_NOT_CONNECT = 7
_LAST_BYTES = 4000
_SHARED_PORTS = "Your commands reach its ports at localhost. Your owner cannot."
_PRIVATE_PORTS = "A command that holds a secret shares no port with your other commands."
_MAY_SERVE = "If you connect to it, it is a server, and ends with your work."
_NOT_LISTENING = "A server of yours must run with background=true, and be listening by now."


@tool("computer", Risk.CAUTION, OpenTo.STRANGERS, everyday=True)
async def exec(
    context: Context,
    command: str,
    timeout_seconds: Annotated[float, Field(gt=0, le=LONGEST_SECONDS)] | None = None,
    secrets: tuple[str, ...] = (),
    background: bool = False,
) -> Result:
    """Run a shell command in the workspace (120 s by default). Returns its output, and the exit
    status unless 0. Use background for a server or a long run."""
    if background:
        return await _start(context, command, timeout_seconds or LONGEST_SECONDS, secrets)
    context.component(Background).save_logs()
    done = await context.shell.run(command, timeout_seconds or _USUAL_SECONDS, secrets=secrets)
    done = with_advice(context, command, done)
    if why := await _why_not_connected(context, command, done, lent=bool(secrets)):
        done = replace(done, refusals=(*done.refusals, why))
    text = done.report or "[no output]"
    if done.left_running:
        advice = "" if _why_no_background(context) else f" {HOW_TO_KEEP}"
        text = f"{text.rstrip()}\n[{LEFT_RUNNING}{advice}]"
    return Result(text, Effect.OBSERVED, failed=not done.succeeded)


@tool("computer", Risk.SAFE)
async def read_background(context: Context, id: int) -> Result:
    """Whether a background command still runs, its ports, and its new output."""
    return _report(context, context.component(Background).find(id))


@tool("computer", Risk.CAUTION)
async def end_background(context: Context, id: int) -> Result:
    """Stop (kill) a background command or server, and all that it started."""
    background = context.component(Background)
    await background.end(command := background.find(id))
    return _report(context, command)


async def _start(context: Context, text: str, seconds: float, secrets: tuple[str, ...]) -> Result:
    if refusal := _why_no_background(context):
        raise SandboxError(
            f"Nothing ran: {refusal}. Run it without background, where `server & sleep 1; "
            "client` works within one command."
        )
    background = context.component(Background)
    command = await background.begin(context, text, seconds, secrets)
    no_ports, result = await _why_no_ports(context), _report(context, command)
    notes = [no_ports] if no_ports else []
    if not command.last_report:
        may_serve = not (command.serves or no_ports or secrets)
        outlook = background.outlook(command) + (f" {_MAY_SERVE}" if may_serve else "")
        notes = [
            no_ports or (_PRIVATE_PORTS if secrets else _SHARED_PORTS),
            f"It may run for {span(seconds)}. {outlook}",
            f"Read: {_call(read_background, command)}, or grep {command.log.path}",
            f"End: {_call(end_background, command)}",
        ]
    notes += advice_on(context, text, result.text)
    text = "\n".join([result.text, *(f"[{note}]" for note in notes)])
    return replace(result, text=text, failed=command.ending not in (None, "exit 0"))


def _why_no_background(context: Context) -> str | None:
    if context.origin is Origin.STRANGER:
        return "work for a stranger has no background"
    if context.delegated:
        return "a subtask cannot start a background command, though it can reach those that run"
    if context.shell.remote:
        return "the background needs a local sandbox, and the owner's sandbox.backend is remote"
    return None


def _report(context: Context, command: BackgroundCommand) -> Result:
    background = context.component(Background)
    result = Result(background.report(command), Effect.OBSERVED)
    if command.last_report:
        return replace(result, once_saved=lambda: background.note_seen(command))
    return result


def _call(called: Tool, command: BackgroundCommand) -> str:
    return f"{DISPATCHER} {json.dumps({'name': called.name, 'arguments': {'id': command.id}})}"


async def _why_not_connected(
    context: Context, command: str, done: Completed, *, lent: bool
) -> str | None:
    """Explain a failure to reach loopback. The kernel refuses it, so only the words show it."""
    said = "\n".join([done.output[-_LAST_BYTES:].decode(errors="replace"), *done.refusals])
    silent = "curl" in command and (done.exit_status == _CURL_COULD_NOT_CONNECT or said == "000")
    if not (silent or _NOT_CONNECTED.search(said)) or context.origin is Origin.STRANGER:
        return None
    if context.shell.remote or not (named := _LOOPBACK.search(f"{said}\n{command}")):
        return None
    host, guard = named[0], Guard.of(context.core.settings.sandbox.network)
    own = await _why_no_ports(context) or (_PRIVATE_PORTS if lent else _NOT_LISTENING)
    if host in guard.listed:
        return f"{own} The owner's own {host} is reached only by HTTP(S), through $http_proxy."
    hosts = ",".join(["public"] * guard.public + sorted({*guard.listed, host}))
    return (
        f"{own} The sandbox hides the ports of the owner's machine. The owner can open them all "
        f"to HTTP with `automaton config set sandbox.network {hosts}`."
    )


async def _why_no_ports(context: Context) -> str | None:
    if isinstance(backend := await context.shell.backend(), Bubblewrap):
        return None
    return (
        f"No command can open a port under {backend.name}. For that the owner must install "
        "bubblewrap, and choose it in sandbox.backend."
    )


TOOLS = (exec, read_background, end_background)
