"""The books follow the chain through limited, stuck and forgetful nodes, and cheating buyers."""

import asyncio
import base64
import gzip
import json
from decimal import Decimal

import pytest
from eth_account import Account

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.home import Home
from automaton.core.serving import free_port
from automaton.core.usd import Usd
from automaton.money import accounts
from automaton.money.bank import open_bank
from automaton.money.payments import PaymentKind, PaymentState, Spend
from automaton.money.signing import Authorization
from automaton.runtime.redaction import known_secrets
from benchmarks.chain import idle_day, measured, time_off
from tests.money.test_wallet import secret_key, steal
from tests.simulation.node import NodeLimits
from tests.support.market import HTTP, Relay, Seller, new_address
from tests.support.practice import offer, payment, sign_for_token
from tests.support.provider import Raw
from tests.support.registry import Registrant, file_of, inline

OWNER = new_address()


@pytest.fixture
def agent(owner, heir, practice):
    heir.chain = practice
    owner.join(practice, "100").set(treasury__payees=OWNER)
    return owner


def settle(chain, request):
    said = HTTP.post(f"{chain.facilitator_url}/settle", json=request).json()
    assert said["success"], said
    return said["transaction"]


def pay(owner, account, to, dollars):
    return settle(owner.chain, payment(account, offer(to, dollars), owner.clock.now()))


def beat(owner, minutes):
    owner.live(minutes * MINUTE, step=MINUTE)


def deposits(owner):
    """Into the wallet: the allowance was $5."""
    return Decimal(owner.json("report")["deposits"]) - 5


class Till:
    """Uses the bank as a shop does, without a shop."""

    def __init__(self, owner):
        self.owner, self.chain = owner, owner.chain
        self.bank = open_bank(Core(Home.at(owner.home), owner.clock))
        self.payments, self.funds = self.bank.gate.payments, self.bank.gate.funds
        self._runner, self._requests = asyncio.Runner(), {}
        self.run, self.close = self._runner.run, self._runner.close
        self.buyer = Account.create()
        self.chain.faucet(self.buyer.address, "1000")

    def order(self, dollars="1"):
        request = payment(self.buyer, offer(self.owner.address, dollars), self.owner.clock.now())
        fields = request["paymentPayload"]["payload"]["authorization"]
        validity = int(fields["validAfter"]), int(fields["validBefore"])
        amount = Usd.parse(dollars)
        signed = Authorization(fields["from"], fields["to"], amount, *validity, fields["nonce"])
        spend = Spend(PaymentKind.SALE, accounts.INCOME, amount, "Sale")
        sale = self.payments.add("practice", spend, signed, "0x")
        self._requests[sale.id] = request
        return sale

    def pay(self, sale):
        return settle(self.chain, self._requests[sale.id])

    def spend_elsewhere(self, sale):
        signed, asked = sale.authorization, offer(new_address(), "0.01")
        fields = [
            ("address", "from", signed.payer),
            ("address", "to", asked["payTo"]),
            ("uint256", "value", int(asked["amount"])),
            ("uint256", "validAfter", signed.valid_after),
            ("uint256", "validBefore", signed.valid_before),
            ("bytes32", "nonce", signed.nonce),
        ]
        signature = sign_for_token(self.buyer, "TransferWithAuthorization", fields).signature
        request = payment(self.buyer, asked, self.owner.clock.now())
        request["paymentPayload"]["payload"] = {
            "signature": signature.to_0x_hex(),
            "authorization": {name: str(value) for _, name, value in fields},
        }
        return settle(self.chain, request)

    def sync(self):
        """Returns the number of requests."""
        self.chain.mine(self.chain.confirmations + 1)
        before = self.chain.node.requests.total()
        self.run(self.bank.sync())
        return self.chain.node.requests.total() - before

    def poll(self, minutes):
        for _ in range(minutes):
            self.owner.clock.advance(MINUTE)
            self.run(self.bank.poll())

    def state(self, sale):
        return self.payments.get(sale.id).state

    @property
    def owed(self):
        return Decimal(self.funds.refundable().decimal)


@pytest.fixture
def till(agent, closing):
    return closing(Till(agent))


@pytest.mark.parametrize("limit", [{"logs_per_second": 0}, {"log_range": 10}, {"log_range": 5}])
def test_after_two_hours_off_a_limited_node_holds_nothing_up(agent, practice, limit):
    vars(practice.node).update(limit)
    practice.faucet(agent.address, "7")
    agent.clock.advance(2 * HOUR)
    found = agent.json("reconcile")
    assert (found["books"], found["frozen"], deposits(agent)) == ("107.000000", False, 107)
    assert "$7.00" in agent.notices("money")[-1]
    assert agent.use("transfer_usdc", to_address=OWNER, amount_usd="1").startswith("Sent")
    agent.do("withdraw", "--to", OWNER, "--yes")
    assert (practice.balance(OWNER), agent.wallet) == (107, 0)

    vars(practice.node).update(logs_per_second=5, log_range=2000)
    agent.restart()
    beat(agent, 2)
    assert "A deposit of $7.00 arrived on practice." in agent.notices("money")
    assert (deposits(agent), agent.notices("frozen")) == (107, [])


def test_after_a_week_off_on_a_free_plan_withdraw_takes_under_a_minute(agent, practice):
    vars(practice.node).update(log_range=5, requests_per_second=5)
    agent.clock.advance(3 * DAY)
    practice.faucet(agent.address, "7")
    agent.clock.advance(4 * DAY)
    back_at = agent.clock.now()
    agent.do("withdraw", "--to", OWNER, "--yes")
    assert (practice.balance(OWNER), agent.clock.now() - back_at < MINUTE) == (107, True)
    beat(agent, 1)
    assert "A deposit of $7.00 arrived on practice." in agent.notices("money")
    assert (agent.wallet, deposits(agent), agent.status["frozen"]) == (0, 107, False)


@pytest.mark.parametrize("blocks_of_state", [None, 128])
def test_equal_sums_in_and_out_are_found_in_the_end(blocks_of_state):
    withdrawn, _, all_read = measured(time_off, NodeLimits(5, 5, blocks_of_state), 3 * HOUR)
    assert (withdrawn < MINUTE, all_read < HOUR) == (True, True)


def test_the_scan_goes_on_where_it_stopped(agent, practice):
    practice.node.log_range = 5
    agent.clock.advance(20 * MINUTE)
    before = practice.node.requests["eth_getLogs"]
    for _ in range(4):
        agent.restart()
        agent.do("reconcile")
    assert open_bank(Core(Home.at(agent.home))).gate.funds.cursors.of("practice").scanned_to is None
    assert practice.node.requests["eth_getLogs"] - before < 180


def test_a_theft_behind_a_larger_deposit_is_found(agent, practice):
    agent.clock.advance(10_000)
    steal(agent, "20")
    practice.faucet(agent.address, "25")
    agent.wait(10_200)
    assert agent.notices("money")[-1] == "A deposit of $25.00 arrived on practice."
    assert "-$20.00" in "".join(agent.notices("frozen"))
    assert agent.json("reconcile", "--accept")["books"] == "105.000000"
    assert (deposits(agent), agent.json("report")["by_category"]["losses"]) == (125, "20.000000")


@pytest.mark.parametrize("accepted", [True, False])
@pytest.mark.parametrize("fault", [{"logs_per_second": 0}, {"empty_logs": True}])
def test_a_fall_is_not_spent_and_is_a_theft_only_once_logs_show_it(
    agent, practice, fault, accepted
):
    vars(practice.node).update(fault)
    steal(agent, "88")
    beat(agent, 2)
    assert "holds $88.00 less than its books" in agent.notices("money")[-1]
    assert not agent.status["frozen"]
    assert "is refused" in agent.use("transfer_usdc", to_address=OWNER, amount_usd="7")
    assert agent.use("transfer_usdc", to_address=OWNER, amount_usd="1").startswith("Sent")
    if accepted:
        assert agent.json("reconcile", "--accept")["books"] == "11.000000"
    vars(practice.node).update(logs_per_second=5, empty_logs=False)
    assert agent.json("reconcile")["frozen"] != accepted
    agent.do("reconcile", "--accept")
    assert (agent.wallet, agent.json("report")["by_category"]["losses"]) == (11, "88.000000")


def test_a_node_that_stands_still_is_stale_and_its_sales_are_no_deposits(agent, practice, till):
    practice.node.stuck_at = practice.head
    till.sync()
    sales = [till.order() for _ in range(4)]
    for sale in sales:
        till.pay(sale)
    agent.clock.advance(20_200)
    assert "stale" in agent.attempt("reconcile").err
    assert "stale" in till.funds.wallet_problem()
    assert {till.state(sale) for sale in sales} == {PaymentState.OPEN}
    practice.node.stuck_at = None
    till.poll(1)
    assert (till.owed, deposits(agent), till.funds.wallet_problem()) == (4, 100, None)


def test_nodes_are_tried_in_order_past_a_dead_one_and_a_stale_one(agent, practice, closing):
    stuck, answers = closing(Relay(practice.url)), {}
    stuck.meddle = lambda forward, body: answers.setdefault(body, forward())
    token = "t" * 20
    urls = [f"http://127.0.0.1:{free_port()}/{token}", f"{stuck.origin}/rpc", practice.rpc_url]
    agent.set(chain__rpc_url=", ".join(urls))
    assert agent.json("config", "get", "chain.rpc_url") == urls
    home = Home.at(agent.home)
    assert token in known_secrets(home, Core(home).settings)
    agent.do("reconcile")
    assert stuck.seen
    practice.faucet(agent.address, "7")
    agent.clock.advance(2 * MINUTE)
    assert agent.json("reconcile")["books"] == "107.000000"
    assert "not a URL" in agent.attempt("config", "set", "chain.rpc_url", "ftp://a").err


def test_logs_come_from_the_node_that_gives_them(agent, practice, closing):
    first = closing(Relay(practice.rpc_url))
    first.meddle = lambda forward, body: Raw(429, b"") if b"getLogs" in body else forward()
    agent.set(chain__rpc_url=f"{first.origin},{practice.rpc_url}")
    practice.faucet(agent.address, "7")
    beat(agent, 1)
    assert agent.notices("money")[-1] == "A deposit of $7.00 arrived on practice."


def test_empty_logs_while_a_refund_and_a_sale_cancel_out_lose_nothing(agent, practice, till):
    first = till.order()
    till.payments.note_transaction(first, till.pay(first))
    till.sync()
    till.poll(1)
    practice.node.empty_logs = True
    sale, debt = till.order(), accounts.owed_to_buyers("practice")
    till.pay(sale)
    till.run(
        till.bank.send(Spend(PaymentKind.REFUND, debt, sale.amount, "", till.buyer.address, "r"))
    )
    till.poll(8)
    agent.do("reconcile", "--accept")
    assert (till.state(sale), till.owed, deposits(agent)) == (PaymentState.OPEN, 0, 100)
    assert agent.json("withdraw", "--to", OWNER, "--yes")["amount"] == "100.000000"
    practice.node.empty_logs = False
    agent.do("reconcile")
    assert (till.state(sale), till.owed, agent.wallet) == (PaymentState.SETTLED, 1, 1)
    assert (deposits(agent), agent.notices("frozen")) == (100, [])


def test_only_a_sales_own_transfer_proves_it(agent, practice, till):
    practice.node.logs_per_second = 0
    honest, borrowed, garbled, unclaimed, diverted, unpaid = (till.order() for _ in range(6))
    transaction = till.pay(honest)
    till.spend_elsewhere(borrowed)
    till.pay(garbled)
    till.pay(unclaimed)
    claims = [transaction, transaction, "0xno", "", till.spend_elsewhere(diverted), "0x" + "1" * 64]
    sales = honest, borrowed, garbled, unclaimed, diverted, unpaid
    for sale, claim in zip(sales, claims, strict=True):
        till.payments.note_transaction(sale, claim)
    till.sync()
    till.poll(7)
    assert " ".join(map(till.state, sales)) == "settled open open open void void"
    assert (till.owed, deposits(agent), till.funds.wallet_problem()) == (1, 100, None)
    practice.node.logs_per_second = 5
    till.poll(10)
    assert " ".join(map(till.state, sales)) == "settled void settled settled void void"
    assert (till.owed, deposits(agent), agent.wallet) == (3, 100, 103)


def test_dead_sales_cost_little_and_hold_up_neither_a_buyer_nor_a_deposit(agent, practice, till):
    for _ in range(150):
        till.order("5")
    till.sync()
    assert till.sync() == 3
    honest = till.order()
    till.payments.note_transaction(honest, till.pay(honest))
    assert (till.sync(), till.state(honest)) == (4, PaymentState.SETTLED)
    practice.faucet(agent.address, "7")
    assert till.sync() < 35
    till.poll(1)
    assert till.funds.withdrawable() == Usd.parse("107")


def test_a_nonce_spent_elsewhere_cannot_claim_a_later_deposit(agent, practice, till):
    practice.node.logs_per_second = 0
    cheat = till.order("50")
    till.spend_elsewhere(cheat)
    till.poll(6)
    practice.faucet(agent.address, "7")
    till.sync()
    assert (till.funds.withdrawable(), till.state(cheat)) == (Usd.parse("107"), PaymentState.OPEN)


def test_a_hundred_callers_share_two_readings(practice, till):
    async def crowd():
        await asyncio.gather(*(till.bank.sync() for _ in range(100)))

    till.sync()
    practice.mine()
    before = practice.node.requests.total()
    till.run(crowd())
    assert practice.node.requests.total() - before == 5


def test_a_sellers_refund_reverses_the_expense_up_to_what_was_paid(agent, practice, closing):
    seller, account = closing(Seller(practice)), Account.create()
    seller.asked["payTo"] = account.address
    practice.faucet(account.address, "1")
    assert "goods" in agent.use("x402_fetch", url=seller.url)
    books = open_bank(Core(Home.at(agent.home))).gate.funds.books
    for dollars, spent, deposited in (("0.10", "0.15", 100), ("0.20", "0", Decimal("100.05"))):
        pay(agent, account, agent.address, dollars)
        beat(agent, 1)
        purchases = Decimal(agent.json("report")["by_category"]["purchases"])
        assert (purchases, deposits(agent)) == (Decimal(spent), deposited)
        [job] = {e.job for e in books.entries() if e.debit == "expenses:purchases:practice"}
        assert books.spent_on(job)["expenses:purchases:practice"] == Usd.parse(spent)


def test_a_refund_of_an_old_purchase_makes_no_room_under_a_cap(agent, practice, closing):
    seller, account = closing(Seller(practice)), Account.create()
    seller.asked["payTo"] = account.address
    assert "goods" in agent.use("x402_fetch", url=seller.url)
    agent.wait(2 * HOUR)
    pay(agent, account, agent.address, "0.25")
    beat(agent, 1)
    assert Decimal(agent.json("report")["by_category"]["purchases"]) == 0
    agent.set(treasury__max_hourly_transfer="1")
    assert "max_hourly_transfer" in agent.use("transfer_usdc", to_address=OWNER, amount_usd="1.1")
    assert "Sent" in agent.use("transfer_usdc", to_address=OWNER, amount_usd="1")


def test_a_refund_ends_the_claim_for_goods_that_never_came(agent, practice, closing):
    seller, account = closing(Seller(practice)), Account.create()
    seller.asked["payTo"], seller.after_paying = account.address, Raw(500, {})
    agent.use("x402_fetch", url=seller.url)
    assert agent.json("reconcile")["undelivered"]
    pay(agent, account, agent.address, "0.25")
    beat(agent, 1)
    assert (agent.json("reconcile")["undelivered"], agent.status["notices"]) == ([], [])
    assert "The seller has refunded $0.25" in agent.notices("money")[-1]
    seller.after_paying = None
    assert "goods" in agent.use("x402_fetch", url=seller.url)


def test_a_node_that_is_hours_behind_gives_way_to_the_next_at_once(agent, practice, closing):
    agent.do("withdraw", "--to", OWNER, "--yes")
    behind, block = closing(Relay(practice.url)), practice.head

    def stuck(forward, _):
        practice.node.stuck_at = block
        try:
            return forward()
        finally:
            practice.node.stuck_at = None

    behind.meddle = stuck
    agent.clock.advance(MINUTE / 2)
    block = practice.head
    practice.faucet(agent.address, "50")
    agent.clock.advance(2 * HOUR)
    agent.set(chain__rpc_url=f"{behind.origin}/rpc")
    assert "`chain.rpc_url`" in agent.attempt("withdraw", "--to", OWNER, "--yes").err
    agent.set(chain__rpc_url=f"{behind.origin}/rpc,{practice.rpc_url}")
    assert agent.json("withdraw", "--to", OWNER, "--yes")["amount"] == "50.000000"


def test_a_restore_finds_a_payment_from_any_time_since_the_backup(agent, heir, practice, file):
    agent.do("backup", file)
    agent.clock.advance(5 * DAY)
    pay(agent, Account.from_key(secret_key(agent, "practice")), OWNER, "3")
    agent.clock.advance(2 * DAY)
    practice.node.logs_per_second = 0
    heir.do("restore", file)
    heir.do("resume")
    heir.wait(11 * MINUTE)
    assert "still being searched" in heir.use("transfer_usdc", to_address=OWNER, amount_usd="3")
    vars(practice.node).update(logs_per_second=5, log_range=5)
    heir.restart()
    beat(heir, 1)
    assert "Nothing new was sent" in heir.use("transfer_usdc", to_address=OWNER, amount_usd="3")
    assert (heir.wallet, practice.balance(OWNER), heir.notices("frozen")) == (97, 3, [])


def test_an_idle_agent_makes_under_2000_requests_a_day():
    assert measured(idle_day, NodeLimits()) < 2000


def test_discovery_takes_five_requests_a_second_and_files_in_gzip(owner, practice):
    def packed(content):
        kind = "data:application/json;enc=gzip;level=6;base64"
        return f"{kind},{base64.b64encode(gzip.compress(content)).decode()}"

    agent, stranger = owner.join(practice, "20"), Registrant(practice)
    for number in range(6):
        stranger.register(inline(file_of(f"Plain {number}")))
    stranger.register(packed(b" " * 2**20))
    stranger.register(packed(json.dumps(file_of("Packed")).encode()))
    practice.node.requests_per_second = 5
    shown = agent.use("discover_agents")
    assert (shown.count("Plain"), "Packed" in shown, "unpacks to over" in shown) == (6, True, True)
