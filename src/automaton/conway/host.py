"""Children in Conway sandboxes, one each, rented with the root's credits."""

import asyncio
from secrets import token_hex
from typing import Any

from automaton.conway.cloud import Conway
from automaton.conway.leases import Holder
from automaton.conway.sandboxes import Wish
from automaton.conway.shipment import PROGRAM, UPLOAD, shipment
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.fields import is_local
from automaton.core.text import excerpt
from automaton.inference.models import ladder
from automaton.lineage.errands import Birth, Errand, Visit
from automaton.lineage.hosts import Host
from automaton.treasury.limits import OverLimitError
from automaton.treasury.tiers import Tier

# The child's commands run confined, and see nothing of /root but their own workspace.
_HOME, _ERRANDS = "/root/.automaton", "/root/errands"
_MEMORY_MB = 1024
_INSTALL_SECONDS, _ERRAND_SECONDS = 15 * MINUTE, 3 * MINUTE


class ConwayHost(Host):
    def __init__(self, conway: Conway) -> None:
        self._conway = conway
        self._client = conway.client
        self._one_purchase_at_a_time = asyncio.Lock()

    async def prepare(self, child: str) -> None:
        self._require_reachable_world()
        try:
            async with self._one_purchase_at_a_time:
                sandbox = await self._conway.sandboxes.rent(_place_of(child))
        except OverLimitError as error:
            raise AutomatonError(f"Its sandbox is paid in Conway credits, and {error}") from None
        await self._run(sandbox, f"mkdir -p -m 700 {_ERRANDS}")
        await self._install(sandbox)

    async def call(self, child: str, errand: str) -> str:
        """Conway has no standard input, so the errand is a file until it is opened."""
        sandbox, file = await self._sandbox_of(child), f"{_ERRANDS}/{token_hex(8)}"
        await self._client.write_file(sandbox, file, errand)
        tidy = f"find {_ERRANDS} -type f \\( -path {file} -o -mmin +10 \\) -delete"
        command = f"{{ {tidy}; {PROGRAM} kin --home {_HOME}; }} < {file}"
        return await self._run(sandbox, command, _ERRAND_SECONDS)

    async def start(self, child: str) -> None:
        """With the root's present code, if that has changed."""
        sandbox = await self._sandbox_of(child)
        await self._install(sandbox)
        quiet = f"</dev/null >/dev/null 2>{_HOME}/private/errors.log"
        await self._run(sandbox, f"setsid --fork {PROGRAM} run --home {_HOME} {quiet}")

    async def remove(self, child: str) -> None:
        await self._conway.sandboxes.give_up(_place_of(child))

    async def ask(self, child: str, errand: Errand) -> dict[str, Any]:
        """Its commands are at Conway already, so there they need a local back end."""
        ask = errand.ask
        terms = ask.terms if isinstance(ask, Birth | Visit) else None
        if terms and terms.settings.get("sandbox.backend") == "conway":
            settings = terms.settings | {"sandbox.backend": "auto"}
            terms = terms.model_copy(update={"settings": settings})
            errand = Errand(ask=ask.model_copy(update={"terms": terms}))
        return await super().ask(child, errand)

    def _require_reachable_world(self) -> None:
        """Before anything is paid."""
        settings = self._conway.core.settings
        resold = settings.models.payment == "conway"
        local_model = not resold and any(
            model.local for model in ladder(settings.models, Tier.HIGH)
        )
        if (settings.network == "practice" or local_model) and not is_local(
            settings.conway.api_url
        ):
            raise AutomatonError(
                "From Conway a child could not reach the practice network, or a model, on this "
                "machine. Choose another lineage.host."
            )

    async def _sandbox_of(self, child: str) -> str:
        if sandbox := await self._conway.sandboxes.find(_place_of(child)):
            return sandbox
        raise AutomatonError("It has no sandbox at Conway.")

    async def _install(self, sandbox: str) -> None:
        shipped = await asyncio.to_thread(shipment)
        if (await self._client.exec(sandbox, shipped.check, MINUTE)).exit_code:
            await self._client.write_file(sandbox, UPLOAD, shipped.content)
            await self._run(sandbox, shipped.install, _INSTALL_SECONDS)

    async def _run(self, sandbox: str, command: str, seconds: float = MINUTE) -> str:
        ran = await self._client.exec(sandbox, command, seconds)
        if ran.exit_code:
            said = excerpt((ran.stderr or ran.stdout)[-400:], 400)
            raise AutomatonError(f"A step failed in its Conway sandbox. {said}")
        return ran.stdout


def _place_of(child: str) -> Wish:
    return Wish(child, Holder.CHILD, memory_mb=_MEMORY_MB)
