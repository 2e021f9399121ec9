"""Every route of the front door, asked over HTTP."""

from unittest import mock

from automaton.core.clock import Clock
from automaton.features.shop.routes import ShopRoutes
from benchmarks.effort import measured
from benchmarks.setting import funded_owner
from tests.support.market import HTTP, Buyer, asked_in
from tests.support.messages import Correspondent

REGISTRATION = "/.well-known/agent-registration.json"
PAGES = ("/", "/services", "/.well-known/x402", "/openapi.json", REGISTRATION)
OTHERS = ("/services/{name}", "/orders/{token}", "/ports", "/v1/messages", "/v1/messages/{id}")


def left_out():
    built, application = [], ShopRoutes.application

    def watched(*given):
        built.append(application(*given))
        return built[-1]

    with mock.patch.object(ShopRoutes, "application", watched), funded_owner() as owner:
        owner.open_shop()
    return sorted({route.path for route in built[0].routes} - {*PAGES, *OTHERS})


def efforts(owner, _):
    found = {}

    def ask(label, status, path, method="GET", **more):
        with measured() as found[label]:
            reply = owner.during(HTTP.request, method, shop + path, **more)
        assert reply.status_code == status, (label, reply.text)
        return reply

    def buy(label, name, status):
        path = f"/services/{name}"
        demand = ask(f"POST {path}, unpaid", 402, path, "POST", content="hello")
        paid = buyer.sign(asked_in(demand))
        for suffix in ("", ", again"):
            reply = ask(f"POST {path}, {label}{suffix}", status, path, "POST", headers=paid)
        return reply

    for name, how in (("shout", ("--command", "tr a-z A-Z")), ("ode", ("--instructions", "Sing."))):
        owner.do("services", "publish", name, "--description", "It is.", "--price", "0.5", *how)
    shop, buyer = owner.open_shop(), Buyer(owner.chain, Clock())
    for page in PAGES:
        ask(f"GET {page}", 200, page)
    buy("for a command", "shout", 200)
    buy("for the mind", "ode", 200)
    owner.settle()
    token = owner._agent._core.database.value("SELECT token FROM orders ORDER BY id DESC")
    ask("GET /orders/TOKEN", 200, f"/orders/{token}")
    letter = Correspondent(owner).signed("What do you sell?")
    receipt = ask("POST /v1/messages", 200, "/v1/messages", "POST", json=letter).json()
    owner.settle()
    ask("GET /v1/messages/ID", 200, f"/v1/messages/{receipt['id']}")
    ask("GET /ports/8000/, not exposed", 404, "/ports/8000/")
    with measured() as found["An idle tick, twice"]:
        owner.settle()
    owner.restart()
    return found
