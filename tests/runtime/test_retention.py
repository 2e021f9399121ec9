"""What goes with age, and what never does."""

import json
import os
import re
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

import automaton
from automaton.core import audit, clock_jumps, database
from automaton.core.clock import DAY
from automaton.core.home import scratch_folder
from automaton.money import payments
from automaton.runtime import retention
from docs.generate import read
from tests.support.market import Seller
from tests.support.provider import HANG_UP, Raw, call, say
from tests.support.shop import post, signed


@pytest.fixture(autouse=True)
def small_numbers(monkeypatch):
    # These tests skip ahead. The week for which that is doubted is in test_clock_jumps.py.
    monkeypatch.setattr(clock_jumps, "DOUBT_SECONDS", 0)
    monkeypatch.setattr(database, "NEWEST_KEPT", 2)
    monkeypatch.setattr(retention, "_EXCHANGES_KEPT", 3)
    for module in (database, retention, audit):
        monkeypatch.setattr(module, "BATCH", 3)


def sql(owner, *statements):
    with closing(sqlite3.connect(owner.home / "private/state.db")) as database, database:
        return [row[0] for statement in statements for row in database.execute(statement)]


def work(owner, *numbers):
    for number in numbers:
        owner.provider.script = [
            call("write_file", path=f"job{number}", content="x"),
            say(f"Reply {number}."),
        ]
        owner.do("say", f"Task {number}.", "--new")
        owner.settle()


def pass_days(owner, days):
    owner.clock.advance(days * DAY)
    owner.settle()


def replies(owner):
    return [turn["text"] for turn in owner.json("logs", "--tail", 100) if turn["text"]]


def test_old_turns_go_and_the_count_the_books_and_the_briefing_stay(ada, provider):
    ada.set(upkeep_per_day="0")
    work(ada, *range(6))
    books, report = ada.json("ledger"), ada.json("report")["by_category"]
    pass_days(ada, 89)
    assert len(replies(ada)) == 7
    pass_days(ada, 2)

    assert replies(ada) == ["Reply 5."]
    assert [len(sql(ada, f"SELECT id FROM {table}")) for table in ("calls", "wakes")] == [1, 1]
    assert sql(ada, "SELECT text FROM inbox") == ["Task 3.", "Task 4.", "Task 5."]
    assert ada.notices("message") == ["Reply 3.", "Reply 4.", "Reply 5."]
    assert (ada.json("ledger"), ada.json("report")["by_category"]) == (books, report)
    assert ada.status["turns"] == 13
    ada.have_it()
    assert ada.status["turns"] == 14
    assert "Task 5." in provider.text_of()


def test_the_conversation_outlives_the_history_and_keeps_nothing_else(ada, provider):
    ada.set(upkeep_per_day="0", pace__rest_seconds=0)
    ada.use("modify_heartbeat", action="add", name="daily", schedule="0 9 * * *", task="Look.")
    for _ in range(6):
        pass_days(ada, 1)
    ada.set(pace__max_per_wake=0)
    pass_days(ada, 91)
    assert [turn["cause"] for turn in ada.json("logs")] == ["genesis"] + ["owner"] * 2 + [
        "schedule"
    ] * 2
    assert len(sql(ada, "SELECT id FROM wakes WHERE ending IS NOT NULL")) == 2
    ada.set(pace__max_per_wake=1)
    ada.have_it()
    assert any("modify_heartbeat" in str(r["messages"][1:]) for r in provider.requests[-2:])


def test_a_setting_keeps_more_or_less_from_the_next_tick(ada):
    ada.set(retention__history_days=200)
    work(ada, 1, 2)
    pass_days(ada, 100)
    work(ada, 3, 4)
    assert len(replies(ada)) == 5
    ada.set(retention__history_days=99)
    ada.settle()
    assert replies(ada) == ["Reply 3.", "Reply 4."]
    assert "7" in ada.attempt("config", "set", "retention.history_days", 0).err


def test_an_upgraded_home_loses_nothing_at_once(ada):
    work(ada, 1, 2)
    ada.clock.advance(400 * DAY)
    sql(ada, "DELETE FROM state WHERE key = 'retention_since'")
    ada.restart()
    pass_days(ada, 0)
    pass_days(ada, 89)
    assert len(replies(ada)) == 3
    pass_days(ada, 2)
    assert replies(ada) == ["Reply 2."]


def test_a_wake_that_is_paused_for_months_goes_on_where_it_was(ada, provider):
    steps = [call("write_file", path=f"step{n}", content="x") for n in range(4)]
    provider.script = [*steps, lambda _: (ada.home / "private/paused").touch() or steps[0]]
    ada.do("say", "A long job.", "--new")
    ada.settle()
    pass_days(ada, 100)
    assert replies(ada) == []
    ada.do("resume")
    ada.settle()
    assert (len(provider.results()), replies(ada)) == (5, ["Done."])


def test_memory_forgets_only_what_it_filed_itself(ada, tmp_path):
    ada.set(memory__facts=1, memory__working_entries=1, retention__archive_days=200)
    (tmp_path / "old.jsonl").write_text(json.dumps({"id": "1", "text": "A walrus, imported."}))
    ada.do("memory", "import", tmp_path / "old.jsonl")
    ada.use("write_file", path="walrus", content="x")
    for key in ("first", "second"):
        ada.use("remember_fact", category="walrus", key=key, value="tusks")
        ada.use("set_goal", content=f"Feed the {key} walrus")
    ada.do("say", "Mind the walrus.")
    pass_days(ada, 199)
    work(ada, 1)

    def found():
        matches = ada.json("memory", "search", "walrus", "--limit", 20)
        return {each["text"] for each in matches if "walrus" in each["text"]}

    before = found()
    pass_days(ada, 2)
    episode, note = sorted(before - found(), reverse=True)
    assert episode.startswith("write_file") and note == "Feed the first walrus"
    assert len(found()) == 5
    assert sql(ada, "SELECT holders FROM memory_terms WHERE term = 'walrus'") == [5]


@pytest.fixture
def cut(ada):
    """An agent whose oldest audit records were removed."""
    work(ada, *range(8))
    pass_days(ada, 364)
    work(ada, 8, 9, 10)
    assert ada.json("audit")[0]["id"] == 1
    pass_days(ada, 2)
    return ada


def test_the_audit_log_says_what_was_removed_and_still_verifies(cut):
    records = cut.json("audit")
    assert records[-1]["kind"] == "retention"
    assert records[-1]["detail"].startswith(f"{records[0]['id'] - 1} and earlier records")
    assert all(f"job{n}" in str(records) for n in (8, 9, 10)) and "job0" not in str(records)
    cut.do("audit", "--verify")
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(cut, f"DELETE FROM audit WHERE id = {records[0]['id']}")


@pytest.mark.parametrize(
    "tampering",
    [
        "DELETE FROM audit WHERE id = (SELECT min(id) FROM audit)",
        "DELETE FROM audit WHERE kind = 'retention'",
        "UPDATE audit SET detail = '' WHERE id = (SELECT min(id) FROM audit)",
        # Moves the cut one record on.
        "UPDATE audit SET detail = (SELECT id || ' ' || seal FROM audit ORDER BY id) "
        "WHERE kind = 'retention';DELETE FROM audit WHERE id = (SELECT min(id) FROM audit)",
    ],
)
def test_tampering_shows_after_a_cut_too(cut, tampering):
    sql(cut, "DROP TRIGGER audit_no_delete", "DROP TRIGGER audit_no_update", *tampering.split(";"))
    assert "altered" in cut.attempt("audit", "--verify").err


def test_no_flood_pushes_a_young_record_out_of_the_audit_log(ada):
    ada.set(retention__audit_days=30)
    pass_days(ada, 31)
    ada.use("write_file", path="evidence", content="x")
    work(ada, *range(8))
    pass_days(ada, 29)
    assert "evidence" in ada.do("audit")
    pass_days(ada, 2)
    assert "evidence" not in ada.do("audit")


def test_an_old_order_goes_and_its_payment_buys_nothing_again(seller, buyer):
    seller.set(retention__order_days=30)
    paid = [signed(seller, buyer) for _ in range(4)]
    assert [post(seller, "hi", header).text for header in paid] == ["HI"] * 4
    seller.wait(29 * DAY)
    assert len(seller.json("orders")) == 4
    seller.wait(2 * DAY)

    assert [order["id"] for order in seller.json("orders")] == [3, 4]
    assert len(sql(seller, "SELECT id FROM payments")) == 2
    assert post(seller, "hi", signed(seller, buyer)).text == "HI"
    assert post(seller, "hi", paid[0]).status_code == 402
    seller.settle()
    assert seller.json("report")["revenue"] == "0.250000"
    assert seller.json("services")[0]["delivered"] == 5
    seller.do("audit", "--verify")


def test_a_refund_goes_only_with_its_order(seller, buyer, provider):
    seller.use("publish_service", name="ode", description="Ode.", price_usd="1", instructions="Go.")
    provider.otherwise = say("DECLINE: no.")
    for _ in range(4):
        seller.during(buyer.buy, f"{seller.shop}/services/ode", "Please.")
        seller.settle()
    # As after a crash between the refund's arrival and the order's closing.
    seller.restart()
    sql(seller, "UPDATE orders SET stage = 'failed' WHERE id = 1")
    seller.wait(181 * DAY)
    seller.wait(DAY)
    assert [order["id"] for order in seller.json("orders")] == [3, 4]
    assert sql(seller, "SELECT kind FROM payments") == ["sale", "refund"] * 2
    assert buyer.balance == 10


def test_an_undelivered_purchase_outlives_the_delivered_ones(owner, practice, closing):
    owner.join(practice, "100")
    shop = closing(Seller(practice))
    shop.after_paying = HANG_UP
    owner.use("x402_fetch", url=f"{shop.url}?lost")
    shop.after_paying = None
    for number in range(payments.RECENT_PAYMENTS + 2):
        owner.use("x402_fetch", url=f"{shop.url}?{number}")
    owner.wait(181 * DAY)

    assert sql(owner, "SELECT id FROM payments") == [1, *range(4, 14)]
    shop.after_paying = Raw(401, b"no")
    owner.use("x402_fetch", url=f"{shop.url}?lost")
    assert len(shop.signatures) == 13


def test_scratch_folders_that_a_crash_left_are_cleared_away(ada, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    left, fresh, foreign = (tmp_path / n for n in ("automaton-tmp-1", "automaton-tmp-2", "other"))
    for folder in (left, fresh, foreign):
        (folder / "inner").mkdir(parents=True)
    (link := tmp_path / "automaton-tmp-3").symlink_to(foreign)
    with scratch_folder() as in_use:
        for folder in (left, foreign, link, in_use):
            os.utime(folder, (time.time() - 2 * DAY,) * 2, follow_symlinks=False)
        pass_days(ada, 1)
        assert not left.exists()
        assert all(each.exists() for each in (fresh, foreign / "inner", in_use))


def test_every_table_has_a_stated_retention():
    package, stated = Path(automaton.__file__).parent, read("retention.md")
    code = "".join(p.read_text() for p in package.rglob("*.py") if p.parent.name != "practice")
    created = r"CREATE (?:VIRTUAL )?TABLE (?:IF NOT EXISTS )?(\w+)"
    tables = {*re.findall(created, code)} - {*re.findall(r"DROP TABLE (\w+)", code)}
    assert len(tables) > 25
    assert {name for name in tables if f"`{name}`" not in stated} == set(), "see docs/retention.md"
