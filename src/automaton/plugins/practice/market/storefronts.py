"""Serves the rivals over HTTP, where they take real payments from whoever calls them."""

from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from automaton.core.clock import Clock
from automaton.money import x402
from automaton.plugins.practice.facilitator import PracticeFacilitator, SubmittedPayment, to_wire
from automaton.plugins.practice.http import failure, read_body, reply
from automaton.plugins.practice.market.rivals import Rival


def storefronts(
    rivals: Mapping[str, Rival], facilitator: PracticeFacilitator, clock: Clock, prefix: str = ""
) -> Route:
    async def serve(request: Request) -> Response:
        url = str(request.url.replace(query="")).replace("//localhost:", "//127.0.0.1:")
        if (rival := rivals.get(url)) is None:
            return failure("Not found.", 404)
        body = await read_body(request)
        if not (header := request.headers.get(x402.PAYMENT_HEADERS[2])):
            return _demand(rival, "Payment is required.")
        # Without the payer's copy of the listing, which would replace the rival's own.
        paid = x402.decode(header) | {"resource": {"url": url}, "extensions": None}
        payment = SubmittedPayment.parse(paid, rival.entry["accepts"][0])
        if not (verdict := facilitator.verify(payment)).is_valid:
            return _demand(rival, str(verdict.invalid_reason))
        answer, is_paid = rival.answer(body)
        if answer.status == 402:
            return _demand(rival, "Payment is required.")
        headers = {}
        if is_paid:
            if not (receipt := facilitator.settle(payment)).success:
                return _demand(rival, str(receipt.error_reason))
            await facilitator.until_mined(receipt.transaction)
            headers[x402.RECEIPT_HEADERS[2]] = x402.encode(to_wire(receipt))
        await clock.sleep(rival.seconds)
        return Response(answer.body, answer.status, headers, "application/json")

    return Route(prefix + "/{path:path}", serve, methods=["GET", "POST"])


def _demand(rival: Rival, reason: str) -> Response:
    entry = rival.entry
    demand: dict[str, Any] = {
        "x402Version": 2,
        "error": reason,
        "resource": {"url": rival.url, "description": entry["description"]},
        "accepts": entry["accepts"],
        "extensions": entry["extensions"],
    }
    return reply(demand, 402, {x402.DEMAND_HEADER: x402.encode(demand)})
