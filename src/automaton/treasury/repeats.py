"""What a restored agent may wish for a second time, not knowing that it has paid already.

The chain shows only a payee and an amount. They stand for the wish until a day after the agent has
read of them, however long it is paused. After that the same wish is a new one, such as rent.
"""

from dataclasses import asdict, dataclass, replace

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.inbox import Reason
from automaton.treasury.payments import Payment, Payments, Spend
from automaton.treasury.readings import Readings


@dataclass(frozen=True)
class _Warning:
    slot: str
    blind: bool
    """Some blocks were not searched, so any payment may be a repeat."""
    lapses_at: float | None = None


class Repeats:
    def __init__(self, core: Core, payments: Payments) -> None:
        self._core = core
        self._payments = payments

    def is_unsearched(self, network: str) -> bool:
        """Whether logs from between the backup and its restoring are still to be read."""
        database = self._core.database
        scanned_to = Readings(database).of(network).scanned_to
        if database.recall(f"lost:{network}") is None or scanned_to is None:
            return False
        last: int | None = database.recall(f"lost_through:{network}")
        return last is None or scanned_to < last

    def warn(self, network: str, text: str, *, block: int, blind: bool) -> None:
        earlier, slot = self._warning(network), f"repeats:{network}:{block}"
        self._core.inbox.post(Reason.NEWS, f"You were restored from a backup. {text}", slot=slot)
        self._keep(network, _Warning(slot, blind or bool(earlier and earlier.blind)))

    def let_lapse(self, network: str) -> None:
        warning, now = self._warning(network), self._core.clock.now()
        if warning is None or self._core.inbox.waits(warning.slot):
            return
        if warning.lapses_at is None:
            self._keep(network, replace(warning, lapses_at=now + DAY))
        elif now > warning.lapses_at:
            self._payments.conclude_all_found(network)
            self._keep(network, None)

    def twin(self, network: str, spend: Spend) -> Payment | None:
        return self._payments.found(network, spend.payee, spend.amount) if spend.payee else None

    def reason_to_ask(self, network: str, spend: Spend) -> str | None:
        if not spend.leaves_the_family or spend.ordered:
            return None
        if twin := self.twin(network, spend):
            return (
                f"the same amount was paid after the backup to this payee, perhaps for the same "
                f"thing (transaction {twin.transaction_hash})"
            )
        if (warning := self._warning(network)) and warning.blind:
            return "the blocks since the backup could not all be searched, so it may be a repeat"
        return (
            "the blocks since the backup are still being searched, so it may be a repeat"
            if self.is_unsearched(network)
            else None
        )

    def allow(self, network: str, spend: Spend) -> None:
        """The owner's approval answers for one earlier payment."""
        if twin := self.twin(network, spend):
            self._payments.conclude(twin)

    def _warning(self, network: str) -> _Warning | None:
        kept = self._core.database.recall(f"repeats:{network}")
        return _Warning(**kept) if kept else None

    def _keep(self, network: str, warning: _Warning | None) -> None:
        self._core.database.keep(f"repeats:{network}", warning and asdict(warning))
