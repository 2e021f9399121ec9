"""Sellers, and go-betweens that fail on demand."""

import base64
import json

import httpx
from eth_account import Account
from fastapi import FastAPI
from x402 import x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import payment_middleware
from x402.http.types import RouteConfig
from x402.mechanisms.evm.exact import ExactEvmServerScheme
from x402.schemas import AssetAmount

from tests.support.practice import offer, payment
from tests.support.provider import Raw, Server

HTTP = httpx.Client(
    trust_env=False, verify=False, timeout=60, limits=httpx.Limits(keepalive_expiry=1)
)


def new_address():
    return Account.create().address


def encoded(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def decoded(header):
    return json.loads(base64.b64decode(header))


class Relay(Server):
    """Forwards to `target`. `meddle(forward, body)`, if set, decides what really happens."""

    def __init__(self, target):
        super().__init__()
        self.target, self.meddle, self.seen = target, None, []

    def respond(self, method, path, headers, body):
        def forward():
            passed = {k: v for k, v in headers.items() if k.lower() != "host"}
            reply = HTTP.request(
                method, self.target + path.rstrip("/"), content=body, headers=passed
            )
            kept = {k: v for k, v in reply.headers.items() if "payment" in k}
            return Raw(reply.status_code, reply.content, kept)

        self.seen.append((headers, body))
        return self.meddle(forward, body) if self.meddle else forward()


class Seller(Server):
    """Settles each payment unless `settles` is off, then gives `after_paying`, or the goods."""

    def __init__(self, chain, dollars="0.25"):
        super().__init__()
        self.chain, self.address, self.url = chain, new_address(), f"{self.origin}/goods"
        self.asked = offer(self.address, dollars, chain.network)
        self.version, self.settles, self.after_paying = 2, True, None
        self.payments = []

    @property
    def signatures(self):
        return {payment["payload"]["signature"] for payment in self.payments}

    def demand(self):
        if self.version == 1:
            return Raw(402, {"x402Version": 1, "error": "pay", "accepts": [self._requirements()]})
        demand = {"x402Version": 2, "resource": {"url": self.url}, "accepts": [self.asked]}
        return Raw(402, {}, {"PAYMENT-REQUIRED": encoded(demand)})

    def respond(self, method, path, headers, body):
        header = headers.get("x-payment" if self.version == 1 else "payment-signature")
        if not header:
            return self.demand()
        self.payments.append(decoded(header))
        paid = self.settles and self.settle(self.payments[-1])
        if self.after_paying:
            return self.after_paying() if callable(self.after_paying) else self.after_paying
        return Raw(200, b"goods" + body) if paid else self.demand()

    def settle(self, payment):
        request = {
            "x402Version": self.version,
            "paymentPayload": payment,
            "paymentRequirements": self._requirements(),
        }
        return HTTP.post(f"{self.chain.facilitator_url}/settle", json=request).json()["success"]

    def _requirements(self):
        if self.version == 2:
            return self.asked
        asked = self.asked | {"network": self.chain.network.name, "resource": self.url}
        return {"maxAmountRequired": asked.pop("amount"), "description": "goods", **asked}


class Buyer:
    def __init__(self, chain, clock, dollars="10"):
        self.chain, self.clock, self.account = chain, clock, Account.create()
        self.address = self.account.address
        chain.faucet(self.address, dollars, confirmed=False)

    @property
    def balance(self):
        return self.chain.balance(self.address)

    def sign(self, asked, identifier=None):
        """The header that pays `asked`."""
        paid = payment(self.account, asked, self.clock.now(), self.chain.network)["paymentPayload"]
        if identifier:
            paid["extensions"] = {"payment-identifier": {"info": {"id": identifier}}}
        return {"payment-signature": encoded(paid)}

    def buy(self, url, body=None, method="POST", headers=None, **more):
        demand = HTTP.request(method, url, content=body, headers=headers, **more)
        if demand.status_code != 402:
            return demand
        headers = {**(headers or {}), **self.sign(asked_in(demand))}
        return HTTP.request(method, url, content=body, headers=headers, **more)


def asked_in(demand):
    return decoded(demand.headers["payment-required"])["accepts"][0]


def official_server(facilitator_url, network, payee, micros, route, handler, path=None):
    """A FastAPI application behind the official SDK's middleware."""
    server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(url=facilitator_url)))
    server.register(network.caip2, ExactEvmServerScheme())
    domain = {"name": network.usdc_name, "version": network.usdc_version}
    price = AssetAmount(amount=str(micros), asset=network.usdc, extra=domain)
    option = PaymentOption("exact", payee, price, network.caip2)
    app = FastAPI()
    app.middleware("http")(payment_middleware({route: RouteConfig(option)}, server))
    method, pattern = route.split()
    app.add_api_route(path or pattern, handler, methods=[method])
    return app


def answers(url, status=None):
    try:
        return status in (None, HTTP.get(url).status_code)
    except httpx.TransportError:
        return False
