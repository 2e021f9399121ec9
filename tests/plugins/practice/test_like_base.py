"""The practice network with Base's blocks, confirmations and limits."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing as closed_after
from decimal import Decimal

import pytest
from eth_account import Account

from automaton.core.clock import DAY, ManualClock
from automaton.money import x402
from automaton.plugins.practice import store
from tests.plugins.practice.test_chain import BOB, authorization, latest, signed
from tests.plugins.practice.test_cli import CHAT, serve
from tests.support.practice import NOBODY, Node, RpcError, RunningNetwork, offer, payment


@pytest.fixture
def alice(practice):
    account = Account.create()
    practice.faucet(account.address, "10", wei=10**18, confirmed=False)
    return account


def ask(chain, method, *params):
    """Asks as the agent does. Gives the HTTP status, and the error's code or the result."""
    reply = chain.http.post(chain.rpc_url, json={"id": 1, "method": method, "params": params})
    said = reply.json()
    return reply.status_code, said["error"]["code"] if "error" in said else said["result"]


def logs(chain, first, last):
    return ask(chain, "eth_getLogs", {"fromBlock": hex(first), "toBlock": hex(last)})


def post(chain, verb, body):
    reply = chain.http.post(f"{chain.facilitator_url}/{verb}", json=body)
    return reply.status_code, reply.json()


def test_an_agent_that_joins_has_its_deposit_confirmed(owner, practice, closing):
    plain = closing(RunningNetwork(owner.clock, instant=True))
    owner.join(practice, "100")
    assert owner.wallet == practice.balance(owner.address, hex(practice.head - 3)) == 100
    assert [each.rpc("practice_confirmations") for each in (practice, plain)] == ["0x3", "0x0"]


def test_the_faucet_answers_once_its_gift_is_in_a_block(practice):
    practice.http.post(f"{practice.url}/faucet", json={"address": BOB, "usd": "2"})
    assert (practice.balance(BOB), practice.unconfirmed) == (2, True)


def test_blocks_follow_the_clock_and_those_never_stored_read_right(owner, practice, alice):
    first, start = latest(practice)
    owner.clock.advance(200 * DAY)
    practice.faucet(alice.address, "1", confirmed=False)
    owner.clock.advance(200 * DAY)
    gift = first + 100 * DAY + 1
    assert latest(practice) == (gift + 100 * DAY, start + 400 * DAY + 2)
    assert [practice.balance(alice.address, hex(gift + n)) for n in (-1, 0, 9)] == [10, 11, 11]
    before, block = (practice.rpc("eth_getBlockByNumber", hex(first + n), False) for n in (6, 7))
    assert (int(block["timestamp"], 16), block["parentHash"]) == (start + 14, before["hash"])
    assert practice.rpc("eth_getBlockByHash", block["hash"], False) == block
    _, (log,) = logs(practice, gift - 1000, gift + 999)
    assert (log["blockNumber"], log["blockTimestamp"]) == (hex(gift), hex(start + 200 * DAY + 2))


def test_transactions_wait_for_the_next_block_and_share_it(practice, alice):
    head, sent = practice.head, []
    for _ in range(2):
        raw = signed(practice, alice, authorization(alice))
        sent.append(practice.rpc("eth_sendRawTransaction", raw))
    with pytest.raises(RpcError, match="already known"):
        practice.rpc("eth_sendRawTransaction", raw)
    assert practice.rpc("eth_getTransactionReceipt", sent[0]) is None
    assert practice.rpc("eth_getTransactionByHash", sent[0])["blockNumber"] is None
    assert (practice.balance(BOB), len(practice.transfers())) == (0, 1)
    practice.mine()
    assert practice.rpc("eth_getBlockByNumber", hex(head + 1), False)["transactions"] == sent
    receipts = [practice.rpc("eth_getTransactionReceipt", each) for each in sent]
    places = [(log["transactionHash"], log["logIndex"]) for r in receipts for log in r["logs"]]
    assert places == [(sent[0], "0x0"), (sent[0], "0x1"), (sent[1], "0x2"), (sent[1], "0x3")]
    assert practice.balance(BOB) == 2


def test_the_node_limits_ranges_and_rates_but_not_a_tests_own_reads(owner, practice):
    practice.mine(3000)
    assert logs(practice, 1, 2000) == (200, [])
    assert logs(practice, 1, 2001) == (413, -32614)
    assert logs(practice, 2999, 3001) == (200, -32602)
    assert [logs(practice, 1, 2) for _ in range(3)] == [(200, []), (200, []), (429, -32016)]
    assert [ask(practice, "eth_chainId")[0] for _ in range(21)] == [200] * 20 + [429]
    assert practice.transfers() == []
    assert practice.node.requests == {"eth_getLogs": 6, "eth_chainId": 21}
    owner.clock.advance(1)
    assert logs(practice, 1, 2) == (200, [])


def test_the_node_can_lag_stand_still_and_lose_or_refuse_logs(practice, alice):
    node, gift = practice.node, practice.head
    _, (log,) = logs(practice, gift, gift)
    node.lag_blocks = 1
    assert ask(practice, "eth_getTransactionReceipt", log["transactionHash"]) == (200, None)
    assert ask(practice, "eth_getBalance", BOB, hex(gift)) == (200, -32000)
    node.stuck_at = gift
    practice.mine(50)
    assert ask(practice, "eth_blockNumber") == (200, hex(gift))
    node.empty_logs = True
    assert logs(practice, gift, gift) == (200, [])
    node.logs_per_second = 0
    assert logs(practice, gift, gift) == (429, -32016)


def test_the_facilitator_and_the_gateway_answer_once_the_payment_is_in_a_block(
    owner, practice, alice
):
    head = practice.head
    _, said = post(practice, "settle", payment(alice, offer(BOB, "1"), owner.clock.now()))
    receipt = practice.rpc("eth_getTransactionReceipt", said["transaction"])
    assert (receipt["blockNumber"], practice.head) == (hex(head + 1), head + 1)
    url = f"{practice.gateway_url}/chat/completions"
    asked = practice.http.post(url, json=CHAT).json()["accepts"][0]
    paid = x402.encode(payment(alice, asked, owner.clock.now())["paymentPayload"])
    assert practice.http.post(url, json=CHAT, headers={"PAYMENT-SIGNATURE": paid}).is_success
    assert practice.balance(practice.gateway_address) == Decimal("0.001")


def test_the_facilitator_refuses_a_tiny_payment_and_a_long_description(owner, practice, alice):
    tiny = payment(alice, offer(BOB, "0.000999"), owner.clock.now())
    assert post(practice, "verify", tiny)[1]["invalidReason"] == "amount_too_low"
    assert post(practice, "settle", tiny)[1]["errorReason"] == "amount_too_low"
    least = payment(alice, offer(BOB, "0.001"), owner.clock.now())
    least["paymentPayload"]["resource"] = {"url": "http://127.0.0.1/", "description": "x" * 501}
    status, said = post(practice, "settle", least)
    assert (status, said["errorType"], "success" in said) == (400, "invalid_request", False)
    least["paymentPayload"]["resource"]["description"] = "x" * 500
    assert post(practice, "settle", least)[1]["success"]
    assert practice.balance(BOB) == Decimal("0.001")


@pytest.mark.parametrize(
    ("answer", "submits", "status", "reason"),
    [
        ("settlement_pending", True, 200, "settlement_pending"),
        ("duplicate_settlement", False, 200, "duplicate_settlement"),
        ("payment_method_required", False, 402, "payment_method_required"),
        (429, False, 429, "rate_limit_exceeded"),
        (500, True, 500, "internal_server_error"),
    ],
)
def test_a_retry_after_a_mishap_pays_once(owner, practice, alice, answer, submits, status, reason):
    practice.facilitator.answer_next(answer, submits=submits)
    paid = payment(alice, offer(BOB, "1"), owner.clock.now())
    got, said = post(practice, "settle", paid)
    assert (got, said["errorReason" if got == 200 else "errorType"]) == (status, reason)
    practice.mine()
    assert practice.balance(BOB) == submits
    assert post(practice, "settle", paid)[1]["success"]
    assert (practice.balance(BOB), practice.facilitator.requests) == (1, {"settle": 2})


def test_one_saved_chain_runs_with_and_without_the_flag(tmp_path):
    clock, seen = ManualClock(int(time.time())), []
    for instant in (True, False, True, False):
        with closed_after(RunningNetwork(clock, instant=instant, store=tmp_path / "n")) as chain:
            assert chain.transfers() == [(NOBODY, BOB, 1)] * len(seen)
            assert [chain.rpc("eth_getBlockByNumber", b["number"], True) for b in seen] == seen
            chain.faucet(BOB, "1")
            clock.advance(DAY)
            seen.append(chain.rpc("eth_getBlockByNumber", hex(chain.head - 1), True))


def test_a_chain_saved_with_one_transaction_a_block_opens_whole(tmp_path, closing):
    clock, new, old = ManualClock(int(time.time())), tmp_path / "new", tmp_path / "old"
    with closed_after(RunningNetwork(clock, instant=True, store=new)) as chain:
        chain.faucet(BOB, "1", wei=1)
        blocks = [chain.rpc("eth_getBlockByNumber", hex(n), True) for n in range(3)]
    with closed_after(sqlite3.connect(old, isolation_level=None)) as saved:
        saved.executescript(store._FIRST_SCHEMA)
        saved.execute("ATTACH ? AS new", [str(new)])
        for table in ("secrets", "trie_nodes", "blocks", "states", "transactions", "logs"):
            columns = ",".join(row[1] for row in saved.execute(f"PRAGMA main.table_info({table})"))
            saved.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
    chain = closing(RunningNetwork(clock, store=old))
    assert [chain.rpc("eth_getBlockByNumber", hex(n), True) for n in range(3)] == blocks
    assert chain.transfers() == [(NOBODY, BOB, 1)]


@pytest.mark.peer
def test_a_hundred_buyers_pay_at_once_in_real_time_and_each_only_once(owner, closing):
    _, ready = serve(owner, 0, "--like-base")
    chain, buyers = closing(Node(ready["rpc_url"])), [Account.create() for _ in range(100)]
    chain.facilitator_url = ready["facilitator_url"]
    faucet = chain.rpc_url.replace("/rpc", "/faucet")
    wishes = [{"address": buyer.address, "usd": "2"} for buyer in buyers]
    with ThreadPoolExecutor(50) as pool:  # Each gift waits for its block.
        assert all(pool.map(lambda wish: chain.http.post(faucet, json=wish).is_success, wishes))
    payments = [payment(buyer, offer(BOB, "1"), time.time()) for buyer in buyers]
    with ThreadPoolExecutor(101) as pool:
        said = [s for _, s in pool.map(lambda p: post(chain, "settle", p), payments[:1] + payments)]
    assert [s["errorReason"] for s in said if not s["success"]] == ["duplicate_settlement"]
    assert chain.balance(BOB) == 100
