"""Adds up profit and loss. Play money and real money are never added together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from automaton.core.clock import HOUR, Clock
from automaton.core.database import Database
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.books import Books
from automaton.money.insiders import Insider

_MIGRATIONS = [
    """
    CREATE TABLE child_profits (
        child TEXT NOT NULL,
        hour INTEGER NOT NULL,
        at REAL NOT NULL,
        micros INTEGER NOT NULL,
        play_micros INTEGER NOT NULL,
        PRIMARY KEY (child, hour)
    ) WITHOUT ROWID;
    """
]
FROM_WALLET = {
    "purchases": accounts.PURCHASES,
    "transfers": accounts.TRANSFERS,
    "losses": accounts.LOSSES,
}


@dataclass(frozen=True)
class ProfitAndLoss:
    revenue: Usd
    expenses: Usd
    """Like `profit`, only in money of the kind that pays for thinking."""
    profit: Usd
    """With that of its descendants."""
    play_profit: Usd | None
    """In the wallet's play money, where that does not pay for thinking. Otherwise None."""
    deposits: Usd
    withdrawals: Usd
    play_deposits: Usd
    """The part of `deposits` that is play money and pays for no thinking."""
    play_withdrawals: Usd
    sent_to_children: Usd
    """Less what came back to this agent, in the same kind of money. It is no expense."""
    by_category: dict[str, Usd]
    thinking_by_cause: dict[str, Usd]

    def deposits_in_words(self) -> str:
        return beside_play_money(self.deposits - self.play_deposits, self.play_deposits)

    def withdrawals_in_words(self) -> str:
        return beside_play_money(self.withdrawals - self.play_withdrawals, self.play_withdrawals)


class ChildProfits:
    """Keeps what each child has gained or lost, with its own descendants, by the hour.

    Money that is given to a child is still the family's, wherever it is later withdrawn to. So a
    parent's profit counts what the child made of it, and not the gift.
    """

    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("child_profits", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def note(self, child: str, profit: Usd, play_profit: Usd) -> None:
        """Store the change in a child's figures since its birth, if there is one."""
        with self._database.transaction():
            known, known_play = self._sum("child = ?", child)
            if (profit, play_profit) != (known, known_play):
                now = self._clock.now()
                self._database.run(
                    "INSERT INTO child_profits VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE "
                    "SET at = ?3, micros = micros + ?4, play_micros = play_micros + ?5",
                    *(child, int(now // HOUR), now),
                    *((profit - known).micros, (play_profit - known_play).micros),
                )

    def since(self, moment: float) -> tuple[Usd, Usd]:
        """Add up all children's profit, and their play profit."""
        return self._sum("at > ?", moment)

    def _sum(self, condition: str, value: object) -> tuple[Usd, Usd]:
        sums = "coalesce(sum(micros), 0), coalesce(sum(play_micros), 0)"
        [row] = self._database.rows(f"SELECT {sums} FROM child_profits WHERE {condition}", value)
        return Usd(row[0]), Usd(row[1])


def profit_and_loss(
    books: Books,
    children: ChildProfits,
    network: str,
    *,
    wallet_apart: bool,
    purses_apart: Sequence[str],
    since: float = -math.inf,
) -> ProfitAndLoss:
    """Add up the books, without the wallets of other networks.

    What is `apart` holds money of the other kind than that which pays for thinking now.
    """

    def net(account: str) -> Usd:
        return books.net(account, since=since)

    def in_wallet(account: str) -> Usd:
        return net(accounts.on(network, account))

    def thinking(account: str) -> Usd:
        searches = (each for each in accounts.BILLED_SEARCHES if accounts.is_under(each, account))
        return net(account) - sum(map(net, searches), ZERO)

    from_wallet = {name: in_wallet(account) for name, account in FROM_WALLET.items()}
    # The seller books no revenue, so as an expense it would be a loss that the family never had.
    paid_down = net(accounts.bought_from(network, Insider.DESCENDANT))
    paid_across = net(accounts.bought_from(network, Insider.RELATIVE))
    from_wallet["purchases"] -= paid_down + paid_across
    if not from_wallet["losses"]:
        del from_wallet["losses"]
    by_category = {"inference": thinking(accounts.INFERENCE), "upkeep": net(accounts.UPKEEP)}
    if searches := sum(map(net, accounts.BILLED_SEARCHES), ZERO):
        by_category["search"] = searches
    by_category |= from_wallet
    of_children, play_of_children = children.since(since)
    moves = (accounts.TO_CHILDREN, accounts.FROM_CHILDREN)
    usdc_sent = sum(map(in_wallet, moves), paid_down)
    allowance_sent = sum((net(accounts.in_allowance(move)) for move in moves), ZERO)
    if of_children or usdc_sent or allowance_sent:
        by_category["children"] = -of_children
    revenue, spent = -in_wallet(accounts.INCOME), sum(from_wallet.values(), ZERO)
    thought_apart = {p: books.paid(accounts.INFERENCE, out_of=p, since=since) for p in purses_apart}
    expenses = sum(by_category.values(), ZERO) - sum(thought_apart.values(), ZERO)
    profit, play_profit = revenue - expenses, None
    if wallet_apart:
        expenses -= spent
        thought = thought_apart.get(accounts.wallet(network), ZERO)
        profit, play_profit = -expenses, revenue - spent - thought + play_of_children
    causes = dict.fromkeys(name.split(":")[2] for name in books.accounts(accounts.INFERENCE))
    deposited, withdrawn = -in_wallet(accounts.DEPOSITS), in_wallet(accounts.WITHDRAWALS)
    withdrawn += paid_across
    return ProfitAndLoss(
        revenue=revenue,
        expenses=expenses,
        profit=profit,
        play_profit=play_profit,
        deposits=deposited - net(accounts.GRANTS) - net(accounts.CREDIT_DEPOSITS),
        withdrawals=net(accounts.TAKEN_BACK) + withdrawn,
        play_deposits=deposited if wallet_apart else ZERO,
        play_withdrawals=withdrawn if wallet_apart else ZERO,
        sent_to_children=allowance_sent if wallet_apart else allowance_sent + usdc_sent,
        by_category=by_category,
        thinking_by_cause={cause: thinking(f"{accounts.INFERENCE}:{cause}") for cause in causes},
    )


def beside_play_money(amount: Usd, play: Usd | None) -> str:
    return f"{amount} (beside {play} in play money)" if play else str(amount)


@dataclass(frozen=True)
class Margin:
    revenue: Usd
    cost: Usd
    margin: Usd
    """Like `cost`, without play money, unless that pays for thinking."""
    play_margin: Usd | None = None
    """Its revenue less its purchases, where those are in play money that pays for no thinking."""

    @property
    def in_words(self) -> str:
        if self.play_margin is None:
            return f"{self.revenue}, at a cost of {self.cost}: a margin of {self.margin}"
        bought = self.revenue - self.play_margin
        less = f", less {bought} of purchases" if bought else ""
        thinking = f", beside {self.cost} of real thinking" if self.cost else ""
        return f"{self.revenue}{less}: a margin of {self.play_margin} in play money{thinking}"
