"""Keeps buyers whole when the owner withdraws, retires the agent or changes its network."""

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.features.shop.orders import RESULTS_KEPT_DAYS, Orders
from automaton.features.shop.settlement import Settlement
from automaton.money.bank import Bank
from automaton.runtime.hooks import BEFORE_NETWORK_CHANGE, BEFORE_WITHDRAWAL, WITHDRAWAL_REMARKS


@BEFORE_NETWORK_CHANGE
def require_no_open_orders(core: Core) -> None:
    if Orders(core.database, core.clock).open():
        raise AutomatonError(
            f"Payments or orders on {core.settings.network} are still open. "
            "Let the agent run until they are not."
        )


@BEFORE_WITHDRAWAL
async def close_open_orders(core: Core, bank: Bank) -> None:
    if Orders(core.database, core.clock).open():
        await bank.sync()
        await Settlement(core, bank).close_orders()


@WITHDRAWAL_REMARKS
def uncollected_results(core: Core, *, retiring: bool) -> list[str]:
    if not retiring or not (results := Orders(core.database, core.clock).count_results()):
        return []
    return [
        f"Buyers can still collect {results:,} paid results, which retiring ends. To let them, "
        f"withdraw the services and keep it running for {RESULTS_KEPT_DAYS} days."
    ]
