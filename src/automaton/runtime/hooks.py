"""Declares where features take part in the owner's commands. All work while the process is down."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.database import old_ids, remove
from automaton.core.features import Hook
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.settings import Settings
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.money.funds import Funds
from automaton.money.report import Margin

if TYPE_CHECKING:
    from automaton.money.bank import Bank


@dataclass(frozen=True)
class DescendantPayout:
    name: str
    amount: Usd
    receipt: str | None


@dataclass
class FamilyPayouts:
    paid: list[DescendantPayout] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)


class FamilyControl(Protocol):
    """Carries the owner's switch and decisions to an agent's descendants.

    A method that returns a list says there whom it could not reach.
    """

    def note_halt(self, core: Core, control: Control, *, by_owner: bool) -> None:
        """Record that this agent's own switch was engaged."""

    def halt(self, home: Home, control: Control, clock: Clock | None) -> list[str]:
        """Halt all below this agent. It must work with damaged settings and books."""

    def require_free_to_resume(self, core: Core) -> None: ...

    def note_resume(self, core: Core) -> None:
        """Record that this agent's own switch is being released."""

    def resume(self, core: Core) -> list[str]: ...

    def deliver_decision(self, core: Core, descendant: str) -> None: ...

    def identify(self, core: Core, descendant: str) -> tuple[str, Address | None]:
        """Give its name and its address."""


class FamilyMoney(Protocol):
    """Takes the money of an agent's descendants for the owner."""

    def withdraw(self, core: Core, to: Address, passphrase: str | None) -> FamilyPayouts: ...

    def before_retiring(self, core: Core, to: Address | None) -> None:
        """Note where the money goes, before anyone sees this agent retired."""

    def retire(self, core: Core, to: Address | None, passphrase: str | None) -> FamilyPayouts: ...

    def out_of_reach(self, home: Home) -> list[str]:
        """Say how to empty each descendant by hand. It needs no books."""


class WithdrawalRemarks(Protocol):
    def __call__(self, core: Core, *, retiring: bool) -> Iterable[str]: ...


Forget = Callable[[Core, float], int]
"""Removes one batch of what is older than a moment, and says how many."""


@dataclass(frozen=True)
class RetentionRule:
    forget: Forget
    days: Callable[[Settings], int]


def old_rows(table: str, finished: str = "true", dated: str = "at") -> Forget:
    """Forget the rows of one table that meet the SQL condition `finished`."""

    def forget(core: Core, before: float) -> int:
        old = old_ids(core.database, table, before, finished=finished, dated=dated)
        return remove(core.database, table, old)

    return forget


RETENTION = Hook[Sequence[RetentionRule]]("retention")
"""Says how long the rows of its tables last. The rules are applied once a day."""
ON_CREATE = Hook[Callable[[Core], None]]("on_create")
"""Sets up a new agent, whose settings and database exist."""
AFTER_INIT = Hook[Callable[[Core], None]]("after_init")
"""Offers the owner a next step, at the end of `init` on a terminal."""
BEFORE_NETWORK_CHANGE = Hook[Callable[[Core], None]]("before_network_change")
"""Raises if the wallet must stay on its network for now."""
BEFORE_WITHDRAWAL = Hook[Callable[[Core, "Bank"], Awaitable[None]]]("before_withdrawal")
"""Pays what the wallet owes to others, while no process runs that would."""
WITHDRAWAL_REMARKS = Hook[WithdrawalRemarks]("withdrawal_remarks")
"""Tells the owner what a withdrawal or a retirement leaves behind, before they confirm it."""
AFTER_RESTORE = Hook[Callable[[Core], None]]("after_restore")
"""Guards against doing twice what was done after the backup, of which the books know nothing."""
BEFORE_REPORT = Hook[Callable[[Core], None]]("before_report")
"""Brings its figures in the books up to date."""
MARGINS = Hook[Callable[[Core, Funds, float], dict[str, Margin]]]("margins")
"""Gives the revenue and cost of each thing that it has sold since a moment."""
SECRETS = Hook[Callable[[Home], Iterable[str]]]("secrets")
"""Lists the secrets that it stores, so that logs and notifications can mask them."""
API_KEYS = Hook[Callable[[Settings], Iterable[str]]]("api_keys")
"""Names the variables of the keys that it uses now, which a child and a service need too."""
PUBLIC_PORTS = Hook[Callable[[Settings], Iterable[int]]]("public_ports")
"""Names the ports that strangers reach, on which the dashboard must not listen."""
FAMILY_CONTROL = Hook[FamilyControl]("family_control")
FAMILY_MONEY = Hook[FamilyMoney]("family_money")
