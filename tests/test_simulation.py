"""The simulator finds nothing in the real treasury, and finds what is planted there."""

from automaton.core.money import Usd
from automaton.ledger.holds import Holds
from automaton.treasury.payments import Payments
from tests.simulation import auditor
from tests.simulation.life import simulate


def test_no_double_payment_no_broken_cap_and_books_equal_to_the_chain(tmp_path):
    findings, counts = simulate(range(60), tmp_path)
    assert findings == {}
    assert min(counts.values()) >= 20
    assert len(counts) == 4


def test_it_catches_a_planted_double_payment(tmp_path, monkeypatch):
    monkeypatch.setattr(Payments, "unfinished", lambda *_: None)
    findings, _ = simulate(range(10), tmp_path)
    assert "double payment" in str(findings)


def test_it_catches_caps_that_forget_held_money(tmp_path, monkeypatch):
    monkeypatch.setattr(Holds, "meant_for", lambda *_: Usd(0))
    monkeypatch.setitem(auditor.CAPS, "max_hourly_transfer", 12)
    findings, _ = simulate(range(30, 90), tmp_path)
    assert "exceeded" in str(findings)
