"""An agent lives on after its backup. Restored, it equals the chain and pays nothing twice."""

from decimal import Decimal
from unittest import mock

import pytest

from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.serving import free_port
from automaton.features.children.local_host import LocalHost
from tests.support.family import Family
from tests.support.market import Buyer, Relay, Seller, new_address
from tests.support.owner import SharedClock
from tests.support.provider import HANG_UP, Answer, say

HAIKU = {"name": "haiku", "description": "One.", "price_usd": "0.50", "instructions": "Brief."}
FRIEND, STRANGER, CREATOR = new_address(), new_address(), new_address()


@pytest.fixture
def rich(owner, heir, practice):
    heir.chain = practice
    owner.join(practice, "100", "--creator", CREATOR).set(treasury__payees=FRIEND)
    return owner


@pytest.fixture
def facilitator(rich, closing):
    relay = closing(Relay(rich.chain.facilitator_url))
    rich.set(chain__facilitator_url=relay.origin)
    return relay


@pytest.fixture
def buyer(rich):
    rich.use("publish_service", **HAIKU)
    rich.url = f"{rich.open_shop()}/services/haiku"
    return Buyer(rich.chain, SharedClock(rich))


def send(owner, dollars, to=FRIEND):
    return owner.use("transfer_usdc", to_address=to, amount_usd=dollars)


def come_back(heir, file):
    heir.do("restore", file)
    heir.do("resume")
    heir.wait(11 * MINUTE)


def assert_level(heir):
    status = heir.status
    assert heir.wallet == heir.chain.balance(status["address"])
    assert (status["frozen"], status["held"]) == (False, "0.000000")
    heir.do("audit", "--verify")


def order_with_a_backup_in_it(rich, buyer, file, answer):
    rich.provider.script = [lambda _: rich.do("backup", file) and answer]
    reply = rich.during(buyer.buy, rich.url, "Autumn.")
    rich.settle()
    rich.restart()
    return reply


@pytest.mark.parametrize("arrives", [True, False])
def test_a_backup_taken_mid_payment_restores_to_books_that_equal_the_chain(
    rich, heir, file, facilitator, arrives
):
    def back_up_then(forward, _):
        facilitator.meddle = None
        rich.do("backup", file)
        return forward() if arrives else HANG_UP

    facilitator.meddle = back_up_then
    transfers = [("transfer_usdc", {"to_address": FRIEND, "amount_usd": n}) for n in "31"]
    rich.have_it(Answer(calls=transfers))
    assert rich.chain.balance(FRIEND) == (4 if arrives else 1)

    [outcome] = heir.json("restore", file)["agents"]
    assert (outcome["control"], Decimal(outcome["held"])) == ("paused", 0 if arrives else 3)
    assert heir.wallet == heir.chain.balance(rich.address)
    heir.do("resume")
    heir.wait(MINUTE)
    assert all("may or may not have taken effect" in r for r in heir.provider.results()[-2:])
    assert heir.chain.balance(FRIEND) == 4
    assert_level(heir)


def test_later_payments_are_booked_and_not_made_again(rich, heir, file):
    rich.do("backup", file)
    send(rich, "2.50")
    rich.do("withdraw", "--amount", "20", "--yes")
    rich.chain.faucet(rich.address, "7")

    told = heir.do("restore", file)
    assert "2 payments left the wallet: $22.50" in told
    assert f"$2.50: Payment to {FRIEND}" in told
    assert_level(heir)
    report = heir.json("report")
    assert (report["by_category"]["transfers"], report["withdrawals"]) == ("2.500000", "20.000000")
    heir.do("resume")
    assert "Nothing new was sent" in send(heir, "2.50")
    assert "You were restored from a backup" in heir.provider.text_of()
    heir.wait(11 * MINUTE)
    assert send(heir, "1").startswith("Sent")
    assert heir.chain.balance(FRIEND) == Decimal("3.50")


def test_a_payment_in_flight_is_booked_but_a_second_living_copy_freezes_it(rich, heir, file):
    rich.do("backup", file)
    heir.do("restore", file)
    send(rich, "1")
    heir.wait(11 * MINUTE)
    assert_level(heir)
    send(rich, "2")
    heir.wait(MINUTE)
    assert heir.status["frozen"]


def test_approvals_are_void(rich, heir, file):
    send(rich, "1", STRANGER)
    send(rich, "2", STRANGER)
    rich.do("approve", "1")
    rich.do("backup", file)
    heir.do("restore", file)
    assert (heir.json("approvals"), heir.status["notices"]) == ([], [])
    assert heir.attempt("approve", "2").status == 1
    heir.do("resume")
    heir.wait(MINUTE)
    assert heir.chain.balance(STRANGER) == 0


def test_a_child_funded_after_a_backup_of_its_birth_is_emptied_before_its_place_goes(
    owner, practice, heir, file, monkeypatch, closing
):
    owner.join(practice, "100", budget="50").set(lineage__require_approval="false")
    family = closing(Family(owner, monkeypatch))
    monkeypatch.setattr("automaton.features.children.tools._PATIENCE_SECONDS", 0)
    with mock.patch.object(LocalHost, "challenge", side_effect=AutomatonError("Slow.")):
        family.spawn("Bo")
    assert family.statuses() == {"Bo": "runtime_ready"}
    owner.do("backup", file)
    owner.wait(MINUTE)
    assert owner.use("fund_child", name="Bo", amount_usd="10", purse="usdc").startswith("Sent")

    heir.do("restore", file)
    monkeypatch.setattr(LocalHost, "keeps_keys", False)
    heir.do("retire", "--to", STRANGER, "--yes")
    assert practice.balance(STRANGER) == 100


def test_a_family_comes_back_paused_and_resumes_from_its_root(
    rich, heir, file, monkeypatch, closing
):
    rich.do("fund", "45")
    rich.set(lineage__require_approval="false")
    family = closing(Family(rich, monkeypatch))
    family.spawn("Bo")
    rich.use("fund_child", name="Bo", amount_usd="10", purse="usdc")
    assert "request 1" in send(family["Bo"], "1", STRANGER)
    rich.settle()
    assert len(rich.json("approvals")) == 1
    rich.do("backup", file)
    rich.use("fund_child", name="Bo", amount_usd="5", purse="usdc")
    send(family["Bo"], "2")

    agents = heir.json("restore", file)["agents"]
    found = [(each["name"], each["control"], Decimal(each["wallet"])) for each in agents]
    assert found == [("Ada", "paused", 85), ("Bo", "paused", 13)]
    assert heir.json("report")["by_category"]["transfers"] == "0.000000"
    assert heir.json("approvals") == []
    family.root = heir
    heir.do("resume")
    heir.wait(11 * MINUTE)
    heir.use("fund_child", name="Bo", amount_usd="5", purse="usdc")
    assert heir.wallet == 85
    assert family["Bo"].home.is_relative_to(heir.home)
    assert (family["Bo"].status["control"], heir.json("approvals")) == ("active", [])


def test_with_no_chain_it_spends_nothing_until_one_is_read(rich, heir, file):
    rich.do("backup", file)
    send(rich, "5")
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert "spends nothing until" in heir.do("restore", file, "--rpc-url", nowhere)
    assert (heir.status["wallet_stale"], heir.wallet) == (True, 100)
    heir.do("resume")
    assert "cannot be read" in send(heir, "5")
    heir.set(chain__rpc_url=rich.chain.rpc_url)
    heir.wait(5 * MINUTE)
    assert "Nothing new was sent" in send(heir, "5")
    assert_level(heir)


def test_a_retirement_elsewhere_shows_as_an_emptied_wallet(rich, heir, file):
    rich.do("backup", file)
    rich.do("retire", "--yes")
    assert "retire it again" in heir.do("restore", file)
    assert_level(heir)
    heir.do("retire", "--yes")
    assert heir.chain.balance(CREATOR) == 100


def test_an_order_that_was_refunded_later_is_not_refunded_again(rich, heir, buyer, file):
    reply = order_with_a_backup_in_it(rich, buyer, file, say("DECLINE: no."))
    assert reply.json()["status"] == "refunding"
    assert "Refund of order 1" in heir.do("restore", file)
    heir.wait(11 * MINUTE)
    assert ([o["status"] for o in heir.json("orders")], buyer.balance) == (["refunded"], 10)
    assert "does not wait" in heir.attempt("close-order", "1", "--refund").err
    assert heir.status["purses"]["liabilities:buyers:practice"] == "0.000000"
    assert_level(heir)


@pytest.mark.parametrize(
    ("word", "revenue", "left"),
    [("--delivered", "0.500000", "9.5"), ("--refund", "0.000000", "10")],
)
def test_an_order_that_may_have_been_delivered_waits_for_the_owner(
    rich, heir, buyer, file, word, revenue, left
):
    assert order_with_a_backup_in_it(rich, buyer, file, say("Leaves.")).text == "Leaves."
    assert "automaton close-order 1" in heir.do("restore", file)
    heir.wait(60 * MINUTE)
    assert buyer.balance == Decimal("9.5")
    heir.do("close-order", "1", word)
    heir.wait(MINUTE)
    assert (heir.json("report")["revenue"], buyer.balance) == (revenue, Decimal(left))
    assert heir.status["notices"] == []
    assert_level(heir)


def restore_with_a_refund_in_flight(rich, heir, buyer, file, facilitator):
    """Returns what lets the refund arrive."""
    late = []

    def decline(_):
        rich.do("backup", file)
        facilitator.meddle = lambda forward, _: late.append(forward) or HANG_UP
        return say("DECLINE: no.")

    rich.provider.script = [decline]
    rich.during(buyer.buy, rich.url, "Autumn.")
    rich.settle()
    rich.restart()
    facilitator.meddle = None
    heir.do("restore", file)
    return late[0]


@pytest.mark.parametrize("logs_per_second", [1000, 0])
def test_the_owners_word_repeats_no_refund_that_is_in_unread_logs(
    rich, heir, buyer, file, facilitator, logs_per_second
):
    restore_with_a_refund_in_flight(rich, heir, buyer, file, facilitator)()
    heir.clock.advance(12 * MINUTE)
    heir.chain.mine(heir.chain.confirmations + 1)
    heir.chain.node.logs_per_second = logs_per_second
    heir.attempt("close-order", "1", "--refund")
    heir.chain.node.logs_per_second = 1000
    heir.wait(15 * MINUTE)
    assert ([o["status"] for o in heir.json("orders")], buyer.balance) == (["refunded"], 10)
    assert_level(heir)


@pytest.mark.parametrize("first_arrives", [True, False])
def test_a_refund_waits_until_an_earlier_one_can_no_longer_arrive(
    rich, heir, buyer, file, facilitator, first_arrives
):
    arrive = restore_with_a_refund_in_flight(rich, heir, buyer, file, facilitator)
    heir.do("close-order", "1", "--refund")
    heir.wait(MINUTE)
    assert buyer.balance == Decimal("9.5")
    if first_arrives:
        arrive()
    heir.wait(10 * MINUTE)
    assert ([o["status"] for o in heir.json("orders")], buyer.balance) == (["refunded"], 10)
    assert_level(heir)


def test_an_order_that_was_never_paid_needs_no_word(rich, heir, buyer, file, facilitator):
    facilitator.meddle = lambda forward, _: forward() if len(facilitator.seen) == 1 else HANG_UP
    rich.use("publish_service", **HAIKU, slow=True)
    rich.during(buyer.buy, rich.url, "Autumn.")
    rich.do("backup", file)
    rich.restart()
    heir.do("restore", file)
    heir.wait(11 * MINUTE)
    assert ([o["status"] for o in heir.json("orders")], buyer.balance) == (["unpaid"], 10)
    assert heir.status["notices"] == []


def test_what_left_is_found_however_few_blocks_the_node_searches(rich, heir, file):
    rich.do("backup", file)
    rich.chain.mine(8)
    send(rich, "1")
    rich.chain.mine(25)
    send(rich, "2")
    rich.chain.node.log_range = 1
    told = heir.do("restore", file)
    assert [f"${n}.00: Payment to {FRIEND}" in told for n in (1, 2)] == [True, True]
    assert_level(heir)


def test_a_transfer_still_in_flight_at_the_restore_is_not_made_again(rich, heir, file, facilitator):
    late = []
    rich.do("backup", file)
    facilitator.meddle = lambda forward, _: late.append(forward) or HANG_UP
    assert "outcome is unknown" in send(rich, "3")
    facilitator.meddle = None
    heir.do("restore", file)
    heir.do("resume")
    assert "may still arrive" in send(heir, "3")
    heir.do("withdraw", "--amount", "1", "--yes")
    late[0]()
    heir.wait(11 * MINUTE)
    assert "Nothing new was sent" in send(heir, "3")
    assert (heir.chain.balance(FRIEND), heir.chain.balance(CREATOR)) == (3, 1)


def test_a_later_purchase_is_made_again_only_on_the_owners_word(rich, heir, file, closing):
    seller, other = closing(Seller(rich.chain)), closing(Seller(rich.chain))
    rich.do("backup", file)
    rich.use("x402_fetch", url=seller.url)
    come_back(heir, file)
    assert "paid after the backup" in heir.use("x402_fetch", url=seller.url)
    assert "goods" in heir.use("x402_fetch", url=other.url)
    assert len(seller.signatures) == 1
    heir.do("approve", "1")
    heir.settle()
    assert "goods" in heir.use("x402_fetch", url=seller.url)
    assert len(seller.signatures) == 3


def test_each_later_transfer_is_remembered_for_a_day_after_the_agent_is_told(rich, heir, file):
    rich.do("backup", file)
    for dollars in "112":
        send(rich, dollars)
    heir.do("restore", file)
    heir.wait(3 * DAY)
    heir.do("resume")
    assert ["Nothing new" in send(heir, "1") for _ in range(3)] == [True, True, False]
    heir.wait(MINUTE)
    heir.wait(DAY + MINUTE)
    assert send(heir, "2").startswith("Sent")
    assert heir.chain.balance(FRIEND) == 7


def test_a_backup_from_before_the_first_reading_repeats_no_payment(owner, heir, practice, file):
    owner.init("--network", "practice")
    owner.set(chain__rpc_url=practice.rpc_url, chain__facilitator_url=practice.facilitator_url)
    owner.set(treasury__payees=FRIEND)
    owner.do("backup", file)
    practice.faucet(owner.status["address"], "100")
    assert send(owner, "3").startswith("Sent")
    heir.chain = practice
    come_back(heir, file)
    assert "could not all be searched" in send(heir, "3")
    heir.wait(MINUTE)
    heir.wait(DAY + MINUTE)
    assert send(heir, "1").startswith("Sent")
    assert practice.balance(FRIEND) == 4


def test_a_long_rest_after_the_restore_casts_no_doubt(rich, heir, file):
    rich.do("backup", file)
    heir.do("restore", file)
    rich.chain.mine(30)
    rich.chain.node.log_range = 1
    heir.do("resume")
    heir.live(12 * MINUTE, step=MINUTE)
    assert send(heir, "1").startswith("Sent")


@pytest.mark.parametrize("asleep_for", [0, 2 * DAY])
def test_later_transfers_count_against_the_limits(rich, heir, file, asleep_for):
    rich.set(treasury__max_daily_transfer="6", treasury__transfer_cooldown_seconds=HOUR)
    rich.wait(asleep_for)
    rich.do("backup", file)
    rich.wait(asleep_for)
    send(rich, "4")
    come_back(heir, file)
    assert "transfer_cooldown_seconds" in send(heir, "1")
    heir.wait(HOUR)
    assert "max_daily_transfer allows $2.00" in send(heir, "3")
    assert send(heir, "2").startswith("Sent")
