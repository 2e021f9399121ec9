"""Properties of the money type and the books."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from automaton.core.clock import ManualClock
from automaton.core.database import Database
from automaton.core.errors import InputError
from automaton.core.money import ZERO, Usd
from automaton.ledger.books import Books

amounts = st.integers(0, 10**15).map(Usd)
ACCOUNTS = ["a", "a:b", "a:b:c", "ab", "z:y"]


@given(amounts)
def test_every_form_of_an_amount_reads_back(amount):
    whole, micros = divmod(amount.micros, 10**6)
    for form in (amount.decimal, amount.short, str(amount), f"{whole:,}.{micros:06}"):
        assert Usd.parse(form) == amount


@given(st.text("0123456789.,$-+e USDC\u00a0\uff15", max_size=12) | st.text())
def test_any_text_is_an_amount_or_a_clear_refusal(typed):
    with contextlib.suppress(InputError):
        assert ZERO <= Usd.parse(typed) <= Usd(10**15)


@given(
    st.lists(st.tuples(st.permutations(ACCOUNTS), amounts, st.integers(0, 3)), max_size=30),
    st.integers(0, 60),
    st.integers(0, 60),
)
def test_running_totals_equal_plain_sums_over_any_window(moves, since, length):
    clock = ManualClock(1)
    books, made = Books(Database(":memory:"), clock), []
    for (debit, credit, *_), amount, seconds in moves:
        clock.advance(seconds)
        books.enter(amount, debit=debit, credit=credit, memo="")
        made += [(clock.now(), debit, amount.micros), (clock.now(), credit, -amount.micros)]
    for parent in ["a", "a:b", "ab", "z"]:
        expected = sum(
            micros
            for at, account, micros in made
            if since < at <= since + length and f"{account}:".startswith(f"{parent}:")
        )
        assert books.net(parent, since=since, until=since + length) == Usd(expected)
    assert books.net("a") + books.net("ab") + books.net("z") == ZERO
    assert books.first_broken() is None
