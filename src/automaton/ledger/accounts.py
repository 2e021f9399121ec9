"""The chart of accounts. A name also stands for every account beneath it."""

ALLOWANCE = "assets:allowance"
UPKEEP_OWED = "liabilities:upkeep"
DEPOSITS = "equity:deposits"
WITHDRAWALS = "equity:withdrawals"
INCOME = "income"
EXPENSES = "expenses"
INFERENCE = "expenses:inference"
UPKEEP = "expenses:upkeep"
PURCHASES = "expenses:purchases"
TRANSFERS = "expenses:transfers"


def is_under(account: str, parent: str) -> bool:
    return account == parent or account.startswith(f"{parent}:")
