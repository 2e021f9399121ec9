"""Writes the entries that features ask for, so that only this package writes the ledger.

None of them sends money to an outsider, which only the gate does. Each records what has already
happened, or moves allowance inside the family.
"""

from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.insiders import Insider
from automaton.money.payments import Payment, PaymentKind, Spend


def book_sale(funds: Funds, payment: Payment, *, account: str, order: int) -> None:
    """Turn a buyer's settled payment, which was a debt to them, into revenue."""
    funds.books.enter(
        payment.amount,
        debit=accounts.owed_to_buyers(payment.network),
        credit=account,
        memo=f"Order {order} delivered",
        reference=f"order:{order}",
    )


def book_insiders_order(funds: Funds, payment: Payment, insider: Insider, *, order: int) -> None:
    """Book the payment for an order as if the insider had simply sent it."""
    source = accounts.FROM_CHILDREN if insider is Insider.DESCENDANT else accounts.DEPOSITS
    funds.books.enter(
        payment.amount,
        debit=accounts.owed_to_buyers(payment.network),
        credit=accounts.on(payment.network, source),
        memo=f"Order {order} delivered to the {insider}'s wallet: not revenue",
        reference=f"order:{order}",
    )


def book_found_payment(
    funds: Funds, network: str, spend: Spend, *, transaction: str, log_index: int
) -> None:
    """Book a payment that the chain shows, and that the restored books never saw."""
    funds.books.enter(
        spend.amount,
        debit=spend.account,
        credit=accounts.wallet(network),
        memo=f"{spend.memo}, after the backup: transaction {transaction}",
        reference=f"{network}:{transaction}:{log_index}",
    )
    if spend.kind is PaymentKind.WITHDRAWAL:
        funds.repay_owner(network, spend.amount)


def receive_allowance(
    funds: Funds, amount: Usd, debt: Usd, *, returned: bool, sender: str, reference: str
) -> None:
    """Book allowance from a relative, and take over what that relative owed the owner."""
    funds.books.enter(
        amount,
        debit=accounts.ALLOWANCE,
        credit=accounts.in_allowance(accounts.FROM_CHILDREN) if returned else accounts.GRANTS,
        memo=f"Allowance from {sender}",
        reference=reference,
    )
    funds.books.enter(
        debt,
        debit=funds.here(accounts.FROM_CHILDREN),
        credit=funds.here(accounts.INHERITED_DEBT),
        memo=f"What {sender} owed the owner",
    )


def return_allowance(funds: Funds, recipient: str, *, with_debt: bool) -> tuple[Usd, Usd]:
    """Take the unspent allowance out of the books. Returns it, and the debt that goes with it."""
    books, memo = funds.books, f"Returned to {recipient}"
    left, owed = funds.unspent_allowance(), accounts.owed_to_owner(funds.network)
    # A debt of its own child's, whose USDC it has not yet seen arrive.
    inherited = funds.here(accounts.INHERITED_DEBT)
    books.enter(-books.net(inherited), debit=inherited, credit=owed, memo=memo)
    debt = -books.net(owed) if with_debt else ZERO
    books.enter(left, debit=accounts.TAKEN_BACK, credit=accounts.ALLOWANCE, memo=memo)
    books.enter(debt, debit=owed, credit=funds.here(accounts.WITHDRAWALS), memo=memo)
    return left, debt


def follow_credits(
    funds: Funds, purse: str, change: Usd, *, against: str, memo: str, reference: str | None = None
) -> None:
    """Book a rise or a fall of prepaid credits, as their vendor's balance shows it."""
    debit, credit = (purse, against) if change > ZERO else (against, purse)
    size = max(change, -change)
    funds.books.enter(size, debit=debit, credit=credit, memo=memo, reference=reference)


def close_top_ups(funds: Funds, vendor: str) -> None:
    """Book what was paid for credits but never arrived, or arrived but was never paid."""
    transit = accounts.top_ups(funds.network)
    left = funds.books.net(transit)
    if left > ZERO:
        memo = "A top-up that never arrived, written off by the owner"
        funds.books.enter(left, debit=funds.here(accounts.LOSSES), credit=transit, memo=memo)
    else:
        memo = f"A top-up that {vendor} never collected"
        funds.books.enter(-left, debit=transit, credit=accounts.CREDIT_DEPOSITS, memo=memo)
