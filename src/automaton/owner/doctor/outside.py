"""The steps that reach the chain, the shop's door and Conway."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from starlette.responses import JSONResponse

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE, span
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError, Request
from automaton.core.serving import listen, serving, url_of
from automaton.owner.doctor.findings import Outcome, failed, ok, skipped, warning
from automaton.sandbox.confinement import SandboxError
from automaton.shop.location import Location
from automaton.treasury.bank import Bank
from automaton.wallet.errors import ChainError, NodeRefusedError, StaleNodeError

_TOLERATED_SECONDS = 2 * MINUTE
_COMMAND_SECONDS = 30
_SET_THE_CLOCK = "Set the clock, and turn on network time."
_ADD_A_NODE = "Add another node to `chain.rpc_url`."
_NO_NETWORK = skipped("The wallet is on no network.")


async def chain(core: Core, bank: Bank) -> Outcome:
    if (network := core.settings.network) == "none":
        return _NO_NETWORK
    try:
        no_logs = await bank.reconcile()
    except StaleNodeError:
        return failed("The node is stale: it shows no new blocks.", _ADD_A_NODE)
    except NodeRefusedError:
        return failed("The node answers, but with errors.", "Set `chain.rpc_url` to another node.")
    except ChainError as error:
        if other := re.search(r"serves chain (\d{1,12})\b", str(error)):
            return failed(
                f"The node serves chain {other[1]}, not {network}.", "Mend `chain.rpc_url`."
            )
        start = "Start `automaton practice serve`" if network == "practice" else "Go online"
        return failed(
            "The wallet cannot be read from the node.", f"{start}, or mend `chain.rpc_url`."
        )
    if no_logs:
        return warning("The node gives no logs, so deposits and losses go unnamed.", _ADD_A_NODE)
    return ok(f"The wallet was read on {network}.")


def clock(core: Core, bank: Bank) -> Outcome:
    """After `chain`, whose newest block is the best witness."""
    now = core.clock.now()
    newest = max((record.at.timestamp() for record in core.audit.latest(1)), default=now)
    block_at = core.settings.network != "none" and bank.wallet.connect().chain.latest_timestamp
    if not block_at:
        if newest > now + _TOLERATED_SECONDS:
            return failed(f"It is {span(newest - now)} behind the audit log.", _SET_THE_CLOCK)
        return ok("It is not behind the audit log. There is no chain to compare it with.")
    if abs(lead := now - block_at) <= _TOLERATED_SECONDS:
        return ok("It agrees with the chain's newest block.")
    # Behind, it signs payments that have all but expired. Far ahead, it signs none.
    verdict = warning if 0 < lead <= HOUR else failed
    side = "ahead of" if lead > 0 else "behind"
    mend = f"{_SET_THE_CLOCK} If it is right, change `chain.rpc_url`."
    return verdict(f"It is {span(abs(lead))} {side} the chain's newest block.", mend)


async def conway_sandbox(core: Core, bank: Bank) -> Outcome:
    """Without the workspace, which a running agent may be copying there."""
    from automaton.conway.cloud import Conway

    cloud, sandbox = Conway(core, bank), core.settings.conway.sandbox_id or ""
    try:
        cloud.shell.describe()
    except SandboxError:
        mend = "It needs `conway.sandbox_id`, and `sandbox.network` set to public."
        return failed("The settings let no command run at Conway.", mend)
    with suppress(AutomatonError):
        ran = await cloud.client.exec(sandbox, "python3 -c 'print(6 * 7)'", _COMMAND_SECONDS)
        if ran.stdout.strip() == "42":
            return ok("Conway's sandbox ran a command.")
    return failed("Conway's sandbox ran no command.", "See `automaton conway sandbox list`.")


async def shop(core: Core, bank: Bank, *, running: bool) -> Outcome:
    if core.settings.network == "none":
        return _NO_NETWORK
    async with AsyncExitStack() as door:
        try:
            url = Location(core).local_url
            if not running:
                url = await door.enter_async_context(_stand_in(core, bank))
        except AutomatonError:
            return failed(
                "Its port is taken, or its host is not this machine.",
                "Change `shop.port` or `shop.host`.",
            )
        if problem := await _not_this_shop(url, bank):
            return failed(f"Its own port {problem}.", "Change `shop.port`.")
        if not (public_url := core.settings.shop.public_url):
            return ok("Its port answers. With no `shop.public_url`, it is advertised only locally.")
        if problem := await _not_this_shop(public_url, bank):
            return failed(f"`shop.public_url` {problem}.", "Point your proxy at `shop.port`.")
    return ok("`shop.public_url` leads to its port.")


@asynccontextmanager
async def _stand_in(core: Core, bank: Bank) -> AsyncIterator[str]:
    """Answers for a moment in the agent's place, so that a proxy can be tried before it runs."""
    location = Location(core)
    # A shop that is not pinned takes any port.
    listener = listen(location.port if location.is_pinned else 0, core.settings.shop.host)
    closed = JSONResponse({"address": bank.wallet.connect().address}, 503)
    async with serving(closed, listener, guarded=True):
        yield location.local_url if location.is_pinned else url_of(listener)


async def _not_this_shop(url: str, bank: Bank) -> str | None:
    try:
        reply = await bank.wallet.http.send(Request("GET", f"{url}/services", timeout_seconds=10))
    except NoReplyError:
        return "does not answer"
    ours = reply.json_object().get("address") == bank.wallet.connect().address
    return None if ours else f"answers HTTP {reply.status}, but not with this shop"
