"""Renting sandboxes. Each one bills until it is deleted, so each stays in the owner's sight."""

from dataclasses import dataclass
from enum import StrEnum
from secrets import token_hex

from automaton.conway.api import RefusedError
from automaton.conway.client import Client
from automaton.conway.credits import Credits
from automaton.conway.spending import CreditPurchases
from automaton.conway.wire import Size
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.ledger import accounts
from automaton.policy.approvals import Approval
from automaton.treasury.payments import Kind, Spend

_MIGRATIONS = [
    """
    CREATE TABLE conway_sandboxes (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        holder TEXT NOT NULL,
        label TEXT NOT NULL,
        sandbox TEXT,
        UNIQUE (name, holder)
    );
    """
]
NAME_PATTERN = r"^[a-z0-9][a-z0-9-]{0,39}$"


class Holder(StrEnum):
    """The agent's tools reach only its own."""

    OWNER = "owner"
    AGENT = "agent"
    CHILD = "child"


@dataclass(frozen=True)
class Wish:
    name: str
    holder: Holder
    vcpu: int = 1
    memory_mb: int = 512
    disk_gb: int = 5

    @property
    def intent(self) -> str:
        return f"sandbox {self.holder} {self.name}"


class Sandboxes:
    def __init__(
        self, core: Core, client: Client, credits: Credits, purchases: CreditPurchases
    ) -> None:
        core.database.migrate("conway_sandboxes", _MIGRATIONS)
        self._core = core
        self._database = core.database
        self._client = client
        self._credits = credits
        self._purchases = purchases

    def holders(self) -> dict[str, Holder]:
        """Of those that this agent rented, by id."""
        rows = self._database.rows("SELECT * FROM conway_sandboxes WHERE sandbox IS NOT NULL")
        return {row["sandbox"]: Holder(row["holder"]) for row in rows}

    async def quote(self, wish: Wish) -> Size:
        """The cheapest size that is large enough."""
        sizes = await self._client.sizes()
        fitting = [
            size
            for size in sizes
            if size.vcpu >= wish.vcpu
            and size.memory_mb >= wish.memory_mb
            and size.disk_gb >= wish.disk_gb
        ]
        if not fitting:
            raise AutomatonError(
                f"No size is that large. Conway has: {'; '.join(map(str, sizes))}."
            )
        return min(fitting, key=lambda size: size.monthly)

    async def find(self, wish: Wish) -> str | None:
        """Also one whose purchase lost its reply."""
        if self._column("label", wish) and not self._column("sandbox", wish):
            await self.adopt()
        return self._column("sandbox", wish)

    async def rent(
        self,
        wish: Wish,
        size: Size | None = None,
        *,
        approval: Approval | None = None,
        turn: int | None = None,
    ) -> str:
        """Its id. The same name again gives the same sandbox."""
        await self._credits.sync()
        if not await self.find(wish) and not self._purchases.went_through(wish.intent):
            await self._buy(wish, size or await self.quote(wish), approval, turn)
        if (found := await self.find(wish)) is None:
            raise AutomatonError(
                f"The sandbox {wish.name} was paid for, and Conway does not list it by its name. "
                "See `automaton conway sandbox list`."
            )
        self._purchases.conclude(wish.intent)
        return found

    async def adopt(self) -> None:
        """Looks for those whose id never arrived, for as long as their purchase is kept."""
        rows = self._database.rows("SELECT * FROM conway_sandboxes WHERE sandbox IS NULL")
        for sandbox in await self._client.sandboxes() if rows else ():
            self._keep(sandbox.name or "", sandbox.id)
        for row in rows:
            intent = Wish(row["name"], row["holder"]).intent
            if not self._purchases.open and not self._purchases.went_through(intent):
                sql = "DELETE FROM conway_sandboxes WHERE id = ? AND sandbox IS NULL"
                self._database.run(sql, row["id"])

    async def delete(self, sandbox: str) -> None:
        """Conway's list decides, since its reply may be a refusal for one that is gone."""
        refusal = ""
        try:
            await self._client.delete_sandbox(sandbox)
        except RefusedError as error:
            refusal = f" {error}"
        listed = (each for each in await self._client.sandboxes() if each.id == sandbox)
        if any(each.status not in ("deleted", "deleting") for each in listed):
            raise AutomatonError(
                f"The sandbox {sandbox} is still there, and may still bill. Ask Conway to end it."
                + refusal
            )
        with self._database.transaction():
            self._database.run("DELETE FROM conway_sandboxes WHERE sandbox = ?", sandbox)
            self._core.notices.clear(f"conway:sandbox:{sandbox}")
            self._core.audit.record("credits", f"deleted the Conway sandbox {sandbox}")

    async def give_up(self, wish: Wish) -> None:
        """Returns only if no sandbox of that name can be billing."""
        if self._purchases.open:
            await self._credits.sync()
        if sandbox := await self.find(wish):
            await self.delete(sandbox)
        elif self._column("label", wish):
            raise AutomatonError(
                f"Conway may have made a sandbox for {wish.name}, and lists none by that name. "
                "See `automaton conway sandbox list`."
            )

    async def _buy(
        self, wish: Wish, size: Size, approval: Approval | None, turn: int | None
    ) -> None:
        async def create() -> None:
            # Its name at Conway, by which it can be found if the reply is lost.
            label = f"{wish.name}-{token_hex(4)}"
            sql = "INSERT OR REPLACE INTO conway_sandboxes (name, holder, label) VALUES (?, ?, ?)"
            self._database.run(sql, wish.name, wish.holder, label)
            self._keep(label, (await self._client.create_sandbox(label, size)).id)

        spend = Spend(
            Kind.CLOUD,
            accounts.on(self._core.settings.network, accounts.PURCHASES),
            size.monthly,
            f"The Conway sandbox {wish.name} ({size})",
            intent=wish.intent,
            turn=turn,
            ordered=wish.holder is not Holder.AGENT,
        )
        await self._purchases.make(spend, approval, create)

    def _column(self, column: str, wish: Wish) -> str | None:
        sql = f"SELECT {column} FROM conway_sandboxes WHERE name = ? AND holder = ?"
        value: str | None = self._database.value(sql, wish.name, wish.holder)
        return value

    def _keep(self, label: str, sandbox: str) -> None:
        sql = "UPDATE conway_sandboxes SET sandbox = ? WHERE label = ? AND sandbox IS NULL"
        with self._database.transaction():
            if self._database.run(sql, sandbox, label).rowcount:
                self._core.notices.tell(
                    NoticeKind.MONEY,
                    f"The Conway sandbox {label} bills monthly until it is deleted: "
                    f"`automaton conway sandbox delete {sandbox}`.",
                    standing=f"conway:sandbox:{sandbox}",
                )
