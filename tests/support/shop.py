"""An agent with a service on sale, a buyer, and a facilitator that a test can meddle with."""

from decimal import Decimal

import pytest

from tests.support.market import HTTP, Buyer, Relay, asked_in
from tests.support.owner import SharedClock

PRICE = Decimal("0.05")
SHOUT = {"name": "shout", "description": "Shouts.", "price_usd": "0.05", "command": "tr a-z A-Z"}


@pytest.fixture
def seller(owner, practice):
    def publish():
        owner.join(practice, "0")
        assert owner.use("publish_service", **SHOUT).startswith("On sale")
        owner.provider.forget()

    owner.prepare("seller", publish, practice)
    owner.shop = owner.open_shop()
    owner.url = f"{owner.shop}/services/shout"
    owner.provider.requests.clear()
    return owner


@pytest.fixture
def buyer(seller):
    return Buyer(seller.chain, SharedClock(seller))


@pytest.fixture
def facilitator(seller, closing):
    relay = closing(Relay(seller.chain.facilitator_url))
    seller.set(chain__facilitator_url=relay.origin)
    return relay


def on_settle(relay, meddle):
    """Leaves /verify alone: a new buyer's first request is that."""
    relay.meddle = lambda forward, body: forward() if len(relay.seen) == 1 else meddle(forward)


def post(seller, body, headers=None, url=None):
    return seller.during(HTTP.post, url or seller.url, content=body, headers=headers)


def signed(seller, buyer, identifier=None, **changes):
    return buyer.sign(asked_in(post(seller, "")) | changes, identifier)


def revenue(seller):
    seller.settle()
    return Decimal(seller.json("report")["revenue"])


def publish(seller, name, command, *options, price="0.05"):
    """As the owner. Returns its URL."""
    words = ("--description", "Works.", "--price", price, "--command", command, *options)
    seller.do("services", "publish", name, *words)
    return f"{seller.shop}/services/{name}"
