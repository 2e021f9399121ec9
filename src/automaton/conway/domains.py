"""Domains and DNS. They belong to the wallet, which signs in and pays for itself."""

from contextlib import suppress
from typing import Literal
from urllib.parse import urlencode, urlsplit

from automaton.conway import paying, wire
from automaton.conway.api import Api, NotSentError, RefusedError, parsed, segment, succeeded
from automaton.conway.client import Client
from automaton.conway.sign_in import open_session
from automaton.conway.signing import Identity, Site
from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.http import NoReplyError, Request, Response
from automaton.core.money import ZERO
from automaton.core.notices import NoticeKind
from automaton.core.settings import ConwaySettings
from automaton.core.text import count
from automaton.ledger import accounts
from automaton.policy.approvals import Approval
from automaton.treasury.bank import Bank
from automaton.treasury.payments import Kind, Payment, Spend, State
from automaton.treasury.purchases import seller_of, with_payment
from automaton.wallet import x402

RecordType = Literal["A", "AAAA", "CNAME", "MX", "TXT", "SRV", "CAA", "NS"]
_USUAL_URL = "https://api.conway.domains"
# Its tokens last for an hour.
_SESSION_SECONDS = 50 * MINUTE


class Domains:
    def __init__(self, core: Core, bank: Bank, client: Client) -> None:
        self._core = core
        self._bank = bank
        self._client = client
        self._payments = bank.treasury.payments
        self._session: tuple[tuple[str, str], float, str] | None = None

    @property
    def _api(self) -> Api:
        settings = self._core.settings.conway
        # Whoever names another control plane must not reach Conway's own hosts by surprise.
        usual = _USUAL_URL if settings.api_url == ConwaySettings().api_url else settings.api_url
        return self._client.host(settings.domains_url or usual)

    async def search(self, query: str, tlds: str = "") -> list[wire.Domain]:
        asked = urlencode({"q": query, **({"tlds": tlds} if tlds else {})})
        request = self._api.request("GET", f"/domains/search?{asked}")
        return parsed(wire.Listing[wire.Domain], await self._api.ask(request, repeatable=True)).root

    async def owned(self) -> list[str]:
        reply = await self._ask("GET", "/domains")
        return [each.domain for each in parsed(wire.Listing[wire.Domain], reply).root]

    async def records(self, domain: str) -> list[wire.Record]:
        return parsed(wire.Listing[wire.Record], await self._ask("GET", _dns(domain))).root

    async def add_record(
        self, domain: str, kind: RecordType, host: str, value: str, ttl: int, priority: int | None
    ) -> str:
        body = {"type": kind, "host": host, "value": value, "ttl": ttl}
        body |= {} if priority is None else {"distance": priority}
        return parsed(wire.Record, await self._ask("POST", _dns(domain), body)).id

    async def delete_record(self, domain: str, record: str) -> None:
        await self._ask("DELETE", f"{_dns(domain)}/{segment(record)}")

    async def register(
        self, domain: str, years: int, approval: Approval | None, turn: int | None
    ) -> Payment:
        """Returns once the domain is the wallet's. A repeat never signs a second payment."""
        request = await self._signed(
            "POST", "/domains/register", {"domain": domain, "years": years}
        )
        network, intent = (await self._bank.sync()).network, f"domain {domain}"
        payment = self._payments.unfinished(network.name, intent)
        if payment is None:
            paying.require_fit_money(self._bank, self._api.url)
            demand = await self._api.ask(request, repeatable=False, also=(402,))
            spend = Spend(
                Kind.CLOUD,
                accounts.on(network.name, accounts.PURCHASES),
                ZERO,
                f"The domain {domain}, for {count(years, 'year')}",
                intent=intent,
                seller=seller_of(request),
                turn=turn,
            )
            offer = paying.offer_in(demand, network)
            payment = await self._bank.permitted(
                lambda: (
                    self._payments.unfinished(network.name, intent)
                    or paying.authorize(self._bank, spend, offer, approval)
                )
            )
        return await self._collect(domain, request, payment)

    async def _collect(self, domain: str, request: Request, payment: Payment) -> Payment:
        registered = False
        if payment.state is State.OPEN:
            self._bank.treasury.require_active()
            with suppress(NoReplyError, NotSentError):
                reply = await self._api.send(with_payment(request, payment))
                self._payments.note_transaction(payment, x402.transaction_in(reply))
                registered = succeeded(reply)
            payment = await self._bank.confirm(payment, patient=not registered)
        with suppress(NoReplyError, NotSentError, RefusedError):
            registered = registered or domain in await self.owned()
        if registered:
            self._payments.keep_reply(payment, "registered")
            self._core.notices.clear(f"undelivered:{payment.id}")
            return payment
        trouble = (
            f"{payment.amount} is signed for {domain}, which is not registered ({payment.receipt})."
        )
        if payment.state is State.SETTLED:
            text = f"{trouble} It was paid: to claim it back, show that to Conway."
            self._core.notices.tell(NoticeKind.MONEY, text, standing=f"undelivered:{payment.id}")
        error = AutomatonError if payment.state is State.SETTLED else OutageError
        raise error(f"{trouble} The same call again looks again, and cannot pay twice.")

    async def _ask(self, method: str, path: str, body: object = None) -> Response:
        request = await self._signed(method, path, body)
        try:
            return await self._api.ask(request, repeatable=method != "POST")
        except RefusedError as error:
            if error.status == 401:
                self._session = None
            raise

    async def _signed(self, method: str, path: str, body: object) -> Request:
        api, network, clock = self._api, self._core.settings.network, self._core.clock
        whose, until, token = self._session or (None, 0, "")
        if whose != (api.url, network) or clock.now() > until:
            parts, identity = urlsplit(api.url), Identity.of(self._bank.wallet, network)
            site = Site(
                parts.netloc, f"{parts.scheme}://{parts.netloc}", "Sign in to Conway Domains"
            )
            token = await open_session(api, "/auth", site, identity, clock)
            self._session = (api.url, network), clock.now() + _SESSION_SECONDS, token
        return api.request(method, path, body, token=token)


def _dns(domain: str) -> str:
    return f"/domains/{segment(domain)}/dns"
