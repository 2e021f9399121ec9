"""Listings and sellers that declare how they are called, in the official SDK's own words."""

from x402.extensions.bazaar import OutputConfig, declare_discovery_extension

from tests.support.market import Seller, encoded
from tests.support.practice import offer
from tests.support.provider import Raw

PAYEE = "0x" + "22" * 20


def declared(method, example, body_type="json", optional=None):
    """The `extensions` of a route that requires each field of `example`."""
    properties = {name: {"type": "string"} for name in example} | (optional or {})
    extensions = declare_discovery_extension(
        input=example,
        input_schema={"properties": properties, "required": list(example)},
        body_type=None if method == "GET" else body_type,
        output=OutputConfig(example={"answer": "yes", "source": "a"}),
    )
    extensions["bazaar"]["info"]["input"]["method"] = method
    return extensions


def listing(url, description, dollars="0.01", payee=PAYEE, **more):
    return {
        "resource": url,
        "description": description,
        "accepts": [offer(payee, dollars)],
        "extensions": declared("GET", {"city": "Oslo"}),
    } | more


class DeclaringSeller(Seller):
    """Answers any method with its offer, unless it is `strict`. `heard` has every request."""

    def __init__(self, chain, method, example, **more):
        super().__init__(chain, "0.01")
        self.method, self.extensions = method, declared(method, example, **more)
        self.strict, self.heard = False, []

    def demand(self):
        resource = {"url": self.url, "description": "Goods of the finest kind"}
        demand = {"x402Version": 2, "resource": resource, "accepts": [self.asked]}
        return Raw(402, {}, {"PAYMENT-REQUIRED": encoded(demand | {"extensions": self.extensions})})

    def respond(self, method, path, headers, body):
        self.heard.append((method, path, headers.get("content-type"), body))
        if self.strict and method != self.method:
            return Raw(405, {})
        return super().respond(method, path, headers, body)
