"""Rents, finds and deletes sandboxes."""

from collections.abc import Iterable
from dataclasses import dataclass
from secrets import token_hex

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.usd import ZERO
from automaton.money import accounts
from automaton.money.payments import PaymentKind, Spend
from automaton.plugins.conway.api import ConwayRefusedError, Sandbox, Size
from automaton.plugins.conway.client import ConwayClient
from automaton.plugins.conway.credits import Credits
from automaton.plugins.conway.leases import Holder, Leases
from automaton.plugins.conway.paying import CreditPurchases
from automaton.plugins.conway.shell import forget_mirror

NAME_PATTERN = r"^[a-z0-9][a-z0-9-]{0,39}$"


@dataclass(frozen=True)
class SandboxRequest:
    name: str
    holder: Holder
    vcpu: int = 1
    memory_mb: int = 512
    disk_gb: int = 5

    @property
    def idempotency_key(self) -> str:
        return f"sandbox {self.holder} {self.name}"

    def cheapest_of(self, sizes: Iterable[Size]) -> Size | None:
        """Choose the cheapest size that is large enough."""
        fitting = (
            size
            for size in sizes
            if size.vcpu >= self.vcpu
            and size.memory_mb >= self.memory_mb
            and size.disk_gb >= self.disk_gb
        )
        return min(fitting, key=lambda size: size.monthly, default=None)


class Sandboxes:
    def __init__(
        self,
        core: Core,
        client: ConwayClient,
        credits: Credits,
        purchases: CreditPurchases,
        leases: Leases,
    ) -> None:
        self._core = core
        self._client = client
        self._credits = credits
        self._purchases = purchases
        self._leases = leases

    async def quote(self, request: SandboxRequest) -> Size:
        sizes = await self._client.sizes()
        if size := request.cheapest_of(sizes):
            return size
        raise AutomatonError(f"No size is that large. Conway has: {'; '.join(map(str, sizes))}.")

    async def find(self, request: SandboxRequest) -> str | None:
        """Give the sandbox's id, even if its purchase lost its reply."""
        if (lease := self._leases.named(request.name, request.holder)) and not lease.sandbox:
            await self.identify()
            lease = self._leases.named(request.name, request.holder)
        return lease.sandbox if lease else None

    async def rent(
        self,
        request: SandboxRequest,
        size: Size | None = None,
        *,
        approval: Approval | None = None,
        turn: int | None = None,
    ) -> str:
        """Rent a sandbox, and give its id. The same name again gives the same sandbox."""
        await self._credits.sync()
        if not await self.find(request) and not self._purchases.went_through(
            request.idempotency_key
        ):
            self._credits.require_explained()
            await self._buy(request, size or await self.quote(request), approval, turn)
        if (found := await self.find(request)) is None:
            raise AutomatonError(
                f"The sandbox {request.name} was paid for, and Conway does not list it by its "
                "name. See `automaton conway sandbox list`."
            )
        self._purchases.acknowledge(request.idempotency_key)
        return found

    async def identify(self) -> None:
        """Look for those whose id never arrived, for as long as their purchase is kept."""
        sought = self._leases.unidentified()
        for sandbox in await self._listed() if sought else ():
            self._leases.identify(sandbox.name or "", sandbox.id)
        for lease in sought:
            idempotency_key = SandboxRequest(lease.name, lease.holder).idempotency_key
            if not self._purchases.open and not self._purchases.went_through(idempotency_key):
                self._leases.drop_unidentified(lease)

    async def adopt_all(self) -> None:
        """Expect rent for every sandbox in the account, whoever rented it."""
        await self.identify()
        listed = await self._listed()
        sizes = await self._client.sizes() if listed else []
        for each in listed:
            alike = SandboxRequest(
                "", Holder.OWNER, each.vcpu or 1, each.memory_mb or 1, each.disk_gb or 1
            )
            size = alike.cheapest_of(sizes)
            self._leases.adopt(each.id, size.monthly if size else ZERO)

    async def delete(self, sandbox: str) -> None:
        """Delete a sandbox, and check Conway's list: it may refuse to delete one that is gone."""
        refusal = ""
        try:
            await self._client.delete_sandbox(sandbox)
        except ConwayRefusedError as error:
            refusal = f" {error}"
        if any(each.id == sandbox for each in await self._listed()):
            raise AutomatonError(
                f"The sandbox {sandbox} is still there, and may still bill. Ask Conway to end it."
                + refusal
            )
        forget_mirror(self._core, sandbox)
        self._leases.end(sandbox)

    async def delete_if_known(self, sandbox: str) -> None:
        """Refuse an unknown id, so that a typo cannot pass for a sandbox that stopped billing."""
        listed = [each.id for each in await self._client.sandboxes()]
        if sandbox not in listed and self._leases.holder_of(sandbox) is None:
            raise AutomatonError(
                f"There is no sandbox {sandbox}. See `automaton conway sandbox list`."
            )
        await self.delete(sandbox)

    async def release(self, request: SandboxRequest) -> None:
        """Delete a sandbox by its name. Return only if none of that name can be billing."""
        if self._purchases.open:
            await self._credits.sync()
        if sandbox := await self.find(request):
            await self.delete(sandbox)
        elif self._leases.named(request.name, request.holder):
            raise AutomatonError(
                f"Conway may have made a sandbox for {request.name}, and lists none by that name. "
                "See `automaton conway sandbox list`."
            )

    async def _listed(self) -> list[Sandbox]:
        listed = await self._client.sandboxes()
        return [each for each in listed if each.status not in ("deleted", "deleting")]

    async def _buy(
        self, request: SandboxRequest, size: Size, approval: Approval | None, turn: int | None
    ) -> None:
        async def create() -> None:
            label = f"{request.name}-{token_hex(4)}"
            self._leases.begin(request.name, request.holder, label, size.monthly)
            self._leases.identify(label, (await self._client.create_sandbox(label, size)).id)

        spend = Spend(
            PaymentKind.CLOUD,
            accounts.on(self._core.settings.network, accounts.PURCHASES),
            size.monthly,
            f"The Conway sandbox {request.name} ({size})",
            idempotency_key=request.idempotency_key,
            turn=turn,
            ordered=request.holder is not Holder.AGENT,
        )
        await self._purchases.make(spend, approval, create)
