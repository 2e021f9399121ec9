"""Lets features add their own checks to the gate, and their own knowledge to reconciliation."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.features import Hook
from automaton.core.usd import Usd
from automaton.money.funds import Funds
from automaton.money.limits import Headroom
from automaton.money.payments import Payment, Payments, Spend

if TYPE_CHECKING:
    from automaton.money.chain import Block, Transfer


class PermitNeededError(AutomatonError):
    """A guard lets this much go only with a permit, which `Bank.permitted` then asks for."""

    def __init__(self, amount: Usd) -> None:
        super().__init__(f"The root of the family has not allowed {amount} to leave it.")
        self.amount = amount


class SpendGuard:
    """Runs inside the gate's transaction. It refuses by raising, and can raise no limit."""

    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        self.core = core
        self.funds = funds
        self.payments = payments

    def room_for(self, spend: Spend) -> Headroom | None:
        """Add a limit of its own, which model calls are then sized to fit."""
        return None

    def check(self, spend: Spend) -> None:
        """Refuse a spend before its limits are checked. It may be asked only as a forecast."""

    def before_signing(self, spend: Spend) -> None:
        """Refuse to let the wallet sign a spend now."""

    def reason_to_ask(self, spend: Spend) -> str | None:
        """Say why the owner must approve a spend that is within the limits."""
        return None

    def vouches(self, spend: Spend) -> bool:
        """Say whether the payee counts as listed, since the owner approved it otherwise."""
        return False

    def lists_seller(self, spend: Spend) -> bool:
        """Say whether the seller counts as listed, since the owner named it for such purchases."""
        return False

    def on_admitted(self, spend: Spend) -> None:
        """Note a spend that has passed every check, or refuse it at the last."""

    def earlier_payment(self, spend: Spend) -> Payment | None:
        """Find a payment that already did what this transfer asks for, under another key."""
        return None


class ChainObserver:
    """Hears what reconciliation finds, in the transaction that books it."""

    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        self.core = core
        self.funds = funds
        self.payments = payments

    def is_waiting(self, network: str) -> bool:
        """Say whether it needs every reading of the chain, even while the balance is unchanged."""
        return False

    def on_reading(self, network: str, block: "Block", *, first: bool) -> None:
        """Note that the wallet was read at this block."""

    def adopt(self, network: str, departures: "list[Transfer]") -> "list[Transfer]":
        """Book those unexplained departures that it can explain, and return them."""
        return []

    def review(self, network: str) -> None:
        """Follow up, now that the books have caught up with what was read."""

    def payments_in_use(self) -> Collection[int]:
        """Name the payments that it still looks up, which retention must leave."""
        return ()


SPEND_GUARDS = Hook[type[SpendGuard]]("spend_guard")
CHAIN_OBSERVERS = Hook[type[ChainObserver]]("chain_observer")


_MIGRATIONS = [
    """
    CREATE TABLE relatives (
        id INTEGER PRIMARY KEY,
        relation TEXT NOT NULL CHECK (relation IN ('parent', 'children', 'descendants')),
        address TEXT NOT NULL
    );
    INSERT INTO relatives (relation, address)
        SELECT relation.key, address.value
        FROM state, json_each(state.value) AS relation,
            json_each(state.value, '$.' || relation.key) AS address
        WHERE state.key = 'relatives' AND address.type = 'text';
    DELETE FROM state WHERE key = 'relatives';
    """
]


@dataclass(frozen=True)
class Relatives:
    parent: str | None = None
    """Its address. Only the root of a family has none."""
    children: list[str] = field(default_factory=list)
    """Those that may be funded."""
    descendants: list[str] = field(default_factory=list)
    """What they send is money coming back, not a deposit."""

    @classmethod
    def known_to(cls, database: Database) -> "Relatives":
        database.migrate("relatives", _MIGRATIONS)
        rows = database.rows("SELECT relation, address FROM relatives ORDER BY id")

        def addresses(wanted: str) -> list[str]:
            return [address for relation, address in rows if relation == wanted]

        parent = next(iter(addresses("parent")), None)
        return cls(parent, addresses("children"), addresses("descendants"))

    def keep_in(self, database: Database) -> None:
        if self == self.known_to(database):
            return
        relations = {
            "parent": [self.parent] if self.parent else [],
            "children": self.children,
            "descendants": self.descendants,
        }
        with database.transaction():
            database.run("DELETE FROM relatives")
            for relation, addresses in relations.items():
                for address in addresses:
                    database.insert("relatives", relation=relation, address=address)

    def is_descendant(self, address: str) -> bool:
        return address.lower() in (each.lower() for each in self.descendants)

    def is_near(self, address: str) -> bool:
        """Say whether it is the parent's or a child's."""
        return address.lower() in (each.lower() for each in (self.parent, *self.children) if each)
