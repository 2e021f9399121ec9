"""Adds the shop's port and public URL to what `doctor` tries."""

import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from starlette.responses import JSONResponse

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError
from automaton.core.serving import listen, serving, url_of
from automaton.features.shop import SHOP
from automaton.features.shop.location import Location
from automaton.features.shop.server import foreign_answer
from automaton.money.bank import Bank
from automaton.runtime.checks import CHECKS, NO_NETWORK, Check, CheckResult, Examination, failed, ok


async def shop(core: Core, bank: Bank, *, running: bool) -> CheckResult:
    if core.settings.network == "none":
        return NO_NETWORK
    async with AsyncExitStack() as port_stack:
        try:
            url = Location(core).local_url
            if not running:
                url = await port_stack.enter_async_context(_stand_in(core, bank))
        except AutomatonError:
            return failed(
                "Its port is taken, or its host is not this machine.",
                "Change `shop.port` or `shop.host`.",
            )
        if problem := await _not_this_shop(url, bank):
            return failed(f"Its own port {problem}.", "Change `shop.port`.")
        if not (public_url := SHOP.of(core.settings).public_url):
            return ok("Its port answers. With no `shop.public_url`, it is advertised only locally.")
        if problem := await _not_this_shop(public_url, bank):
            return failed(f"`shop.public_url` {problem}.", "Point your proxy at `shop.port`.")
    return ok("`shop.public_url` leads to its port.")


@asynccontextmanager
async def _stand_in(core: Core, bank: Bank) -> AsyncIterator[str]:
    """Answer for a moment in the agent's place, so that a proxy can be tried before it runs."""
    location = Location(core)
    # A shop that is not pinned takes any port.
    listener = listen(location.port if location.is_pinned else 0, SHOP.of(core.settings).host)
    closed = JSONResponse({"address": bank.wallet.connect().address}, 503)
    async with serving(closed, listener, guarded=True):
        yield location.local_url if location.is_pinned else url_of(listener)


async def _not_this_shop(url: str, bank: Bank) -> str | None:
    try:
        return await foreign_answer(bank, url, 10)
    except NoReplyError as error:
        return _why_no_reply(error)


def _why_no_reply(error: BaseException | None) -> str:
    if error is None:
        return "does not answer"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "has a certificate that this machine does not trust"
    if isinstance(error, socket.gaierror):
        return "has a name that DNS does not know"
    return _why_no_reply(error.__cause__ or error.__context__)


@CHECKS
def checks(exam: Examination) -> Iterator[tuple[str, Check]]:
    yield "shop", partial(shop, exam.core, exam.bank, running=exam.running)
