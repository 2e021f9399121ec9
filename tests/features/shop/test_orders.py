"""An order's finality, and the shop among buyers who vanish, race and cheat."""

import asyncio
import socket
import sqlite3
import threading
from collections import Counter
from contextlib import closing as closed
from decimal import Decimal

import httpx
import pytest
from eth_account import Account

from automaton.core.clock import DAY, MINUTE
from automaton.features.shop import fulfilment, order_intake
from automaton.features.shop.orders import TRANSITIONS, OrderStage
from tests.features.shop.test_model_orders import HAIKU
from tests.support.market import HTTP, Buyer, asked_in, decoded, encoded, new_address
from tests.support.owner import SharedClock, wait_until
from tests.support.provider import HANG_UP, Raw, say
from tests.support.shop import PRICE, SHOUT, on_settle, post, revenue, signed

NO_CARD = Raw(402, {"errorType": "payment_method_required", "errorMessage": "Add a card, Ada."})


@pytest.fixture
def haiku(seller):
    seller.use("publish_service", **HAIKU)
    seller.provider.requests.clear()
    return f"{seller.shop}/services/haiku"


def header_for(seller, buyer, url, identifier=None):
    return buyer.sign(asked_in(post(seller, "", url=url)), identifier)


def connect_and_send(url, header):
    """The caller hangs up by closing what this returns."""
    target = httpx.URL(url)
    line = socket.create_connection((target.host, target.port))
    signature = header["payment-signature"]
    head = f"POST {target.path} HTTP/1.1\r\nhost: x\r\npayment-signature: {signature}\r\n\r\n"
    line.sendall(head.encode())
    return line


def all_at_once(url, headers):
    async def send_all():
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(
            trust_env=False, verify=False, timeout=100, limits=limits
        ) as http:
            return await asyncio.gather(*(http.post(url, headers=h, content="x") for h in headers))

    return asyncio.run(send_all())


def statuses(seller):
    seller.settle()
    return [order["status"] for order in seller.json("orders")]


def stored_bytes(seller):
    with closed(sqlite3.connect(seller.home / "private/state.db")) as database:
        small = database.execute("SELECT total(length(text)) FROM order_texts").fetchone()[0]
    return small + sum(file.stat().st_size for file in seller.home.glob("private/orders/*"))


def test_no_order_that_had_its_result_can_come_to_a_refund():
    reached, unseen = set(), [OrderStage.READY]
    while unseen:
        reached.add(stage := unseen.pop())
        unseen += set(TRANSITIONS[stage].values()) - reached
    assert reached == {OrderStage.READY, OrderStage.DELIVERED, OrderStage.UNPAID}


def test_a_result_that_was_not_fetched_is_sold_and_can_be_collected_for_a_week(
    seller, buyer, facilitator
):
    header = signed(seller, buyer)
    on_settle(facilitator, lambda forward: line.close() or forward())
    line = connect_and_send(seller.url, header)
    seller.during(wait_until, lambda: buyer.balance < 10)
    seller.wait(6 * DAY)
    assert (statuses(seller), revenue(seller), buyer.balance) == (["delivered"], PRICE, 10 - PRICE)
    assert post(seller, "", header).status_code == 200


def test_a_buyer_who_is_gone_before_settlement_is_not_charged(seller, buyer, facilitator):
    header = signed(seller, buyer)
    facilitator.meddle = lambda forward, _: line.close() or forward()
    line = connect_and_send(seller.url, header)
    seller.during(wait_until, lambda: facilitator.seen)
    assert (statuses(seller), buyer.balance, len(facilitator.seen)) == ([], 10, 1)


def test_a_buyer_who_is_gone_before_the_work_starts_is_refunded(
    seller, buyer, haiku, facilitator, provider
):
    header = header_for(seller, buyer, haiku)
    on_settle(facilitator, lambda forward: line.close() or forward())
    line = connect_and_send(haiku, header)
    seller.during(wait_until, lambda: len(facilitator.seen) > 1)
    assert (statuses(seller), buyer.balance, provider.requests) == (["refunded"], 10, [])


def test_a_buyer_who_hangs_up_during_the_work_has_paid(seller, buyer, haiku, provider):
    seller.set(pace__strangers_daily="1")
    lines = []
    provider.otherwise = lambda _: lines[-1].close() or say("Leaves fall.")
    for number in range(1, 6):
        header = header_for(seller, buyer, haiku)
        lines.append(connect_and_send(haiku, header))
        seller.during(wait_until, lambda number=number: len(provider.requests) == number)
    seller.wait(DAY)
    assert (statuses(seller), buyer.balance) == (["delivered"] * 5, Decimal("7.5"))
    assert post(seller, "", header, haiku).text == "Leaves fall."


def test_a_retry_under_the_same_identifier_waits_for_the_first_orders_work(
    seller, buyer, haiku, provider
):
    held = threading.Event()
    provider.script = [say("Once.", wait=held)]
    first, second = (header_for(seller, buyer, haiku, "order-0123456789abc") for _ in range(2))
    with connect_and_send(haiku, first):
        seller.during(provider.waiting.wait, 30)
    threading.Timer(0.2, held.set).start()
    assert post(seller, "", second, haiku).text == "Once."
    assert (statuses(seller), len(provider.requests)) == (["delivered"], 1)


def test_work_that_outlasts_the_connection_has_failed(seller, buyer, haiku, provider, monkeypatch):
    provider.script = [say("Quick."), say("Never.", stalls=True)]
    assert seller.during(buyer.buy, haiku, "").text == "Quick."
    monkeypatch.setattr(order_intake, "HOLD_SECONDS", 1)
    monkeypatch.setattr(order_intake, "_SECONDS_TO_SETTLE", -10)
    reply = seller.during(buyer.buy, haiku, "")
    assert (reply.status_code, reply.json()["error"]) == (422, "The work took too long.")
    assert (statuses(seller), buyer.balance) == (["delivered", "refunded"], Decimal("9.5"))


def test_what_cannot_finish_in_time_is_declined_before_payment(
    seller, buyer, haiku, provider, monkeypatch
):
    seller.set(pace__strangers_daily="1")
    held = threading.Event()
    provider.otherwise = say("At last.", wait=held)
    lines = [connect_and_send(haiku, header_for(seller, buyer, haiku)) for _ in range(4)]
    seller.during(wait_until, lambda: len(provider.requests) == 4)
    monkeypatch.setattr(order_intake, "HOLD_SECONDS", 75.3)
    reply = seller.during(buyer.buy, haiku, "")
    assert (reply.status_code, "in time" in reply.text, buyer.balance) == (503, True, 8)
    held.set()
    for line in lines:
        line.close()


def test_the_offer_says_how_long_to_wait_within_a_facilitators_limit(seller):
    seller.use("publish_service", **SHOUT | {"description": "é" * 1000})
    described = decoded(post(seller, "").headers["payment-required"])["resource"]["description"]
    assert described.endswith("Wait up to 90 seconds for the reply.)")
    assert len(described) == 500


def test_a_facilitators_no_reaches_the_buyer_as_a_no(seller, buyer, facilitator):
    on_settle(facilitator, lambda _: NO_CARD)
    header = signed(seller, buyer)
    for reply in (post(seller, "x", header), post(seller, "x", header)):
        assert (reply.status_code, reply.json()["error"]) == (402, "payment_method_required")
    [order] = seller.json("orders")
    assert (order["status"], stored_bytes(seller)) == ("refused", 0)
    assert order["remark"].startswith("payment_method_required")
    seller.wait(10 * MINUTE)
    assert statuses(seller) == ["unpaid"]


def test_a_payment_that_lands_after_a_no_is_refunded(seller, buyer, facilitator):
    on_settle(facilitator, lambda forward: forward() and NO_CARD)
    assert seller.during(buyer.buy, seller.url, "x").status_code == 402
    facilitator.meddle = None
    for _ in range(2):
        seller.wait(MINUTE)
    assert (statuses(seller), buyer.balance, revenue(seller)) == (["refunded"], 10, 0)


def test_a_buyer_who_settles_first_is_served_although_the_owner_took_the_money(
    seller, buyer, facilitator
):
    def settle_it_behind_the_shops_back(forward, body):
        facilitator.meddle, verdict = None, forward()
        HTTP.post(
            f"{seller.chain.facilitator_url}/settle",
            content=body,
            headers={"content-type": "application/json"},
        )
        seller.chain.confirm()
        seller.chain.node.empty_logs = True
        seller.do("withdraw", "--to", Account.create().address, "--yes")
        return verdict

    facilitator.meddle = settle_it_behind_the_shops_back
    reply = seller.during(buyer.buy, seller.url, "x")
    seller.chain.node.empty_logs = False
    seller.wait(5 * MINUTE)  # Only the scan can prove a payment that came with no receipt.
    assert seller.during(HTTP.get, reply.headers["location"]).text == "X"
    assert (statuses(seller), buyer.balance, seller.wallet) == (["delivered"], 10 - PRICE, 0)


def test_a_busy_facilitator_is_asked_again(seller, buyer, facilitator):
    busy = [Raw(429, {})] * 2
    on_settle(facilitator, lambda forward: busy.pop() if busy else forward())
    assert seller.during(buyer.buy, seller.url, "x").text == "X"


def test_a_settlement_whose_answer_is_lost_is_found_while_the_buyer_waits(
    seller, buyer, facilitator
):
    on_settle(facilitator, lambda forward: forward() and HANG_UP)
    assert seller.during(buyer.buy, seller.url, "x").text == "X"
    assert revenue(seller) == PRICE


def test_a_promised_order_is_worked_on_after_a_restart(seller, buyer, haiku, facilitator):
    on_settle(
        facilitator, lambda _: Raw(200, {"success": False, "errorReason": "settlement_pending"})
    )
    reply = seller.during(buyer.buy, haiku, "")
    assert (reply.status_code, reply.json()["status"]) == (202, "pending")
    facilitator.meddle = None
    seller.restart()
    seller.wait(MINUTE)
    seller.open_shop()
    assert seller.during(HTTP.get, reply.headers["location"]).text == "Done."


def test_dead_orders_keep_nobody_out(seller, buyer, haiku, facilitator):
    cheat = Buyer(seller.chain, SharedClock(seller))
    verified = Raw(200, {"isValid": True, "success": False, "errorReason": "nonce_already_used"})
    facilitator.meddle = lambda forward, body: (
        verified if cheat.address.encode() in body else forward()
    )
    replies = [seller.during(cheat.buy, haiku, "").status_code for _ in range(12)]
    assert replies == [402] * 8 + [429] * 4
    assert seller.during(buyer.buy, haiku, "").text == "Done."
    assert len(seller.provider.requests) == 1


def test_an_emptied_wallet_gets_a_few_runs_and_nothing_is_kept(seller, monkeypatch):
    seller.use("publish_service", **SHOUT | {"command": "head -c 1000000 /dev/zero"})
    cheat, runs, run = (
        Buyer(seller.chain, SharedClock(seller), "0.05"),
        [],
        fulfilment.checked_result,
    )
    assert seller.during(cheat.buy, seller.url, "").status_code == 200
    monkeypatch.setattr(fulfilment, "checked_result", lambda *made: runs.append(1) or run(*made))
    asked = asked_in(post(seller, ""))
    replies = seller.during(all_at_once, seller.url, [cheat.sign(asked) for _ in range(60)])
    assert {reply.status_code for reply in replies} == {402}
    assert (len(runs), stored_bytes(seller)) == (4, 10**6)


def test_a_payer_without_credit_pays_before_the_command_runs(seller, buyer, facilitator):
    on_settle(facilitator, lambda _: NO_CARD)
    assert seller.during(buyer.buy, seller.url, "x").status_code == 402
    facilitator.meddle = None
    seller.use("publish_service", **SHOUT | {"command": "grep -v bad"})
    assert seller.during(buyer.buy, seller.url, "good").text == "good\n"
    assert seller.during(buyer.buy, seller.url, "bad").json()["status"] == "refunding"
    assert (statuses(seller)[1:], buyer.balance) == (["delivered", "refunded"], 10 - PRICE)


def test_requests_that_never_finish_leave_room_for_others(seller, buyer):
    stuck = SHOUT | {"name": "stuck", "command": "grep -q hello || sleep 600"}
    seller.use("publish_service", **stuck)
    url, cheat = f"{seller.shop}/services/stuck", Buyer(seller.chain, SharedClock(seller), "0.05")
    asked = asked_in(post(seller, "", url=url))
    lines = [connect_and_send(url, cheat.sign(asked)) for _ in range(40)]
    assert seller.during(buyer.buy, seller.url, "other").text == "OTHER"
    assert seller.during(buyer.buy, url, "hello").status_code == 200
    for line in lines:
        line.close()


@pytest.mark.parametrize("number", [12, pytest.param(100, marks=pytest.mark.peer)])
def test_many_honest_buyers_at_once_are_all_served(seller, number):
    buyers = [Buyer(seller.chain, SharedClock(seller)) for _ in range(number)]
    asked = asked_in(post(seller, ""))
    replies = seller.during(all_at_once, seller.url, [buyer.sign(asked) for buyer in buyers])
    assert Counter(reply.text for reply in replies) == {"X": number}
    assert revenue(seller) == number * PRICE


def test_a_contract_wallets_signature_is_left_to_the_facilitator(seller, buyer, facilitator):
    wallet = Buyer(seller.chain, SharedClock(seller))
    paid = decoded(signed(seller, buyer)["payment-signature"])
    paid["payload"]["authorization"]["from"] = wallet.address
    facilitator.meddle = lambda *_: Raw(200, {"isValid": True, "success": True})
    assert post(seller, "safe", {"payment-signature": encoded(paid)}).text == "SAFE"


@pytest.mark.parametrize(
    ("stored", "arrives", "status", "result"),
    [
        ("stage = 'working', cleared = 1, told = 1", True, "delivered", "Done."),
        ("stage = 'working', cleared = 0, told = 1", False, "delivered", "Done."),
        ("stage = 'working', cleared = 1, told = 0", True, "refunded", None),
        ("stage = 'working', cleared = 0, told = 0", False, "unpaid", None),
        ("stage = 'working', cleared = 1, told = 1, thinking_micros = 0", True, "refunded", None),
        ("stage = 'ready', cleared = 1, told = 0", True, "delivered", "stored"),
        ("stage = 'ready', cleared = 0, told = 1", False, "delivered", "stored"),
        ("stage = 'ready', cleared = 0, told = 0", False, "unpaid", None),
        ("stage = 'failed', cleared = 1, remark = 'It failed.'", True, "refunded", None),
        ("stage = 'failed', cleared = 0, remark = 'insufficient_funds'", False, "unpaid", None),
    ],
)
def test_an_order_stored_by_0_2_0_ends_with_its_result_or_its_money(
    seller, buyer, haiku, facilitator, stored, arrives, status, result
):
    late, pending = [], Raw(200, {"success": False, "errorReason": "settlement_pending"})
    on_settle(facilitator, lambda forward: late.append(forward) or pending)
    url = seller.during(buyer.buy, haiku, "stored").headers["location"]
    seller.restart()
    facilitator.meddle = None
    if arrives:
        late[0]()
    with closed(sqlite3.connect(seller.home / "private/state.db")) as database:
        database.executescript(
            "ALTER TABLE orders RENAME COLUMN promised TO told; DROP INDEX orders_never_paid;"
            "ALTER TABLE orders DROP bought_micros; ALTER TABLE orders DROP seconds;"
            "DROP INDEX order_files; ALTER TABLE order_texts DROP file;"
            "ALTER TABLE order_texts DROP media_type; ALTER TABLE orders DROP wake;"
            "DROP INDEX orders_paid;"
            "UPDATE versions SET version = 1 WHERE feature = 'orders';"
            f"UPDATE orders SET told = 0; UPDATE orders SET {stored};"
        )
    for minutes in (1, 10):
        seller.wait(minutes * MINUTE)
    seller.open_shop()
    reply = seller.during(HTTP.get, url)
    assert (statuses(seller), reply.text if reply.is_success else None) == ([status], result)
    assert revenue(seller) == 10 - buyer.balance == (Decimal(HAIKU["price_usd"]) if result else 0)


def test_a_service_that_overruns_is_declined_before_payment_and_tried_again_later(
    seller, haiku, provider, monkeypatch
):
    provider.otherwise = say("Never.", stalls=True)
    monkeypatch.setattr(order_intake, "HOLD_SECONDS", 1)
    monkeypatch.setattr(order_intake, "_SECONDS_TO_SETTLE", -100)
    first, second, third = (Buyer(seller.chain, SharedClock(seller)) for _ in range(3))
    replies = [seller.during(b.buy, haiku, "") for b in (first, first, second, third)]
    assert [reply.status_code for reply in replies] == [422, 503, 422, 503]
    provider.otherwise = say("Quick.")
    seller.wait(16 * MINUTE)
    assert seller.during(third.buy, haiku, "").text == "Quick."


def test_one_payers_failed_orders_leave_the_budget_to_others(seller, buyer, haiku, provider):
    provider.otherwise = say("DECLINE: no.")
    seller.set(pace__strangers_daily="0.03")
    codes = [seller.during(buyer.buy, haiku, "").status_code for _ in range(5)]
    assert codes == [422, 422, 422, 503, 503]
    provider.otherwise = say("Leaves.")
    assert seller.during(Buyer(seller.chain, SharedClock(seller)).buy, haiku, "").text == "Leaves."


def test_the_owner_hears_once_that_the_budget_has_closed_a_service(seller, buyer, haiku):
    seller.set(pace__strangers_daily="0.001")
    assert [seller.during(buyer.buy, haiku, "").status_code for _ in range(2)] == [503, 503]
    [notice] = seller.notices("brake")
    assert "raise `pace.strangers_daily`" in notice


def test_orders_side_by_side_each_get_room_for_a_whole_reply(seller, haiku, provider):
    buyers = [Buyer(seller.chain, SharedClock(seller)) for _ in range(8)]
    headers, held = [header_for(seller, buyer, haiku) for buyer in buyers], threading.Event()
    provider.otherwise = say("Leaves.", wait=held)
    lines = [connect_and_send(haiku, header) for header in headers]
    seller.during(wait_until, lambda: len(seller.json("orders")) == 8 and provider.requests)
    seller.during(wait_until, lambda: {o["status"] for o in seller.json("orders")} == {"working"})
    held.set()
    assert statuses(seller) == ["delivered"] * 8
    assert min(request["max_completion_tokens"] for request in provider.requests) >= 4096
    for line in lines:
        line.close()


def test_no_service_takes_every_waiting_place(seller, buyer, haiku, provider, monkeypatch):
    monkeypatch.setattr(order_intake, "_MOST_FOR_ONE_SERVICE", 1)
    provider.otherwise = say("At last.", wait=(held := threading.Event()))
    with connect_and_send(haiku, header_for(seller, buyer, haiku)):
        seller.during(wait_until, lambda: provider.requests)
        assert seller.during(buyer.buy, haiku, "").status_code == 503
        assert seller.during(buyer.buy, seller.url, "a").text == "A"
        held.set()


def test_a_buyer_who_waits_when_the_process_ends_is_told_and_refunded_by_withdraw(
    seller, buyer, haiku, provider
):
    provider.otherwise = say("Never.", stalls=True)
    with connect_and_send(haiku, header_for(seller, buyer, haiku)) as line:
        seller.during(wait_until, lambda: provider.requests)
        seller.restart()
        reply = line.makefile().read()
    assert reply.startswith("HTTP/1.1 422")
    assert '"status":"refunding"' in reply
    seller.chain.faucet(seller.address, "1")
    seller.chain.confirm()
    assert seller.json("withdraw", "--to", new_address(), "--yes")["amount"] == "1.000000"
    assert buyer.balance == 10


def test_retiring_refunds_a_result_that_never_left_and_names_those_that_wait(
    seller, buyer, facilitator
):
    assert seller.during(buyer.buy, seller.url, "a").text == "A"
    late, pending = [], Raw(200, {"success": False, "errorReason": "settlement_pending"})
    facilitator.meddle = lambda forward, _: late.append(forward) or pending
    assert seller.during(buyer.buy, seller.url, "b").status_code == 202
    seller.restart()
    facilitator.meddle = None
    late[-1]()
    ran = seller.attempt("retire", "--to", owner := new_address(), "--yes")
    assert "still collect 1 paid result" in ran.err
    assert (seller.chain.balance(owner), buyer.balance) == (PRICE, 10 - PRICE)


def test_the_owner_hears_of_a_facilitator_that_checks_no_payment(seller, buyer, facilitator):
    facilitator.meddle = lambda *_: Raw(500, {})
    assert {seller.during(buyer.buy, seller.url, "").status_code for _ in range(4)} == {503}
    [notice] = seller.notices("fault")
    assert "Buyers are turned away" in notice
