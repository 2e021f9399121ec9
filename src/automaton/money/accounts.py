"""Names the accounts of the books. A name also stands for every account beneath it."""

ALLOWANCE = "assets:allowance"
CREDITS = "assets:credits"
"""Prepaid at a vendor, whose name follows."""
PLAY_CREDITS = f"{CREDITS}:practice"
UPKEEP_OWED = "liabilities:upkeep"
DEPOSITS = "equity:deposits"
GRANTS = "equity:deposits:allowance"
CREDIT_DEPOSITS = "equity:deposits:credits"
TAKEN_BACK = "equity:withdrawals:allowance"
WITHDRAWALS = "equity:withdrawals"
INCOME = "income"
EXPENSES = "expenses"
INFERENCE = "expenses:inference"
FROM_CHAT = (f"{INFERENCE}:owner:chat", f"{INFERENCE}:self:chat")
"""What jobs from a chat app cost: their answers, and the wakes of their timers."""
BILLED_SEARCHES = tuple(
    f"{each}:search" for each in (f"{INFERENCE}:owner", f"{INFERENCE}:self", *FROM_CHAT)
)
"""What a search provider bills the owner. It is limited as thinking is, and reported apart."""
UPKEEP = "expenses:upkeep"
PURCHASES = "expenses:purchases"
TRANSFERS = "expenses:transfers"
LOSSES = "expenses:losses"
# Apart, so that money which comes back makes no room under a cap. Each is kept by purse.
TO_CHILDREN = "expenses:children:sent"
FROM_CHILDREN = "expenses:children:returned"
INHERITED_DEBT = "liabilities:inherited"


def is_under(account: str, parent: str) -> bool:
    return account == parent or account.startswith(f"{parent}:")


def wallet(network: str) -> str:
    return f"assets:wallet:{network}"


def top_ups(network: str) -> str:
    """Name the account of what the wallet has paid, and is not yet seen as credits."""
    return f"assets:top-ups:{network}"


def owed_to_owner(network: str) -> str:
    """Name the debt for allowance that the wallet bought."""
    return f"liabilities:owner:{network}"


def owed_to_buyers(network: str) -> str:
    """Name the debt for orders that are paid but neither delivered nor refunded."""
    return f"liabilities:buyers:{network}"


def searches(account: str) -> str:
    """Name the part of an expense that went on web searches. Its caps thus cover them."""
    return f"{account}:search"


def bought_from(network: str, insider: str) -> str:
    """Name the part of the purchases that stayed in the family. Their caps thus cover it."""
    return f"{on(network, PURCHASES)}:{insider}"


def in_allowance(account: str) -> str:
    return f"{account}:allowance"


def on(network: str, account: str) -> str:
    """Name an account's part on one network, so that play money never mixes with real."""
    return f"{account}:{network}"


def unnamed_deposits(network: str) -> str:
    """Name the account of money that has arrived, and whose logs are still to be read."""
    return f"{on(network, DEPOSITS)}:unnamed"
