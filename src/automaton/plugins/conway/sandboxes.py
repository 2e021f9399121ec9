"""Renting sandboxes, and giving them up."""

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
from automaton.plugins.conway.client import Client
from automaton.plugins.conway.credits import Credits
from automaton.plugins.conway.leases import Holder, Leases
from automaton.plugins.conway.shell import forget_mirror
from automaton.plugins.conway.spending import CreditPurchases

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
        """Of those that are large enough."""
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
        client: Client,
        credits: Credits,
        purchases: CreditPurchases,
        leases: Leases,
    ) -> None:
        self._core = core
        self._client = client
        self._credits = credits
        self._purchases = purchases
        self._leases = leases

    async def quote(self, wish: SandboxRequest) -> Size:
        sizes = await self._client.sizes()
        if size := wish.cheapest_of(sizes):
            return size
        raise AutomatonError(f"No size is that large. Conway has: {'; '.join(map(str, sizes))}.")

    async def find(self, wish: SandboxRequest) -> str | None:
        """Also one whose purchase lost its reply."""
        if (lease := self._leases.named(wish.name, wish.holder)) and not lease.sandbox:
            await self.identify()
            lease = self._leases.named(wish.name, wish.holder)
        return lease.sandbox if lease else None

    async def rent(
        self,
        wish: SandboxRequest,
        size: Size | None = None,
        *,
        approval: Approval | None = None,
        turn: int | None = None,
    ) -> str:
        """Its id. The same name again gives the same sandbox."""
        await self._credits.sync()
        if not await self.find(wish) and not self._purchases.went_through(wish.idempotency_key):
            self._credits.require_explained()
            await self._buy(wish, size or await self.quote(wish), approval, turn)
        if (found := await self.find(wish)) is None:
            raise AutomatonError(
                f"The sandbox {wish.name} was paid for, and Conway does not list it by its name. "
                "See `automaton conway sandbox list`."
            )
        self._purchases.acknowledge(wish.idempotency_key)
        return found

    async def identify(self) -> None:
        """Looks for those whose id never arrived, for as long as their purchase is kept."""
        sought = self._leases.unidentified()
        for sandbox in await self._listed() if sought else ():
            self._leases.identify(sandbox.name or "", sandbox.id)
        for lease in sought:
            idempotency_key = SandboxRequest(lease.name, lease.holder).idempotency_key
            if not self._purchases.open and not self._purchases.went_through(idempotency_key):
                self._leases.drop_unidentified(lease)

    async def take_stock(self) -> None:
        """On the owner's word, all in the account are expected to bill, whoever rented them."""
        await self.identify()
        listed = await self._listed()
        sizes = await self._client.sizes() if listed else []
        for each in listed:
            alike = SandboxRequest(
                "", Holder.OWNER, each.vcpu or 1, each.memory_mb or 1, each.disk_gb or 1
            )
            size = alike.cheapest_of(sizes)
            self._leases.take_over(each.id, size.monthly if size else ZERO)

    async def delete(self, sandbox: str) -> None:
        """Conway's list decides, since its reply may be a refusal for one that is gone."""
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

    async def give_up(self, wish: SandboxRequest) -> None:
        """Returns only if no sandbox of that name can be billing."""
        if self._purchases.open:
            await self._credits.sync()
        if sandbox := await self.find(wish):
            await self.delete(sandbox)
        elif self._leases.named(wish.name, wish.holder):
            raise AutomatonError(
                f"Conway may have made a sandbox for {wish.name}, and lists none by that name. "
                "See `automaton conway sandbox list`."
            )

    async def _listed(self) -> list[Sandbox]:
        listed = await self._client.sandboxes()
        return [each for each in listed if each.status not in ("deleted", "deleting")]

    async def _buy(
        self, wish: SandboxRequest, size: Size, approval: Approval | None, turn: int | None
    ) -> None:
        async def create() -> None:
            label = f"{wish.name}-{token_hex(4)}"
            self._leases.begin(wish.name, wish.holder, label, size.monthly)
            self._leases.identify(label, (await self._client.create_sandbox(label, size)).id)

        spend = Spend(
            PaymentKind.CLOUD,
            accounts.on(self._core.settings.network, accounts.PURCHASES),
            size.monthly,
            f"The Conway sandbox {wish.name} ({size})",
            idempotency_key=wish.idempotency_key,
            turn=turn,
            ordered=wish.holder is not Holder.AGENT,
        )
        await self._purchases.make(spend, approval, create)
