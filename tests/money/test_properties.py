"""Properties of the money type and the books."""

import contextlib
import csv
import io
import math
from decimal import Decimal
from fractions import Fraction

import pytest
from beancount import loader
from hypothesis import given
from hypothesis import strategies as st

from automaton.commands.money import write_beancount, write_csv
from automaton.core.clock import ManualClock
from automaton.core.database import Database
from automaton.core.errors import InputError
from automaton.core.usd import ZERO, Usd
from automaton.money.books import Books, Holds
from tests.support.properties import few, made_of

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


@given(st.integers(0, 999), st.characters(categories=["No"]))
def test_a_superscript_or_fraction_is_never_taken_for_a_digit(whole, mark):
    with pytest.raises(InputError):
        Usd.parse(f"{whole}{mark}")


@given(amounts, amounts, st.decimals(0, 1, places=6))
def test_arithmetic_is_that_of_exact_fractions(one, other, share):
    def exact(amount):
        return Fraction(amount.decimal)

    assert exact(one + other) == exact(one) + exact(other)
    assert exact(one - other) == exact(one) - exact(other) == -exact(other - one)
    assert (one < other) == (exact(one) < exact(other))
    assert one.scaled(share).micros == math.floor(one.micros * Fraction(share))
    assert (-one).scaled(share) == -one.scaled(share)
    assert Fraction(str(one - other).replace("$", "")) == exact(one - other)


@few
@given(st.decimals(0, 10**9, places=9))
def test_rounding_is_off_by_half_a_micro_dollar_at_most(dollars):
    assert abs(Decimal(Usd.nearest(dollars).decimal) - dollars) <= Decimal("0.0000005")


@few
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


@few
@given(
    st.lists(st.tuples(st.integers(-100, 40), st.integers(0, 9)), max_size=20), st.integers(1, 60)
)
def test_a_clock_that_is_set_back_makes_no_room_in_a_window(steps, window):
    clock = ManualClock(10_000)
    books, spent, elapsed = Books(Database(":memory:"), clock), [], 0
    for seconds, micros in steps:
        clock.advance(seconds)
        elapsed += max(seconds, 0)
        books.enter(Usd(micros), debit="spent", credit="purse", memo="")
        spent.append((elapsed, micros))
        truly = sum(micros for at, micros in spent if at > elapsed - window)
        total = Usd(sum(micros for _, micros in spent))
        assert Usd(truly) <= books.net("spent", since=clock.now() - window) <= total
        assert books.net("spent", until=clock.now()) == total
    # Nor is the room lost for longer than the window, once spending goes on.
    books.enter(Usd(1), debit="spent", credit="purse", memo="")
    clock.advance(window)
    assert books.net("spent", since=clock.now() - window) == ZERO


@few
@given(
    st.lists(
        st.tuples(st.sampled_from(["place", "post", "void"]), st.integers(0, 99), amounts),
        max_size=25,
    )
)
def test_each_hold_ends_once_and_only_a_posted_one_is_booked(steps):
    database = Database(":memory:")
    books = Books(database, ManualClock(1))
    holds, placed, waiting, booked = Holds(database, books), [], [], ZERO
    for step, pick, amount in steps:
        if step == "place" or not placed:
            placed.append(holds.place(amount, debit="z:y", credit=ACCOUNTS[pick % 4], memo=""))
            waiting.append(placed[-1])
            continue
        hold = placed[pick % len(placed)]
        twice = pytest.raises(AssertionError, match="twice")
        with contextlib.nullcontext() if hold in waiting else twice:
            holds.post(hold, amount) if step == "post" else holds.void(hold)
            waiting.remove(hold)
            booked += amount if step == "post" else ZERO
    assert holds.open() == waiting
    assert holds.meant_for("z") == sum((hold.amount for hold in waiting), ZERO)
    assert holds.taken_from("a") == sum((h.amount for h in waiting if h.credit != "ab"), ZERO)
    assert books.net("z") == booked


@few
@given(st.lists(st.tuples(amounts.filter(bool), made_of(*'"\\,;=@+-a')), min_size=1, max_size=4))
def test_other_programs_read_the_exports_whatever_the_memos_hold(moves):
    books = Books(Database(":memory:"), ManualClock(10**9))
    for amount, memo in moves:
        books.enter(amount, debit="assets:allowance", credit="income:sales", memo=memo)
    table, journal = io.StringIO(newline=""), io.StringIO()
    write_csv(books.entries(), table)
    write_beancount(books.entries(), journal)

    rows = list(csv.DictReader(io.StringIO(table.getvalue(), newline="")))
    assert [row["amount"] for row in rows] == [amount.decimal for amount, _ in moves]
    assert not any(row["memo"].startswith(tuple("=@+-")) for row in rows)
    claim = f"2100-01-01 balance Assets:Allowance {books.net('assets').decimal} ~ 0 USD\n"
    assert loader.load_string(journal.getvalue() + claim)[1] == []
