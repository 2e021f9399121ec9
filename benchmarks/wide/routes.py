"""Every route of the front door, asked over HTTP."""

import json
from unittest import mock

from automaton.core.clock import Clock
from automaton.features.shop import routes
from benchmarks.effort import measured
from benchmarks.setting import funded_owner
from tests.support.market import HTTP, Buyer, asked_in
from tests.support.messages import Correspondent

REGISTRATION = "/.well-known/agent-registration.json"
PAGES = ("/", "/services", "/.well-known/x402", "/openapi.json", "/favicon.svg", REGISTRATION)
OTHERS = (
    "/services/{name}",
    "/services/{name}/example/{side}",
    "/orders/{token}",
    "/ports",
    "/v1/messages",
    "/v1/messages/{id}",
)
BROWSER = {"accept": "text/html", "user-agent": "Mozilla/5.0"}
ROWS = {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}}}


def _rows(count):
    return json.dumps([{"n": n} for n in range(count)])


def left_out():
    with (
        mock.patch.object(routes, "Starlette", wraps=routes.Starlette) as built,
        funded_owner() as owner,
    ):
        owner.open_shop()
    return sorted({route.path for route in built.call_args.kwargs["routes"]} - {*PAGES, *OTHERS})


def efforts(owner, _):
    found = {}

    def ask(label, status, path, method="GET", **more):
        with measured() as found[label]:
            reply = owner.during(HTTP.request, method, shop + path, **more)
        assert reply.status_code == status, (label, reply.text)
        return reply

    def buy(label, name, status, content="hello"):
        path = f"/services/{name}"
        demand = ask(f"POST {path}, unpaid", 402, path, "POST", content=content)
        paid = buyer.sign(asked_in(demand))
        for suffix in ("", ", again"):
            reply = ask(
                f"POST {path}, {label}{suffix}", status, path, "POST", headers=paid, content=content
            )
        return reply

    (schema := owner.home.parent / "rows.json").write_text(json.dumps(ROWS))
    typed = ("--command", "cat", "--input-schema", schema, "--output-schema", schema)
    services = {
        "shout": ("--command", "tr a-z A-Z", "--example", "hello"),
        "ode": ("--instructions", "Sing."),
        "rows": (*typed, "--example", _rows(1)),
        "bytes": (
            "--command",
            "cat",
            "--input-type",
            "application/octet-stream",
            "--example",
            "hi",
        ),
    }
    for name, how in services.items():
        owner.do("services", "publish", name, "--description", "It is.", "--price", "0.5", *how)
    shop, buyer = owner.open_shop(), Buyer(owner.chain, Clock())
    for page in PAGES:
        ask(f"GET {page}", 200, page)
    buy("for a command", "shout", 200)
    buy("for the mind", "ode", 200)
    buy("with a schema", "rows", 200, _rows(1))
    buy("with 1,000 rows", "rows", 200, _rows(1000))
    buy("against its schema", "rows", 400, "[1]")
    buy("with 8 MB", "bytes", 200, bytes(8 * 10**6))
    ask("GET /services/shout, in a browser", 402, "/services/shout", headers=BROWSER)
    ask("GET /services/rows/example/output", 200, "/services/rows/example/output")
    owner.settle()
    token = owner._agent._core.database.value("SELECT token FROM orders ORDER BY id DESC LIMIT 1")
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
