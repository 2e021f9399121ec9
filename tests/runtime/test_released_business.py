"""What release 0.2.0 left unfinished, in a home or a backup, is finished by this one.

`tests/homes/make_busy_0_2_0.py` made the archive. Its orders are:

| Order | Buyer | Price | State |
|---|---|---|---|
| 1 | served | $0.10 | Delivered |
| 2 | declined | $0.50 | Paid, and its refund is signed but not settled |
| 3 | unsettled | $0.10 | Done, and its payment is not settled |
| 4 | cut off | $0.50 | Paid, and the model had begun |
| 5 | waiting | $0.50 | Paid, and not begun |

The payee has had $2 before the backup and $4 after it. Of two transfers that the books call open,
$1.50 has arrived and $3 has not. Three requests wait: $1 to a stranger, a second child, and Bo's
$0.75 to the stranger.
"""

import json
import tarfile
from decimal import Decimal
from pathlib import Path

import pytest

from automaton.core.clock import DAY, HOUR, MINUTE, ManualClock
from automaton.core.serving import free_port
from tests.features.ops.test_notifications import in_process  # noqa: F401
from tests.runtime.test_released_homes import as_far_as
from tests.support.family import Family
from tests.support.owner import Owner
from tests.support.practice import RunningNetwork
from tests.support.webhook import Webhook

ARCHIVE = Path(__file__).parents[1] / "homes" / "busy" / "0.2.0.tar.gz"
PAYEE, STRANGER, CREATOR = ("0x" + digits * 20 for digits in ("0b", "0c", "0d"))
BOS_LOSS = "0.027350"

pytestmark = pytest.mark.usefixtures("in_process", "file")


class Released:
    """Unpacks the archive, and runs its chain from the moment at which it was made."""

    def __init__(self, folder, provider, monkeypatch, closing):
        with tarfile.open(ARCHIVE) as tar:
            tar.extractall(folder)
        self.seen = json.loads((folder / "seen.json").read_text().replace("FOLDER", str(folder)))
        self.clock, self.backup = ManualClock(self.seen["at"]), folder / "backup.age"
        self.chain = closing(RunningNetwork(self.clock, instant=True, store=folder / "chain.db"))
        self.webhook = closing(Webhook())
        self._folder, self._provider = folder, provider
        self._monkeypatch, self._closing = monkeypatch, closing

    def owner(self, folder):
        owner = self._closing(Owner(self._folder / folder, self._provider, self.clock))
        owner.chain = self.chain
        return owner

    def child_of(self, owner):
        [home] = (owner.home / "private" / "family").iterdir()
        return self.owner(home)

    def connect(self, ada):
        """Point both homes at this test's servers. Children run in this process."""
        for each in (ada, self.child_of(ada)):
            each.set(
                models__base_url=self._provider.url,
                chain__rpc_url=self.chain.rpc_url,
                chain__facilitator_url=self.chain.facilitator_url,
                shop__port=free_port(),
            )
        ada.set(updates_url="none")
        channels = ada.home / "private" / "notifications.json"
        channels.write_text(channels.read_text().replace("json://127.0.0.1:1", self.webhook.url))
        return self._closing(Family(ada, self._monkeypatch))

    def restore(self, ada, *options):
        return ada.json("restore", self.backup, "--rpc-url", self.chain.rpc_url, *options)

    def buyers_paid(self):
        paid = {name: 10 - self.chain.balance(each) for name, each in self.seen["buyers"].items()}
        return {name: f"{amount:.2f}" for name, amount in paid.items() if amount}


@pytest.fixture
def released(tmp_path, provider, monkeypatch, closing):
    return Released(tmp_path, provider, monkeypatch, closing)


def assert_shows(owner, views):
    for view, old in views.items():
        old = {"report": real_money_only, "orders": with_finer_stages}.get(view, as_it_was)(old)
        assert as_far_as(old, owner.json(*view.split())) == old, view


def as_it_was(view):
    return view


def real_money_only(report):
    """0.2.0 counted play money, and gifts to a child, in its profit and its margins."""
    spent, services = dict(report["by_category"]), report["by_service"]
    if "children" in spent:
        spent["children"] = BOS_LOSS
    expenses = sum(Decimal(spent.get(name, 0)) for name in ("inference", "upkeep", "children"))
    return report | {
        "expenses": str(expenses),
        "profit": str(-expenses),
        "by_category": spent,
        "by_service": {
            name: sold | {"margin": str(0 - Decimal(sold["cost"])), "play_margin": sold["revenue"]}
            for name, sold in services.items()
        },
    }


def with_finer_stages(orders):
    finer = {(3, "ready"): "unsettled", (5, "working"): "queued"}
    return [o | {"status": finer.get((o["id"], o["status"]), o["status"])} for o in orders]


def assert_level(owner):
    status = owner.status
    assert owner.wallet == owner.chain.balance(status["address"])
    assert (status["frozen"], status["held"]) == (False, "0.000000")
    assert Decimal(status["purses"].get("liabilities:buyers:practice", 0)) == 0
    owner.do("audit", "--verify")


def stages(owner):
    return [order["status"] for order in owner.json("orders")]


def send(owner, dollars):
    return owner.use("transfer_usdc", to_address=PAYEE, amount_usd=dollars)


def test_a_busy_home_shows_the_same_and_finishes_its_business(released):
    ada, chain = released.owner("home"), released.chain
    assert_shows(ada, released.seen["home"])
    assert_shows(released.child_of(ada), released.seen["child"])

    family = released.connect(ada)
    ada.live(3 * MINUTE, MINUTE)
    assert stages(ada) == ["delivered", "refunded", "delivered", "refunded", "delivered"]
    assert released.buyers_paid() == {"served": "0.10", "unsettled": "0.10", "waiting": "0.50"}
    assert (ada.json("report")["revenue"], chain.balance(PAYEE)) == ("0.700000", Decimal("10.5"))
    assert released.webhook.kinds == ["approval"] * 3

    ada.do("deny", 1)
    ada.do("approve", 2)
    ada.do("approve", 3)
    for _ in range(2):
        ada.clock.advance(MINUTE)
        family.settle()
    assert (ada.json("approvals"), chain.balance(STRANGER)) == ([], Decimal("0.75"))
    assert family.statuses() == {"Bo": "healthy", "Cy": "healthy"}
    assert {notice["kind"] for notice in ada.status["notices"]} <= {"brake"}
    assert_level(ada)
    assert_level(family["Bo"])


def test_what_it_spent_still_counts_and_its_upkeep_goes_on(released):
    ada = released.owner("home")
    released.connect(ada)
    # The hour has seen $2, $3, $1.50 and $4 to the payee, and a purchase for $0.25.
    ada.set(treasury__max_hourly_transfer="11")
    assert "max_hourly_transfer allows $0.25" in send(ada, "0.30")
    ada.set(treasury__transfer_cooldown_seconds=HOUR)
    assert "transfer_cooldown_seconds" in send(ada, "0.20")
    ada.wait(10 * HOUR + MINUTE)
    assert ada.json("report")["by_category"]["upkeep"] == "0.120000"


def test_its_family_retires_with_all_that_is_not_owed(released):
    ada = released.owner("home")
    released.connect(ada)
    ada.live(2 * MINUTE, MINUTE)
    ada.do("retire", "--yes")
    # Of $100, the payee has $10.50 and a seller $0.25, and three buyers paid $0.70.
    assert released.chain.balance(CREATOR) == Decimal("89.95")


@pytest.mark.parametrize("restored_by", ["0.2.0", "this release"])
def test_a_busy_backup_comes_back_and_pays_nothing_twice(released, restored_by):
    seen, chain = released.seen, released.chain
    if restored_by == "0.2.0":
        ada = released.owner("restored")
        assert_shows(ada, seen["restored"])
        third, paid = "delivered", {"unsettled": "0.10"}
    else:
        ada = released.owner("elsewhere")
        then = json.loads(json.dumps(seen["restore"]).replace("/restored", "/elsewhere"))
        assert as_far_as(then, released.restore(ada)) == then
        assert_shows(ada, {"report": seen["restored"]["report"]})
        # This release gives up an order that is not paid yet, and lets its payment expire.
        third, paid = "unpaid", {}
    assert (ada.json("approvals"), ada.attempt("approve", 1).status) == ([], 1)

    family = released.connect(ada)
    ada.do("resume")
    assert "may still arrive" in send(ada, "0.20")
    ada.wait(MINUTE)
    ada.wait(11 * MINUTE)
    assert stages(ada) == ["delivered", "refunded", third, "failed", "failed"]
    ada.do("close-order", 4, "--refund")
    ada.do("close-order", 5, "--delivered")
    assert "Nothing new was sent" in send(ada, "4")
    assert stages(ada) == ["delivered", "refunded", third, "refunded", "delivered"]
    assert released.buyers_paid() == {"served": "0.10", "waiting": "0.50"} | paid
    assert (chain.balance(PAYEE), chain.balance(STRANGER)) == (Decimal("10.5"), 0)
    assert (family.statuses(), family["Bo"].wallet) == ({"Bo": "healthy"}, 10)
    assert_level(ada)


def test_a_warning_of_repeats_that_0_2_0_gave_lapses_after_a_day(released):
    ada = released.owner("restored")
    released.connect(ada)
    ada.do("resume")
    ada.live(2 * MINUTE, MINUTE)
    ada.wait(DAY + MINUTE)
    assert send(ada, "4").startswith("Sent")


def test_a_busy_backup_goes_over_its_own_home_and_keeps_the_later_books(released):
    ada = released.owner("home")
    assert released.restore(ada, "--replace")["books_kept"]
    assert_shows(ada, {"orders": released.seen["home"]["orders"]})
    released.connect(ada)
    ada.do("resume")
    ada.live(3 * MINUTE, MINUTE)
    assert stages(ada) == ["delivered", "refunded", "delivered", "refunded", "delivered"]
    assert released.chain.balance(PAYEE) == Decimal("10.5")
    assert_level(ada)
