"""Gathers what an owner sees of the agent and its money. Nothing here loads a model library."""

import math
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from automaton.agent.background_list import BackgroundList, Listed
from automaton.agent.journal import Journal, Wake
from automaton.agent.wake_queue import WakeQueue
from automaton.core.base import Core
from automaton.core.clock import DAY, Clock, span, utc
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice, NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import ZERO, Usd
from automaton.core.zones import Zone
from automaton.money.funds import FLOORS, Funds, Tier
from automaton.money.gas import Gas, eth
from automaton.money.gate import Gate
from automaton.money.guards import Relatives
from automaton.money.keys import Keyring
from automaton.money.networks import NETWORKS
from automaton.money.report import Margin, ProfitAndLoss
from automaton.runtime.hooks import BEFORE_REPORT, MARGINS


class AgentState(StrEnum):
    SETUP = "setup"
    WAKING = "waking"
    RUNNING = "running"
    SLEEPING = "sleeping"
    LOW_COMPUTE = "low_compute"
    CRITICAL = "critical"
    DEAD = "dead"


class Doing(StrEnum):
    """Completes the sentence "It is …", with the one thing that matters most now."""

    PAUSED = "paused"
    STOPPED = "stopped"
    RETIRED = "retired"
    DEAD = "dead"
    NOT_RUNNING = "not running"
    BLOCKED = "unable to think"
    THINKING = "thinking"
    STARTING = "starting"
    CRITICAL = "almost out of money"
    ASLEEP = "asleep"


@dataclass(frozen=True)
class Status:
    name: str
    address: str | None
    network: str
    state: AgentState
    doing: Doing
    blocked: str | None
    """Why it cannot think, although it has a reason to."""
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
    background: list[Listed]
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
    """Holds all that a sender must get right."""

    address: str | None
    network: str
    chain_id: int | None
    token: str | None
    real_money: bool
    backed_up: bool

    @property
    def uri(self) -> str:
        """Give the EIP-681 URI, so that a wallet app fills in the chain and the token too."""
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


def current_funds(core: Core) -> Funds:
    """Give the funds with upkeep booked up to now, unless the disk is too full for that."""
    gate = Gate(core)
    with suppress(sqlite3.OperationalError):
        gate.survival.review()
    return gate.funds


def status(core: Core) -> Status:
    funds, journal = current_funds(core), Journal(core.database, core.clock)
    tier, control, running = funds.tier(), core.switch.position, core.process.running
    wake_queue, wake, now = WakeQueue(core, funds), journal.open_wake(), core.clock.now()
    blocked, where = wake_queue.blocked, funding(core)
    able = control is Control.ACTIVE and tier is not Tier.DEAD
    awake = wake if able and running and not blocked else None
    # In distress, schedules do not run.
    coming = (wake_queue.next_at(), None if tier.in_distress else wake_queue.next_reminder_at())
    soonest = min((at for at in coming if at is not None), default=None)
    next_at = blocked.retry_at if blocked else now if wake and wake.turns else soonest
    return Status(
        name=core.settings.name,
        address=where.address,
        network=where.network,
        state=_state(core, tier, awake),
        doing=doing(core, funds),
        blocked=blocked.text if blocked else None,
        control=control,
        process_running=running,
        tier=tier,
        model=getattr(core.settings.models, tier, None),
        balance=funds.balance(),
        held=funds.held(),
        purses=funds.every_purse(),
        wallet_stale=funds.cursors.of(funds.network).unreadable is not None,
        frozen=funds.frozen,
        needs_backup=where.real_money and not where.backed_up,
        burn_per_day=funds.burn_per_day(),
        runway_days=funds.runway_days(),
        turns=journal.turn_count(),
        children=len(Relatives.known_to(core.database).children),
        background=BackgroundList(core.database).all() if running else [],
        next_wake_at=utc(max(next_at, now)) if able and not awake and next_at is not None else None,
        notices=core.notices.standing(),
        last_message=next(iter(core.notices.latest(1, NoticeKind.MESSAGE)), None),
    )


def doing(core: Core, funds: Funds) -> Doing:
    if (control := core.switch.position) is not Control.ACTIVE:
        return Doing(control)
    if (tier := funds.tier()) is Tier.DEAD:
        return Doing.DEAD
    if not core.process.running:
        return Doing.NOT_RUNNING
    if WakeQueue(core, funds).blocked:
        return Doing.BLOCKED
    if Journal(core.database, core.clock).is_awake():
        return Doing.THINKING
    if core.database.recall("born_at") is None:
        return Doing.STARTING
    return Doing.CRITICAL if tier is Tier.CRITICAL else Doing.ASLEEP


def _state(core: Core, tier: Tier, awake: Wake | None) -> AgentState:
    if tier is Tier.DEAD:
        return AgentState.DEAD
    if core.database.recall("born_at") is None:
        return AgentState.SETUP
    if tier is Tier.CRITICAL:
        return AgentState.CRITICAL
    if awake is None:
        return AgentState.SLEEPING
    if not awake.turns:
        return AgentState.WAKING
    return AgentState.LOW_COMPUTE if tier is Tier.LOW_COMPUTE else AgentState.RUNNING


def report(core: Core, days: float | None = None, *, by_service: bool = True) -> Report:
    """Leave out `by_service` where it is not shown: it reads each service that was ever sold."""
    funds = current_funds(core)
    for catch_up in BEFORE_REPORT:
        catch_up(core)
    since = -math.inf if days is None else core.clock.now() - days * DAY
    margins = (of(core, funds, since) for of in MARGINS if by_service)
    return Report(
        **vars(funds.profit_and_loss(since)),
        by_service={name: sold for each in margins for name, sold in each.items()},
        gas_eth=eth(Gas(core).spent_wei(funds.network, since)),
        days=days,
        play_money=funds.network in NETWORKS and not NETWORKS[funds.network].real_money,
        balance=funds.balance(),
        burn_per_day=funds.burn_per_day(),
        runway_days=funds.runway_days(),
    )


def verify(core: Core) -> None:
    """Raise if the hash chain of the audit log or of the books is broken."""
    if (record := core.audit.first_broken()) is not None:
        raise AutomatonError(f"The audit log was altered at or before record {record}.")
    if (entry := Funds(core).books.first_broken()) is not None:
        raise AutomatonError(f"The books were altered at or before entry {entry}.")


def runway(days: float | None) -> str:
    return "unlimited" if days is None else f"{days:,.1f} days"


def state_remark(control: Control, *, running: bool) -> str:
    if control is not Control.ACTIVE:
        return f" ({control})"
    return "" if running else " (not running)"


def next_wake(status: Status, zone: Zone | None = None) -> str:
    """Say how long it is until then and, with a `zone`, at what time."""
    if status.control is not Control.ACTIVE:
        return "never" if status.control is Control.RETIRED else "when resumed"
    if status.state is AgentState.DEAD:
        return "when funded"
    if status.state is AgentState.SETUP:
        return "at `automaton run`"
    if status.doing is Doing.THINKING:
        return "now"
    if status.next_wake_at is None:
        return "when something happens"
    seconds = status.next_wake_at.timestamp() - Clock().now()
    at = f", at {zone.minute(status.next_wake_at)}" if zone else ""
    return f"in {span(seconds)}{at}" if seconds >= 1 else "now"


def what_revives(balance: Usd) -> str | None:
    """Say how much a dead agent needs, in whole cents."""
    if balance >= ZERO:
        return None
    cent = Usd.parse("0.01").micros
    clears = Usd(-(balance.micros // cent) * cent)
    lifts = clears + dict(FLOORS)[Tier.LOW_COMPUTE] + Usd(cent)
    return f"{clears} revives it, and {lifts} takes it out of the critical tier."


def purse_label(account: str) -> str:
    side, name, *network = account.split(":")
    owed = {"upkeep": "upkeep owed"}.get(name, f"owed to {name}")
    return " on ".join([name if side == "assets" else owed, *network])
