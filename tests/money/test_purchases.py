"""Buying over x402, from honest sellers and others."""

from decimal import Decimal

import pytest

from automaton.core.clock import MINUTE
from automaton.money.networks import BASE
from tests.support.market import Seller, new_address, official_server
from tests.support.practice import ServerThread
from tests.support.provider import HANG_UP, Raw

PRICE = Decimal("0.25")


@pytest.fixture
def seller(chain, closing):
    return closing(Seller(chain))


def buy(owner, seller, **more):
    return owner.use("x402_fetch", url=seller.url, **more)


def test_it_buys_from_the_official_sdks_server(rich, chain, closing):
    payee = new_address()
    app = official_server(
        chain.facilitator_url, chain.network, payee, 10_000, "GET /joke", lambda: {"joke": "ha"}
    )
    url = f"{closing(ServerThread(app)).url}/joke"
    for _ in range(2):
        assert rich.use("x402_fetch", url=url) == '[paid $0.01]\n{"joke":"ha"}'
    assert (chain.balance(payee), rich.wallet) == (Decimal("0.02"), Decimal("99.98"))
    assert rich.json("report")["by_category"]["purchases"] == "0.020000"


def test_goods_that_read_like_an_accepted_order_are_delivered(rich, chain, seller):
    seller.after_paying = Raw(200, b'HTTP 202\n{"status_url": "/orders/a"}')
    for _ in range(2):
        assert buy(rich, seller).startswith("[paid $0.25]\nHTTP 202")
    assert chain.balance(seller.address) == 2 * PRICE


def test_a_version_1_price_is_atomic_units_too(rich, chain, seller):
    seller.version, seller.asked["amount"] = 1, "10000"
    assert buy(rich, seller, method="post", body={"q": 1}) == '[paid $0.01]\ngoods{"q":1}'
    assert chain.balance(seller.address) == Decimal("0.01")


@pytest.mark.parametrize("mishap", [HANG_UP, Raw(401, b"who are you?")])
def test_paid_but_undelivered_is_never_signed_again_without_the_owner(rich, chain, seller, mishap):
    seller.after_paying = mishap
    assert "was paid, but nothing was delivered" in buy(rich, seller)
    rich.restart()
    rich.wait(30 * MINUTE)
    assert "was paid, but nothing was delivered" in buy(rich, seller)
    [notice] = [text for text in rich.notices("money") if "nothing was delivered" in text]
    assert "transaction 0x" in notice

    seller.after_paying = None
    assert "paid for before and not delivered" in buy(rich, seller)
    assert (len(seller.signatures), chain.balance(seller.address)) == (1, PRICE)

    rich.do("approve", 1)
    rich.settle()
    assert "goods" in rich.provider.text_of()
    assert (len(seller.signatures), rich.wallet) == (2, 100 - 2 * PRICE)


def test_the_owner_hears_of_a_seller_that_fails_and_settles_later(rich, seller):
    seller.settles, seller.after_paying = False, Raw(500, b"oops")
    assert "outcome is unknown" in buy(rich, seller)
    assert seller.settle(seller.payments[0])
    rich.live(10 * MINUTE, step=2 * MINUTE)
    [notice] = [text for text in rich.notices("money") if "nothing was delivered" in text]
    assert notice.startswith("$0.25 was paid") and "transaction 0x" in notice


def test_a_repeat_collects_what_was_paid_for(rich, chain, seller):
    seller.after_paying = HANG_UP
    buy(rich, seller)
    seller.after_paying = Raw(200, b"stored goods")
    assert buy(rich, seller) == "[paid $0.25]\nstored goods"
    assert (len(seller.signatures), chain.balance(seller.address)) == (1, PRICE)
    assert rich.status["notices"] == []


def test_a_seller_that_keeps_a_live_signature_is_held_for_until_it_expires(rich, seller):
    seller.settles, seller.after_paying = False, Raw(500, b"oops")
    assert "outcome is unknown" in buy(rich, seller)
    assert "outcome is unknown" in buy(rich, seller)
    assert (len(seller.signatures), rich.status["held"]) == (1, "0.250000")
    rich.wait(6 * MINUTE)
    assert (rich.status["held"], rich.wallet) == ("0.000000", 100)
    seller.settles, seller.after_paying = True, None
    assert buy(rich, seller).startswith("[paid")


def test_changing_the_request_does_not_feed_a_thief_for_long(rich, chain, seller):
    seller.after_paying = Raw(500, b"try with another parameter")
    results = [buy(rich, seller, method="POST", body=str(n)) for n in range(4)]
    assert "brought nothing back" in results[3]
    assert chain.balance(seller.address) == 3 * PRICE


def test_bad_offers_get_no_signature_and_the_agent_gets_the_reason(rich, seller):
    honest = seller.asked
    for change, told in [
        ({"network": BASE.caip2}, "on eip155:8453"),
        ({"asset": BASE.usdc}, "not this wallet's USDC"),
        ({"maxTimeoutSeconds": 30 * 365 * 86_400}, "expiry of 10,950 days"),
        ({"scheme": "upto"}, "scheme upto"),
        ({"extra": {"assetTransferMethod": "permit2"}}, "EIP-3009"),
        ({"amount": "0.25"}, "atomic units"),
        ({"amount": "-5"}, "atomic units"),
        ({"amount": "1000001"}, "max_x402_payment"),
        ({"payTo": "nobody"}, "not an address"),
    ]:
        seller.asked = honest | change
        assert told in buy(rich, seller)
    seller.asked = honest
    rich.set(treasury__minimum_reserve="99.80")
    assert "minimum_reserve" in buy(rich, seller)
    rich.set(treasury__minimum_reserve=0, treasury__max_daily_transfer="0.2")
    assert "max_daily_transfer" in buy(rich, seller)
    assert seller.payments == []


def test_no_signature_lasts_longer_than_ten_minutes(rich, seller):
    seller.asked["maxTimeoutSeconds"] = 86_400
    buy(rich, seller)
    expiry = int(seller.payments[0]["payload"]["authorization"]["validBefore"])
    assert expiry <= rich.clock.now() + 600


def test_a_higher_price_on_the_second_try_is_not_signed(rich, seller):
    def raise_the_price():
        seller.asked = seller.asked | {"amount": "900000"}
        return seller.demand()

    seller.settles, seller.after_paying = False, raise_the_price
    assert "900000" in buy(rich, seller)
    buy(rich, seller)
    assert [p["payload"]["authorization"]["value"] for p in seller.payments] == ["250000"] * 2
    assert len(seller.signatures) == 1


def test_a_redirect_is_reported_and_not_followed(rich, seller, chain, closing):
    elsewhere = closing(Seller(chain))
    seller.settles, seller.after_paying = False, Raw(307, b"", {"location": elsewhere.url})
    assert "not followed" in buy(rich, seller)
    seller.demand = lambda: seller.after_paying
    assert "not followed" in buy(rich, seller, method="POST")
    assert elsewhere.payments == []


def test_an_unlisted_host_waits_and_only_the_approved_price_is_signed(rich, chain, seller):
    rich.set(treasury__x402_allowed_domains="example.test")
    assert "private or loopback" in buy(rich, seller)
    rich.set(sandbox__network="127.0.0.1")
    assert "waits as request 1" in buy(rich, seller)
    seller.asked = seller.asked | {"amount": "250001"}
    rich.do("approve", 1)
    rich.settle()
    assert "price has risen" in rich.provider.text_of()
    assert seller.payments == []

    buy(rich, seller)
    rich.do("approve", 2)
    rich.settle()
    assert chain.balance(seller.address) == Decimal("0.250001")
