"""Decides what the Bazaar lists: from a settled payment, and in `/validate` from a probe."""

import ipaddress
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import jsonschema_rs

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError, InputError
from automaton.core.http import Http, HttpRequest, HttpResponse
from automaton.core.text import excerpt
from automaton.money import x402
from automaton.money.declaration import at_path, without_query
from automaton.money.networks import Network
from automaton.plugins.practice.bazaar import Entry, PracticeBazaar
from automaton.plugins.practice.facilitator import FacilitatorConditions, SubmittedPayment, to_wire

_PROBE_SECONDS = 10
_MOST_PROBED_BYTES = 2**20
_URL_RULE = "an absolute https URL, or on the practice network an http one on loopback"


def is_loopback(url: str) -> bool:
    """Tell without a look-up, which would itself leave this machine."""
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def is_listable(url: object) -> bool:
    with suppress(ValueError):
        if isinstance(url, str) and (parts := urlsplit(url)).hostname and parts.port != 0:
            return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(url))
    return False


def note_settlement(bazaar: PracticeBazaar, payment: SubmittedPayment) -> None:
    """List the payment's route if it qualifies, and count the call if the route is listed."""
    paid, asked = to_wire(payment.payload), to_wire(payment.requirements)
    url = str(at_path(paid, "resource", "url") or asked.get("resource"))
    if not is_listable(url):
        return
    with bazaar.batch():
        try:
            entry = entry_for(paid, asked)
        except InputError:
            listed = bazaar.find(without_query(url), pending=True) or {}
            if str(at_path(listed, "accepts", 0, "payTo")).lower() != asked["payTo"].lower():
                return
            entry = listed
        else:
            bazaar.add(entry)
        bazaar.record(entry["resource"], payment.signed.authorization.payer)


def entry_for(paid: dict[str, Any], asked: dict[str, Any]) -> Entry:
    """Make the entry that this payment earns. Raises `InputError` with the reason for none."""
    extension = at_path(paid, "extensions", "bazaar")
    if paid.get("x402Version") != 2 or not isinstance(extension, dict):
        raise InputError("There is no `extensions.bazaar` in x402 version 2.")
    # Here, since it is slow to load and most payments list nothing.
    from x402.extensions.bazaar import extract_discovery_info, validate_discovery_extension_spec

    if not is_listable(at_path(paid, "resource", "url")):
        raise InputError(f"`resource.url` is not {_URL_RULE}.")
    if at_path(extension, "info", "input", "type") != "http":
        raise InputError("`info.input.type` is not `http`.")
    try:
        # The SDK's own validator would follow a circular schema until the process crashed.
        validator = jsonschema_rs.validator_for(extension["schema"], offline=True)
        validator.validate(extension["info"])
        problems = validate_discovery_extension_spec(extension).errors
    except (ValueError, KeyError, TypeError, jsonschema_rs.ReferencingError) as error:
        raise InputError(f"`info` does not satisfy `schema`: {excerpt(str(error), 200)}") from None
    if problems or not (found := extract_discovery_info(paid, asked, validate=False)):
        raise InputError(" ".join(problems) or "`info.input` has no method, or a malformed field.")
    entry = {
        "resource": found.resource_url,
        "accepts": [asked],
        "description": found.description,
        "serviceName": found.service_name,
        "tags": found.tags,
        "iconUrl": found.icon_url,
        "extensions": {"bazaar": extension},
    }
    return {key: value for key, value in entry.items() if value is not None}


@dataclass(frozen=True)
class _PreflightCheck:
    check: str
    passed: bool
    detail: str
    severity: str = "required"


def _checked(name: str, problem: object, severity: str = "required") -> _PreflightCheck:
    return _PreflightCheck(name, not problem, str(problem or "Passed."), severity)


class ListingValidator:
    """Probes a resource as the Bazaar's crawler does, unpaid and with no body. It lists nothing."""

    def __init__(
        self, bazaar: PracticeBazaar, network: Network, conditions: FacilitatorConditions
    ) -> None:
        self._bazaar = bazaar
        self._network = network
        self._conditions = conditions

    async def validate(self, url: str, method: str) -> dict[str, Any]:
        if not is_listable(url):
            raise InputError(f"`resource` must be {_URL_RULE}.")
        reply, demand = None, {}
        try:
            reply = await _probe(url, method)
        except AutomatonError as error:
            checks = [_checked("reachable", error)]
        else:
            demand = x402.demand_in(reply) if reply.status == 402 else {}
            checks = [_checked("reachable", None), *self._checks(reply, demand, method)]
        failed = [each.detail for each in checks if not each.passed and each.severity == "required"]
        rejection = {"outcome": "rejected", "rejectionReason": failed[0]} if failed else None
        listed = self._bazaar.find(without_query(url))
        return {
            "valid": not failed,
            "statusCode": reply.status if reply else None,
            "x402Version": demand.get("x402Version"),
            "preflight": [vars(each) for each in checks],
            "paymentRequirements": demand or None,
            "bazaarExtension": at_path(demand, "extensions", "bazaar"),
            "simulation": rejection or {"outcome": "accepted"},
            "index": listed and {"active": True, "lastCrawledAt": listed["lastUpdated"]},
        }

    def _checks(
        self, reply: HttpResponse, demand: dict[str, Any], method: str
    ) -> Iterator[_PreflightCheck]:
        status = reply.status
        yield _checked("returns_402", status != 402 and f"Expected 402 to {method}, got {status}.")
        if status != 402:
            return
        yield _checked("accepts", self._unpayable(reply, demand))
        info = at_path(demand, "extensions", "bazaar", "info")
        yield _checked("has_bazaar_extension", not info and "The 402 has no `extensions.bazaar`.")
        if not info:
            return
        declared = at_path(info, "input", "method")
        mismatch = f"It declares {excerpt(str(declared), 20)}, and was probed with {method}."
        yield _checked("bazaar.info.input.method", declared != method and mismatch)
        example = at_path(info, "output", "example")
        advice = example is None and "There is no example of the output."
        yield _checked("bazaar.info.output.example", advice, "advisory")
        try:
            entry_for(demand, {})
        except InputError as error:
            yield _checked("parse", error)
        else:
            yield _checked("parse", None)

    def _unpayable(self, reply: HttpResponse, demand: dict[str, Any]) -> str | None:
        try:
            offer = x402.choose_offer(reply, self._network)
        except x402.OfferError as error:
            return str(error)
        least, longest = self._conditions.least_payment, self._conditions.longest_description
        if offer.amount < least:
            return f"The price is below {least}."
        if longest and len(str(at_path(demand, "resource", "description"))) > longest:
            return f"The description is over {longest} characters."
        return None


async def _probe(url: str, method: str) -> HttpResponse:
    if not is_loopback(url):
        raise InputError("The practice network probes only localhost and loopback addresses.")
    request = HttpRequest(method, url, b"", {}, _PROBE_SECONDS, _MOST_PROBED_BYTES)
    # A new client reads SSL_CERT_FILE anew, so a proxy's root certificate may be younger than we.
    return await Http().send(request, Guard([urlsplit(url).hostname or ""], public=False))
