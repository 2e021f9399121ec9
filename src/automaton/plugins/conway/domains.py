"""Buys domains and manages their DNS. They belong to the wallet, which signs in and pays."""

from contextlib import suppress
from typing import Literal
from urllib.parse import urlencode, urlsplit

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.http import HttpRequest, HttpResponse, NoReplyError
from automaton.core.notices import NoticeKind
from automaton.core.text import count
from automaton.core.usd import ZERO
from automaton.money import accounts, x402
from automaton.money.bank import Bank
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend
from automaton.money.purchases import seller_of, with_payment
from automaton.plugins.conway import CONWAY, ConwaySettings, paying
from automaton.plugins.conway.api import (
    ConwayApi,
    ConwayRefusedError,
    DnsRecord,
    Domain,
    ListReply,
    NotSentError,
    parse_reply,
    segment,
    succeeded,
)
from automaton.plugins.conway.client import ConwayClient
from automaton.plugins.conway.sign_in import ConwayIdentity, SignInSite, open_session

RecordType = Literal["A", "AAAA", "CNAME", "MX", "TXT", "SRV", "CAA", "NS"]
_USUAL_URL = "https://api.conway.domains"
# Its tokens last for an hour.
_SESSION_SECONDS = 50 * MINUTE


class Domains:
    def __init__(self, core: Core, bank: Bank, client: ConwayClient) -> None:
        self._core = core
        self._bank = bank
        self._client = client
        self._payments = bank.gate.payments
        self._session: tuple[tuple[str, str], float, str] | None = None

    @property
    def _api(self) -> ConwayApi:
        settings = CONWAY.of(self._core.settings)
        # Whoever names another control plane must not reach Conway's own hosts by surprise.
        usual = _USUAL_URL if settings.api_url == ConwaySettings().api_url else settings.api_url
        return self._client.host(settings.domains_url or usual)

    async def search(self, query: str, tlds: str = "") -> list[Domain]:
        asked = urlencode({"q": query, **({"tlds": tlds} if tlds else {})})
        request = self._api.request("GET", f"/domains/search?{asked}")
        return parse_reply(ListReply[Domain], await self._api.ask(request, repeatable=True)).root

    async def owned(self) -> list[str]:
        reply = await self._ask("GET", "/domains")
        return [each.domain for each in parse_reply(ListReply[Domain], reply).root]

    async def records(self, domain: str) -> list[DnsRecord]:
        return parse_reply(ListReply[DnsRecord], await self._ask("GET", _dns(domain))).root

    async def add_record(
        self, domain: str, kind: RecordType, host: str, value: str, ttl: int, priority: int | None
    ) -> str:
        body = {"type": kind, "host": host, "value": value, "ttl": ttl}
        body |= {} if priority is None else {"distance": priority}
        return parse_reply(DnsRecord, await self._ask("POST", _dns(domain), body)).id

    async def delete_record(self, domain: str, record: str) -> None:
        await self._ask("DELETE", f"{_dns(domain)}/{segment(record)}")

    async def register(
        self, domain: str, years: int, approval: Approval | None, turn: int | None
    ) -> Payment:
        """Buy a domain, and return once it is the wallet's. A repeat signs no second payment."""
        request = await self._signed(
            "POST", "/domains/register", {"domain": domain, "years": years}
        )
        network, idempotency_key = (await self._bank.sync()).network, f"domain {domain}"
        payment = self._payments.unfinished(network.name, idempotency_key)
        if payment is None:
            paying.refuse_play_money(self._bank, self._api.url)
            demand = await self._api.ask(request, repeatable=False, also=(402,))
            spend = Spend(
                PaymentKind.CLOUD,
                accounts.on(network.name, accounts.PURCHASES),
                ZERO,
                f"The domain {domain}, for {count(years, 'year')}",
                idempotency_key=idempotency_key,
                seller=seller_of(request),
                turn=turn,
            )
            offer = paying.offer_in(demand, network)
            payment = await self._bank.permitted(
                lambda: (
                    self._payments.unfinished(network.name, idempotency_key)
                    or paying.authorize(self._bank, spend, offer, approval)
                )
            )
        return await self._collect(domain, request, payment)

    async def _collect(self, domain: str, request: HttpRequest, payment: Payment) -> Payment:
        registered = False
        if payment.state is PaymentState.OPEN:
            self._bank.gate.require_active()
            with suppress(NoReplyError, NotSentError):
                reply = await self._api.send(with_payment(request, payment))
                self._payments.note_transaction(payment, x402.transaction_in(reply))
                registered = succeeded(reply)
            payment = await self._bank.confirm(payment, patient=not registered)
        with suppress(NoReplyError, NotSentError, ConwayRefusedError):
            registered = registered or domain in await self.owned()
        if registered:
            self._payments.keep_reply(payment, "registered")
            self._core.notices.clear(f"undelivered:{payment.id}")
            return payment
        trouble = (
            f"{payment.amount} is signed for {domain}, which is not registered ({payment.receipt})."
        )
        if payment.state is PaymentState.SETTLED:
            text = f"{trouble} It was paid: to claim it back, show that to Conway."
            self._core.notices.tell(NoticeKind.MONEY, text, dedupe_key=f"undelivered:{payment.id}")
        error = AutomatonError if payment.state is PaymentState.SETTLED else OutageError
        raise error(f"{trouble} The same call again looks again, and cannot pay twice.")

    async def _ask(self, method: str, path: str, body: object = None) -> HttpResponse:
        request = await self._signed(method, path, body)
        try:
            return await self._api.ask(request, repeatable=method != "POST")
        except ConwayRefusedError as error:
            if error.status == 401:
                self._session = None
            raise

    async def _signed(self, method: str, path: str, body: object) -> HttpRequest:
        api, network, clock = self._api, self._core.settings.network, self._core.clock
        whose, until, token = self._session or (None, 0, "")
        if whose != (api.url, network) or clock.now() > until:
            parts, identity = urlsplit(api.url), ConwayIdentity.of(self._bank.wallet, network)
            site = SignInSite(
                parts.netloc, f"{parts.scheme}://{parts.netloc}", "Sign in to Conway Domains"
            )
            token = await open_session(api, "/auth", site, identity, clock)
            self._session = (api.url, network), clock.now() + _SESSION_SECONDS, token
        return api.request(method, path, body, token=token)


def _dns(domain: str) -> str:
    return f"/domains/{segment(domain)}/dns"
