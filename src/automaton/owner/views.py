"""What an owner sees. Nothing here loads a model library."""

import math
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.clock import DAY, utc
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.money import Usd
from automaton.core.notices import Notice, NoticeKind
from automaton.ledger.report import ProfitAndLoss
from automaton.mind.agenda import Agenda
from automaton.mind.journal import Journal, Turn, Wake
from automaton.shop.figures import Margin, margin_of
from automaton.shop.services import Services
from automaton.treasury.funds import Funds
from automaton.treasury.gas import Gas, eth
from automaton.treasury.gate import Treasury
from automaton.treasury.payments import Payment
from automaton.treasury.relatives import Relatives
from automaton.treasury.tiers import Tier
from automaton.wallet.keys import Keyring
from automaton.wallet.networks import NETWORKS


class State(StrEnum):
    SETUP = "setup"
    WAKING = "waking"
    RUNNING = "running"
    SLEEPING = "sleeping"
    LOW_COMPUTE = "low_compute"
    CRITICAL = "critical"
    DEAD = "dead"


@dataclass(frozen=True)
class Status:
    name: str
    address: str | None
    network: str
    state: State
    control: Control
    process_running: bool
    tier: Tier
    model: str | None
    balance: Usd
    held: Usd
    purses: dict[str, Usd]
    wallet_stale: bool
    """The chain cannot be read, so the wallet's purse is the last one known."""
    frozen: bool
    needs_backup: bool
    burn_per_day: Usd
    runway_days: float | None
    turns: int
    children: int
    next_wake_at: datetime | None
    notices: list[Notice]
    """Conditions that still hold."""
    last_message: Notice | None


@dataclass(frozen=True)
class Report(ProfitAndLoss):
    by_service: dict[str, Margin]
    gas_eth: str
    """Outside the balance, and so outside the expenses."""
    days: float | None
    play_money: bool
    """Whether sales, purchases and transfers are in play money."""
    balance: Usd
    burn_per_day: Usd
    runway_days: float | None


@dataclass(frozen=True)
class Funding:
    """All that a sender must get right, together."""

    address: str | None
    network: str
    chain_id: int | None
    token: str | None
    real_money: bool
    backed_up: bool

    @property
    def uri(self) -> str:
        """By EIP-681, so that a wallet app fills in the chain and the token too."""
        return f"ethereum:{self.token}@{self.chain_id}/transfer?address={self.address}"


def funding(core: Core) -> Funding:
    name, keyring = core.settings.network, Keyring(core)
    network = NETWORKS.get(name)
    return Funding(
        address=keyring.addresses().get(name),
        network=name,
        chain_id=network.chain_id if network else None,
        token=network.usdc if network else None,
        real_money=bool(network and network.real_money),
        backed_up=keyring.backed_up(name),
    )


def payment_record(payment: Payment) -> dict[str, object]:
    signed = payment.authorization
    return {
        "amount": payment.amount,
        "to": signed.payee,
        "nonce": signed.nonce,
        "transaction": payment.transaction_hash,
    }


def current_funds(core: Core) -> Funds:
    """With upkeep booked up to now, unless the disk is too full for that."""
    treasury = Treasury(core)
    with suppress(sqlite3.OperationalError):
        treasury.survival.review()
    return treasury.funds


def status(core: Core) -> Status:
    funds, journal = current_funds(core), Journal(core.database, core.clock)
    tier, control, running = funds.tier(), core.switch.position, core.process.running
    agenda, wake, now = Agenda(core, funds), journal.open_wake(), core.clock.now()
    obstacle, where = agenda.obstacle, funding(core)
    able = control is Control.ACTIVE and tier is not Tier.DEAD
    awake = wake if able and running and not obstacle else None
    next_at = obstacle.retry_at if obstacle else now if wake and wake.turns else agenda.next_at()
    return Status(
        name=core.settings.name,
        address=where.address,
        network=where.network,
        state=_state(core, tier, awake),
        control=control,
        process_running=running,
        tier=tier,
        model=getattr(core.settings.models, tier, None),
        balance=funds.balance(),
        held=funds.held(),
        purses=funds.every_purse(),
        wallet_stale=funds.readings.of(funds.network).unreadable is not None,
        frozen=funds.frozen,
        needs_backup=where.real_money and not where.backed_up,
        burn_per_day=funds.burn_per_day(),
        runway_days=funds.runway_days(),
        turns=journal.turn_count(),
        children=len(Relatives.known_to(core.database).children),
        next_wake_at=utc(max(next_at, now)) if able and not awake and next_at is not None else None,
        notices=core.notices.standing(),
        last_message=next(iter(core.notices.latest(1, NoticeKind.MESSAGE)), None),
    )


def _state(core: Core, tier: Tier, awake: Wake | None) -> State:
    if tier is Tier.DEAD:
        return State.DEAD
    if core.database.recall("born_at") is None:
        return State.SETUP
    if tier is Tier.CRITICAL:
        return State.CRITICAL
    if awake is None:
        return State.SLEEPING
    if not awake.turns:
        return State.WAKING
    return State.LOW_COMPUTE if tier is Tier.LOW_COMPUTE else State.RUNNING


def report(core: Core, days: float | None = None) -> Report:
    funds = current_funds(core)
    if Relatives.known_to(core.database).descendants:
        from automaton.lineage.kin import Kin  # `status` should not wait for it to load.

        # A family that has not run since an upgrade has its figures only in the register.
        with suppress(sqlite3.OperationalError):
            Kin(core).note_profits()
    since = -math.inf if days is None else core.clock.now() - days * DAY
    return Report(
        **vars(funds.profit_and_loss(since)),
        by_service={
            s.name: margin_of(funds, s, since) for s in Services(core.database).ever_sold()
        },
        gas_eth=eth(Gas(core).spent_wei(funds.network, since)),
        days=days,
        play_money=funds.network in NETWORKS and not NETWORKS[funds.network].real_money,
        balance=funds.balance(),
        burn_per_day=funds.burn_per_day(),
        runway_days=funds.runway_days(),
    )


def turn_record(turn: Turn) -> dict[str, object]:
    """A turn as scripts see it, without the brakes' bookkeeping."""
    tools = [{"name": c.name, "arguments": c.arguments, "result": c.result} for c in turn.calls]
    return {key: value for key, value in vars(turn).items() if key != "calls"} | {"tools": tools}


def verify(core: Core) -> None:
    if (record := core.audit.first_broken()) is not None:
        raise AutomatonError(f"The audit log was altered at or before record {record}.")
    if (entry := Funds(core).books.first_broken()) is not None:
        raise AutomatonError(f"The books were altered at or before entry {entry}.")
