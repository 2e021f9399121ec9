"""Says what the agent has, which tier that gives it, and how long it will last."""

import math
from dataclasses import astuple, dataclass, fields, replace
from enum import StrEnum
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.books import LEDGER_MIGRATIONS, Books, Holds
from automaton.money.networks import NETWORKS
from automaton.money.payment_methods import payment_method
from automaton.money.report import ChildProfits, ProfitAndLoss, profit_and_loss

# 0.2.0 stored no `missing_micros`. It booked nothing before it had read the logs, so all that its
# wallet lacks is missing. It read the blocks of its `unexplained_micros` again, and so do we.
_MIGRATIONS = [
    """
    CREATE TABLE sync_cursors (
        network TEXT PRIMARY KEY,
        block INTEGER,
        block_micros INTEGER NOT NULL,
        read_at REAL NOT NULL,
        advanced_at REAL NOT NULL,
        clock_lead REAL NOT NULL,
        unreadable TEXT,
        scanned_to INTEGER,
        moved_at_block INTEGER NOT NULL,
        missing_micros INTEGER NOT NULL,
        written_off_micros INTEGER NOT NULL,
        announced_micros INTEGER NOT NULL
    ) WITHOUT ROWID;
    INSERT INTO sync_cursors SELECT
        substr(key, 9),
        json_extract(value, '$.block'),
        json_extract(value, '$.block_micros'),
        json_extract(value, '$.read_at'),
        coalesce(json_extract(value, '$.advanced_at'), 0),
        coalesce(json_extract(value, '$.clock_lead'), 0),
        json_extract(value, '$.unreadable'),
        json_extract(value, '$.scanned_to'),
        coalesce(json_extract(value, '$.moved_at_block'), 0),
        coalesce(json_extract(value, '$.missing_micros'), max(0, (
            SELECT coalesce(sum(iif(debit = 'assets:wallet:' || substr(key, 9), 1, -1) * micros), 0)
            FROM entries WHERE 'assets:wallet:' || substr(key, 9) IN (debit, credit)
        ) - json_extract(value, '$.block_micros'))),
        coalesce(json_extract(value, '$.written_off_micros'), 0),
        coalesce(json_extract(value, '$.announced_micros'), 0)
        FROM state WHERE key GLOB 'reading:*';
    DELETE FROM state WHERE key GLOB 'reading:*';
    """
]
_BURN_WINDOW_SECONDS = 7 * DAY


class Tier(StrEnum):
    """Ranks a balance, richest first."""

    HIGH = "high"
    NORMAL = "normal"
    LOW_COMPUTE = "low_compute"
    CRITICAL = "critical"
    DEAD = "dead"

    @classmethod
    def of(cls, balance: Usd) -> "Tier":
        for tier, floor in FLOORS:
            if balance > floor:
                return tier
        return cls.CRITICAL if balance >= ZERO else cls.DEAD

    @property
    def in_distress(self) -> bool:
        return self in (Tier.CRITICAL, Tier.DEAD)

    def at_most(self, ceiling: "Tier") -> "Tier":
        return max(self, ceiling, key=list(Tier).index)

    def and_poorer(self) -> list["Tier"]:
        """List the living tiers from this one down."""
        return list(Tier)[list(Tier).index(self) : -1]


FLOORS = (
    (Tier.HIGH, Usd.parse("5.00")),
    (Tier.NORMAL, Usd.parse("0.50")),
    (Tier.LOW_COMPUTE, Usd.parse("0.10")),
)


@dataclass(frozen=True)
class SyncCursor:
    """Says how far one network has been read, and what was found there."""

    block: int | None = None
    """The newest confirmed block that was read."""
    block_micros: int = 0
    """The wallet's USDC at `block`."""
    read_at: float = 0
    advanced_at: float = 0
    """When `block` was first seen."""
    clock_lead: float = 0
    """Seconds by which the local clock was ahead of the newest block."""
    unreadable: str | None = None
    scanned_to: int | None = None
    """The block after which logs are still to be read. None if all have been."""
    moved_at_block: int = 0
    """The last block by which the balance had moved in a way that nothing explained at once."""
    missing_micros: int = 0
    """What the logs show to have left by no payment of the books'."""
    written_off_micros: int = 0
    """What the owner accepted as lost, and the logs have not shown yet."""
    announced_micros: int = 0
    """As much of the unnamed money as the owner has been told of."""


class SyncCursors:
    _COLUMNS = tuple(field.name for field in fields(SyncCursor))
    _SELECT = f"SELECT {', '.join(_COLUMNS)} FROM sync_cursors WHERE network = ?"
    _REPLACE = (
        f"REPLACE INTO sync_cursors (network, {', '.join(_COLUMNS)}) "
        f"VALUES (?{', ?' * len(_COLUMNS)})"
    )

    def __init__(self, database: Database) -> None:
        database.migrate("books", LEDGER_MIGRATIONS)  # The next migration reads the entries.
        database.migrate("sync_cursors", _MIGRATIONS)
        self._database = database

    def of(self, network: str) -> SyncCursor:
        return next(iter(self._database.records(SyncCursor, self._SELECT, network)), SyncCursor())

    def keep(self, network: str, cursor: SyncCursor) -> None:
        self._database.run(self._REPLACE, network, *astuple(cursor))

    def note(self, network: str, **changes: Any) -> None:
        with self._database.transaction():
            cursor = self.of(network)
            if (changed := replace(cursor, **changes)) != cursor:
                self.keep(network, changed)


class Funds:
    """Answers questions about the books and the holds, under the present settings."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.books = Books(core.database, core.clock)
        self.holds = Holds(core.database, self.books)
        self.child_profits = ChildProfits(core.database, core.clock)
        self.cursors = SyncCursors(core.database)

    @property
    def network(self) -> str:
        return self._core.settings.network

    @property
    def wallet(self) -> str:
        return accounts.wallet(self.network)

    @property
    def wallet_counts(self) -> bool:
        """Say whether the wallet is part of the balance. Play money is only if it pays to think."""
        settings = self._core.settings
        return payment_method(settings).wallet_counts(settings)

    @property
    def thinks_on_play_money(self) -> bool:
        settings = self._core.settings
        return payment_method(settings).is_play(settings)

    @property
    def allowance_counts(self) -> bool:
        return self._core.settings.models.payment == "allowance"

    @property
    def how_to_fund(self) -> str:
        return "`automaton fund 5`" if self.allowance_counts else "see `automaton wallet show`"

    def here(self, account: str) -> str:
        return accounts.on(self.network, account)

    def purses(self) -> list[str]:
        """Name the accounts that make up the balance: what can pay for thinking, and the debts."""
        settings = self._core.settings
        prepaid = payment_method(settings).prepaid(settings)
        wallet = self._wallet_and_debts() if self.wallet_counts else []
        return [*prepaid, *wallet, accounts.UPKEEP_OWED]

    def every_purse(self) -> dict[str, Usd]:
        """Give each purse's balance, also of those that do not count now, such as old wallets."""
        names = [*self.books.accounts("assets"), *self.books.accounts("liabilities")]
        return {name: self.books.net(name) for name in dict.fromkeys([*self.purses(), *names])}

    def balance(self, at: float = math.inf) -> Usd:
        return sum((self.books.net(purse, until=at) for purse in self.purses()), ZERO)

    def tier(self) -> Tier:
        return Tier.of(self.balance())

    def living_tier(self) -> Tier:
        if (tier := self.tier()) is Tier.DEAD:
            raise AutomatonError("The agent is dead.")
        return tier

    def held(self) -> Usd:
        return self.holds.taken_from("assets")

    def free(self, *purses: str) -> Usd:
        """Add up what they hold, less what is set aside. A refund on its way is already a debt."""
        held = sum((self.holds.taken_from(p) - self.holds.meant_for(p) for p in purses), ZERO)
        gone = min(self.difference(), ZERO) if self.wallet in purses else ZERO
        return sum(map(self.books.net, purses), ZERO) - held + gone

    def for_thinking(self) -> Usd:
        everything = self.free(*self.purses())
        if self.wallet_counts and self.allowance_counts and self.wallet_problem():
            return min(everything, self.free(accounts.ALLOWANCE))
        return everything

    def unspent_allowance(self) -> Usd:
        free = self.free(accounts.ALLOWANCE)
        return max(min(free, self.free(*self.purses())) if self.allowance_counts else free, ZERO)

    def free_usdc(self) -> Usd:
        """Give what the wallet holds, less its debts and holds."""
        return self.free(*self._wallet_and_debts())

    def sendable(self) -> Usd:
        """Give what can leave without taking the balance below zero."""
        free = self.free_usdc()
        return min(free, self.free(*self.purses())) if self.wallet_counts else free

    def withdrawable(self) -> Usd:
        return self.free(self.wallet, accounts.owed_to_buyers(self.network))

    def repay_owner(self, network: str, withdrawn: Usd) -> None:
        """Count a withdrawal first as payment for the allowance that the wallet bought."""
        debt, taken = accounts.owed_to_owner(network), accounts.on(network, accounts.WITHDRAWALS)
        repaid = min(withdrawn, -self.books.net(debt))
        self.books.enter(repaid, debit=debt, credit=taken, memo="Allowance paid for")

    def refundable(self) -> Usd:
        return -self.free(accounts.owed_to_buyers(self.network))

    def difference(self) -> Usd:
        """Give what the chain shows in the wallet, less what the books do."""
        return Usd(self.cursors.of(self.network).block_micros) - self.books.net(self.wallet)

    @property
    def frozen(self) -> bool:
        """Say whether the logs show money leaving that the books know nothing of."""
        return bool(self.cursors.of(self.network).missing_micros)

    def wallet_problem(self) -> str | None:
        """Say why the wallet's balance cannot be relied on."""
        cursor = self.cursors.of(self.network)
        if self.frozen:
            return "It is frozen: its books and the chain differ. See `automaton reconcile`."
        if self.difference() < ZERO and self.withdrawable() < ZERO:
            return "It holds less than it has promised. See `automaton reconcile`."
        return cursor.unreadable or ("It was never read." if cursor.block is None else None)

    def spent(self, account: str, since: float) -> Usd:
        """Add up an expense, with what is held for it."""
        return self.books.net(account, since=since) + self.holds.meant_for(account)

    def sent(self, account: str, since: float) -> Usd:
        """Add up an expense and its holds, without refunds, which may be of much older payments."""
        return self.books.debited(account, since=since) + self.holds.meant_for(account)

    def job_cost(self, job: int) -> Usd:
        """Add up its thinking and purchases, without what is only held."""
        return sum(self.books.spent_on(job).values(), ZERO)

    def job_room(self, job_id: int | None) -> Usd | None:
        """Give what is left of a job's budget, after holds. None where there is no job."""
        if (job := self._core.jobs.get(job_id)) is None:
            return None
        return job.left(self._core.settings.pace, self.job_cost(job.id) + self.held_for_job(job.id))

    def held_for_job(self, job: int) -> Usd:
        return sum((hold.amount for hold in self.holds.open() if hold.job == job), ZERO)

    def deposited(self, since: float) -> Usd:
        """Add up the deposits into the purses that count."""
        sources = [*payment_method(self._core.settings).deposits]
        sources += [self.here(accounts.DEPOSITS)] if self.wallet_counts else []
        return -sum((self.books.net(source, since=since) for source in sources), ZERO)

    def received(self) -> Usd:
        """Add up all deposits and sales so far."""
        return self.given() - self.books.net(accounts.INCOME)

    def profit_and_loss(self, since: float = -math.inf) -> ProfitAndLoss:
        credits = self.books.accounts(accounts.CREDITS)
        real = [accounts.ALLOWANCE, *(name for name in credits if name != accounts.PLAY_CREDITS)]
        real += [accounts.wallet(name) for name, each in NETWORKS.items() if each.real_money]
        play = [accounts.PLAY_CREDITS]
        play += [accounts.wallet(name) for name, each in NETWORKS.items() if not each.real_money]
        return profit_and_loss(
            self.books,
            self.child_profits,
            self.network,
            wallet_apart=self.network in NETWORKS and not self.wallet_counts,
            purses_apart=real if self.thinks_on_play_money else play,
            since=since,
        )

    def burn_per_day(self) -> Usd:
        """Give upkeep, plus the past week's other expenses less revenue. Negative is a profit."""
        now = self._core.clock.now()
        since = now - _BURN_WINDOW_SECONDS
        age = now - (self.books.opened_at() or now)
        flows = [accounts.INFERENCE]
        if self.wallet_counts:
            flows += map(self.here, (accounts.PURCHASES, accounts.TRANSFERS, accounts.INCOME))
        loss = sum((self.books.net(flow, since=since) for flow in flows), ZERO)
        # A first busy minute says little about a whole day.
        days = min(max(age, DAY), _BURN_WINDOW_SECONDS) / DAY
        return Usd(round(loss.micros / days)) + self._core.settings.upkeep_per_day

    def runway_days(self) -> float | None:
        """Say how long the balance will last. None when it is not falling."""
        balance, burn = self.balance(), self.burn_per_day()
        if balance < ZERO:
            return 0.0
        return round(balance.micros / burn.micros, 1) if burn > ZERO else None

    def given(self) -> Usd:
        """Add up all deposits so far, into any purse."""
        return -self.books.net(accounts.DEPOSITS)

    def _wallet_and_debts(self) -> list[str]:
        network = self.network
        return [self.wallet, accounts.owed_to_owner(network), accounts.owed_to_buyers(network)]
