"""What earlier releases stored about money means the same after the upgrade."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, ManualClock
from automaton.core.home import Home
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.funds import SyncCursor
from automaton.money.gate import Gate
from automaton.money.guards import Relatives
from automaton.money.limits import Headroom, Limit
from automaton.money.payments import PaymentKind, Spend

ARCHIVE = Path(__file__).parents[1] / "homes" / "0.2.0.tar.gz"
CHILD = "0xC45dD6C57033Fc46d2b224973de2712Fe5b795E2"


class OldHome:
    """Holds $48 of USDC. It has just sent $2 in turn 5, and $5 of allowance in turn 8."""

    def __init__(self, owner, folder):
        with tarfile.open(ARCHIVE) as tar:
            tar.extractall(folder)
        self.owner = owner
        self.at = json.loads((folder / "seen.json").read_text())["at"]
        owner.clock = ManualClock(self.at + 1)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(Home(self.owner.home).database)) as database, database:
            return database.execute(statement, values).fetchall()

    def keep(self, key, value):
        self.sql("REPLACE INTO state VALUES (?, ?)", key, json.dumps(value))

    def add_payment(self, kind, key, *, state="settled", dollars=5, reply=None):
        self.sql(
            "INSERT INTO payments (at, network, kind, state, payer, payee, micros, valid_after, "
            "valid_before, nonce, signature, memo, intent, reply) "
            "VALUES (?, 'practice', ?, ?, '', '', ?, 0, 0, hex(randomblob(8)), '', '', ?, ?)",
            *(self.at, kind, state, dollars * 10**6, f"practice {key}", reply),
        )

    def core(self):
        return Core(Home(self.owner.home), self.owner.clock)

    def gate(self):
        return Gate(self.core())

    def room(self, turn=None):
        account = accounts.on("practice", accounts.TRANSFERS)
        return self.gate().room_for(Spend(PaymentKind.TRANSFER, account, ZERO, turn=turn))


@pytest.fixture
def old(owner, tmp_path):
    return OldHome(owner, tmp_path)


@pytest.mark.parametrize(("limit", "window"), [(Limit.HOURLY, HOUR), (Limit.DAILY, DAY)])
def test_its_transfers_count_against_the_caps_until_they_are_old(old, limit, window):
    old.owner.do("config", "set", limit, "10")
    assert old.room() == Headroom(Usd.parse("3"), limit)
    old.owner.clock.advance(window)
    assert old.room() == Headroom(Usd.parse("10"), limit)


def test_chosen_top_ups_and_permits_count_against_the_caps(old):
    old.add_payment("cloud", "conway top-up")
    old.add_payment("cloud", "conway top-up", state="void")
    old.add_payment("top-up", "conway top-up")
    old.sql("INSERT INTO permits_issued VALUES (?, ?)", old.at, 8 * 10**6)
    old.owner.set(treasury__max_hourly_transfer=20)
    assert old.room().left == Usd.parse(str(20 - 2 - 5 - 8))
    old.owner.clock.advance(HOUR)
    assert old.room().left == Usd.parse("12"), "money may leave a while after its permit"


def test_each_kind_of_transfer_counts_in_its_turn(old):
    old.keep("cloud_spends", [[old.at, 11]])
    old.owner.set(treasury__max_transfers_per_turn=1)
    assert [turn for turn in range(20) if old.room(turn).limit is Limit.PER_TURN] == [5, 8, 11]


@pytest.mark.parametrize("latest", ["payments", "allowance_moves", "cloud_spends"])
def test_the_cooldown_runs_from_the_latest_transfer_of_any_kind(old, latest):
    if latest == "cloud_spends":
        old.keep(latest, [[old.at + 30, None]])
    else:
        old.sql(f"UPDATE {latest} SET at = at + 30")
    old.owner.set(treasury__transfer_cooldown_seconds=60)
    old.owner.clock.advance(88)
    assert old.room().limit is Limit.COOLDOWN
    old.owner.clock.advance(2)
    assert old.room().limit is not Limit.COOLDOWN


def test_a_long_pause_forgets_neither_a_turns_transfers_nor_an_unseen_gift(old):
    old.keep("cloud_spends", [[old.at + 1, 5]])
    old.owner.set(treasury__max_transfers_per_turn=2)
    old.owner.clock.advance(2 * DAY)
    gate = old.gate()
    # Nothing is removed on the word of a clock that jumped in the past week.
    gate.survival.review()
    old.owner.clock.advance(8 * DAY)
    gate.admit_for_descendant(Usd.parse("1"), within_seconds=0)
    assert old.room(turn=5).limit is Limit.PER_TURN
    assert gate.spends.is_unacknowledged("birth bo-d1c85b8e")

    account = accounts.in_allowance(accounts.TO_CHILDREN)
    gate.move_allowance(
        Spend(PaymentKind.TRANSFER, account, Usd(1), payee=CHILD, from_allowance=True)
    )
    assert not gate.spends.is_unacknowledged("birth bo-d1c85b8e")


@pytest.mark.parametrize(
    ("micros", "doubted", "missing"), [(48_000_000, 45_000_000, 0), (18_000_000, None, 30_000_000)]
)
def test_a_true_freeze_stays_and_a_doubt_about_logs_is_dropped(old, micros, doubted, missing):
    reading = {"block": 2, "block_micros": micros, "read_at": 1, "unexplained_micros": doubted}
    old.keep("reading:practice", reading)
    assert old.owner.status["frozen"] == bool(missing)
    cursor = old.gate().funds.cursors.of("practice")
    assert cursor == SyncCursor(2, micros, read_at=1, missing_micros=missing)


def test_a_scan_that_was_under_way_goes_on(old):
    cursor = SyncCursor(9, 8, 7.5, 6.5, 5.5, "No node.", 4, 3, 2, 1, 10)
    old.keep("reading:base-sepolia", vars(cursor))
    assert old.gate().funds.cursors.of("base-sepolia") == cursor


def test_upkeep_runs_on_from_the_old_meter(old):
    old.keep("upkeep", {"read_at": old.at, "rate": 30_000, "carried": 10_000.0})
    old.owner.clock.advance(DAY)
    gate = old.gate()
    gate.survival.review()
    assert gate.funds.books.net(accounts.UPKEEP) == Usd.parse("0.04")


def test_the_family_is_still_known_on_both_sides(old):
    assert Relatives.known_to(old.core().database) == Relatives(None, [CHILD], [CHILD])
    [child] = old.owner.home.glob("private/family/*")
    parent = old.owner.status["address"]
    assert Relatives.known_to(Core(Home(child)).database) == Relatives(parent)


def test_windows_still_reach_across_gaps_of_the_clock(old):
    old.keep("closed_gaps", [[old.at + DAY, DAY], [old.at - HOUR, 7]])
    old.owner.clock.advance(2 * HOUR)
    books = old.gate().funds.books
    assert books.net(accounts.TRANSFERS, since=old.at + HOUR) == Usd.parse("2")
    assert old.sql("SELECT seconds FROM clock_gaps ORDER BY id") == [(7,), (DAY,)]


def test_an_order_that_a_shop_took_is_still_to_be_collected(old):
    replies = ['HTTP 202\n{"status_url": "http://shop/orders/a"}', 'HTTP 202\n{"job": 7}', "goods"]
    for key, reply in enumerate(replies):
        old.add_payment("purchase", key, reply=reply)
    bought = [old.gate().payments.unfinished("practice", str(key)) for key in range(3)]
    assert [payment.order_taken for payment in bought] == [True, False, False]


def test_no_money_is_left_in_the_untyped_table(old):
    old.owner.do("status")
    old.gate()
    keys = {key for (key,) in old.sql("SELECT key FROM state")}
    assert not keys & {"reading:practice", "upkeep", "relatives"}
