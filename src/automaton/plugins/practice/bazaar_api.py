"""Serves the Bazaar with the paths, parameters and limits of Coinbase's."""

from collections.abc import Awaitable, Callable
from decimal import Decimal
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from automaton.core.errors import InputError
from automaton.core.usd import MICROS_PER_DOLLAR
from automaton.money.networks import NETWORKS
from automaton.plugins.practice.bazaar import Entry, PracticeBazaar
from automaton.plugins.practice.bazaar_rules import ListingValidator
from automaton.plugins.practice.http import parse_as, parse_object, read_body, reply

_MOST_LISTED = 1000
_MOST_FOUND = 20
_MOST_OF_A_MERCHANT = 100
_Asked = TypeVar("_Asked", bound=BaseModel)


class _ResourcesQuery(BaseModel):
    type: str | None = None
    limit: int = Field(100, ge=1)
    offset: int = Field(0, ge=0)


class _MerchantQuery(BaseModel):
    pay_to: str = Field(alias="payTo", min_length=1)
    limit: int = Field(20, ge=1)
    offset: int = Field(0, ge=0)


class _SearchQuery(BaseModel, alias_generator=to_camel):
    query: str = Field("", max_length=400)
    network: str = ""
    asset: str = ""
    scheme: str = ""
    pay_to: str = ""
    url_substring: str = ""
    max_usd_price: Decimal | None = Field(None, ge=0, le=10**12)
    extensions: list[str] = []
    tags: list[str] = []
    curated_only: bool = False
    limit: int = Field(_MOST_FOUND, ge=1, le=_MOST_FOUND)

    def admits(self, entry: Entry) -> bool:
        tags = {tag.lower() for tag in entry.get("tags") or ()}
        return (
            self.url_substring.lower() in entry["resource"].lower()
            and all(name in (entry.get("extensions") or ()) for name in self.extensions)
            and (not self.tags or any(tag.lower() in tags for tag in self.tags))
            and (not self.curated_only or bool(entry.get("curated")))
            and any(map(self._admits_offer, entry.get("accepts") or [{}]))
        )

    def _admits_offer(self, asked: dict[str, Any]) -> bool:
        network = NETWORKS[self.network].caip2 if self.network in NETWORKS else self.network
        wanted = {
            "network": network,
            "asset": self.asset,
            "scheme": self.scheme,
            "payTo": self.pay_to,
        }
        most = self.max_usd_price
        return all(
            str(asked.get(key)).lower() == value.lower() for key, value in wanted.items() if value
        ) and (most is None or int(asked.get("amount", 0)) <= most * MICROS_PER_DOLLAR)


class _ValidateRequest(BaseModel):
    resource: str = Field(max_length=2048)
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"] = "GET"


class BazaarApi:
    def __init__(self, bazaar: PracticeBazaar, validator: ListingValidator) -> None:
        self._bazaar = bazaar
        self._validator = validator
        served = [
            ("GET", "/discovery/resources", self._resources),
            ("GET", "/discovery/search", self._search),
            ("GET", "/discovery/merchant", self._merchant),
            ("POST", "/validate", self._validate),
        ]
        # The SDKs look for a Bazaar under the facilitator's URL.
        self.routes = [
            Route(base + path, _in_coinbases_words(answer), methods=[method])
            for base in ("", "/facilitator")
            for method, path, answer in served
        ]

    async def _resources(self, request: Request) -> dict[str, Any]:
        asked = _query(_ResourcesQuery, request)
        limit = min(asked.limit, _MOST_LISTED)
        items, total = self._bazaar.page(
            asked.offset, limit, lambda entry: asked.type in (None, entry["type"])
        )
        pagination = {"limit": limit, "offset": asked.offset, "total": total}
        return {"x402Version": 2, "items": items, "pagination": pagination}

    async def _search(self, request: Request) -> dict[str, Any]:
        asked = _query(_SearchQuery, request)
        found = self._bazaar.search(asked.query, asked.limit + 1, asked.admits)
        return {
            "x402Version": 2,
            "resources": found[: asked.limit],
            "partialResults": len(found) > asked.limit,
            "searchMethod": "text",
        }

    async def _merchant(self, request: Request) -> dict[str, Any]:
        asked = _query(_MerchantQuery, request)
        limit = min(asked.limit, _MOST_OF_A_MERCHANT)
        theirs = _SearchQuery.model_validate({"payTo": asked.pay_to}).admits
        found, total = self._bazaar.page(asked.offset, limit, theirs)
        pagination = {"limit": limit, "offset": asked.offset, "total": total}
        return {
            "x402Version": 2,
            "payTo": asked.pay_to,
            "resources": found,
            "pagination": pagination,
        }

    async def _validate(self, request: Request) -> dict[str, Any]:
        asked = parse_as(_ValidateRequest, parse_object(await read_body(request)), "request")
        return await self._validator.validate(asked.resource, asked.method)


def _query(shape: type[_Asked], request: Request) -> _Asked:
    given = request.query_params
    lists = {name: given.getlist(name) for name in ("extensions", "tags")}
    return parse_as(shape, {**given, **lists}, "query")


def _in_coinbases_words(
    answer: Callable[[Request], Awaitable[dict[str, Any]]],
) -> Callable[[Request], Awaitable[Response]]:
    async def serve(request: Request) -> Response:
        try:
            return reply(await answer(request))
        except InputError as error:
            return reply({"errorType": "invalid_request", "errorMessage": str(error)}, 400)

    return serve
