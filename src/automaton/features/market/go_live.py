"""Walks the steps from a private agent to a public, listed shop.

It changes no setting. No index hears of the shop until the owner has given it a public address and
all before the validation is in order, and nothing is paid until the owner confirms it.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.switch import Control
from automaton.core.text import count
from automaton.core.usd import ZERO, Usd
from automaton.features.market import MARKET
from automaton.features.market.bazaar import COINBASE_BAZAAR, Bazaar, NotOfferedError
from automaton.features.market.listing_orders import ListingBuyer, ListingOrder
from automaton.features.market.own_listings import LAPSE_SECONDS, watch_listings
from automaton.features.market.public_address import check_address, with_ways
from automaton.features.market.steps import Progress, done, note, to_do
from automaton.features.shop.public import (
    SHOP,
    Location,
    Orders,
    OrderStage,
    Services,
    service_url,
)
from automaton.money.bank import open_bank
from automaton.money.facilitator_keys import COINBASE, PAYAI
from automaton.money.networks import BASE, NETWORKS
from automaton.money.x402 import LEAST_PAYMENT
from automaton.runtime.checks import DOCTOR, Verdict

_AGAIN = "automaton go-live"
_SET = "automaton config set"
_COINBASE_KEYS = (COINBASE.id_variable, COINBASE.secret_variable)
_INDEXING_SECONDS = 15 * MINUTE
_RECENT_ORDERS = 100
_LOOKS_AFTER_PAYING = 4
_LATER = Progress(Verdict.SKIPPED, "It waits for the steps above.")


def walk(
    core: Core, passphrase: str | None, agrees: Callable[[str], bool]
) -> Iterator[tuple[str, Progress]]:
    """Give each step's name and state as it is found. `agrees` asks the owner a question."""
    yield "network", (first := _network(core))
    if first.remains:
        yield "the rest", _LATER
        return
    with closing(asyncio.Runner()) as runner:
        launch, blocked = Launch(core, passphrase, runner, agrees), False
        for name, check in launch.preparations().items():
            yield name, (progress := _outcome(check))
            blocked |= progress.remains
        for name, check in launch.listing_steps().items():
            yield name, (progress := _LATER if blocked else _outcome(check))
            blocked |= progress.remains


def _outcome(check: Callable[[], Progress]) -> Progress:
    try:
        return check()
    except AutomatonError as error:
        return to_do(str(error), "Mend that, and run this again.", _AGAIN)


def _network(core: Core) -> Progress:
    settings = core.settings
    if (network := NETWORKS.get(settings.network)) is None:
        return to_do(
            "The wallet is on no network.",
            "Rehearse with play money, or take `base` instead, where money is real.",
            f"{_SET} network practice",
        )
    if network.real_money:
        return done(f"It is {network.title}. Real money is at stake: payments cannot be undone.")
    # Each of these would go on pointing at the test network.
    chosen = {
        "chain.rpc_url": settings.chain.rpc_url,
        "chain.facilitator_url": settings.chain.facilitator_url,
        "market.url": MARKET.of(settings).url,
    }
    return note(
        f"It is {network.title}, so this is a rehearsal with play money.",
        "When you are ready for real money, move to Base. The agent gets a new, empty wallet.",
        f"{_SET} network {BASE.name}",
        *(f'{_SET} {key} ""' for key, value in chosen.items() if value),
        _AGAIN,
    )


class Launch:
    def __init__(
        self,
        core: Core,
        passphrase: str | None,
        runner: asyncio.Runner,
        agrees: Callable[[str], bool],
    ) -> None:
        self._core = core
        self._run = runner.run
        self._agrees = agrees
        self._bank = open_bank(core, passphrase)
        self._connection = self._bank.wallet.connect()
        self._network = self._connection.network
        self._checks = next(iter(DOCTOR))(core, self._bank, passphrase)
        self._services = Services(core.database).on_sale()
        self._url = SHOP.of(core.settings).public_url or ""
        self._address_is_fit = self._has_paid = False
        self._bazaar = Bazaar(self._bank.wallet.http, core.settings)
        self._listings_lapse = urlsplit(self._bazaar.url).hostname != PAYAI.host

    def preparations(self) -> dict[str, Callable[[], Progress]]:
        """Name the steps that are checked whatever became of the others."""
        return {
            "backup": self._backup,
            "node": self._node,
            "facilitator": self._facilitator,
            "index": self._index,
            "services": self._on_sale,
            "address": self._address,
            "agent": self._agent,
            "reachability": self._reachability,
        }

    def listing_steps(self) -> dict[str, Callable[[], Progress]]:
        """Name those that contact the index. Each needs all before it."""
        return {"validation": self._validation, "payment": self._payment, "listing": self._listing}

    def _doctors(self, check: str, *commands: str) -> Progress:
        found = self._run(self._checks[check]())
        return Progress(found.verdict, found.detail, found.mend, commands if found.mend else ())

    def _backup(self) -> Progress:
        if (key := self._doctors("keys")).mend:
            return replace(key, verdict=Verdict.FAILED)
        if self._bank.wallet.keyring.backed_up(self._network.name):
            return done("The wallet's key opens, and has a backup.")
        mend = "Play money needs none, but on Base this step is required."
        return note("The wallet's key has no backup.", mend, "automaton wallet export FILE")

    def _node(self) -> Progress:
        start = "automaton practice serve" if self._network.is_local else None
        chain = self._doctors("chain", start or f"{_SET} chain.rpc_url URL")
        if chain.remains:
            return chain
        if (clock := self._doctors("clock")).remains:
            return replace(clock, detail=f"This machine's clock is wrong. {clock.detail}")
        if self._network.real_money and not self._core.settings.chain.rpc_url:
            return note(
                f"{chain.detail} Base's public node is rate-limited, and not meant for production.",
                "Put a provider's node before it.",
                f"{_SET} chain.rpc_url URL,{self._network.rpc_url}",
            )
        return chain

    def _facilitator(self) -> Progress:
        is_practice = self._network.is_local and not self._core.settings.chain.facilitator_url
        command = "automaton practice serve" if is_practice else f"{_SET} chain.facilitator_url URL"
        found = self._doctors("facilitator", command)
        return replace(found, verdict=Verdict.FAILED) if found.mend else found

    def _index(self) -> Progress:
        """Check that the index is the facilitator's, since each lists only what its own settles."""
        if (facilitator := self._connection.facilitator) is None:
            return _LATER
        settles, lists = urlsplit(facilitator.access.url), urlsplit(self._bazaar.url)
        if (settles.hostname, settles.port) == (lists.hostname, lists.port):
            return done(f"The facilitator and the index are both at {lists.hostname}.")
        its_own = [
            "# To be listed in your facilitator's index, if it has one",
            f"{_SET} market.url {facilitator.access.url}",
        ]
        apart = f"The facilitator is at {settles.hostname}, and the index at {lists.hostname}"
        if lists.hostname not in (COINBASE.host, PAYAI.host):
            return note(f"{apart}.", "Most indexes list only what their own settles.", *its_own)
        is_coinbase = lists.hostname == COINBASE.host
        return to_do(
            f"{apart}, which lists only what its own facilitator settles.",
            "Choose one of the two.",
            f"# To be listed at {lists.hostname}",
            *(f"automaton key {name}" for name in _COINBASE_KEYS if is_coinbase),
            f"{_SET} chain.facilitator_url {COINBASE_BAZAAR if is_coinbase else self._bazaar.url}",
            *its_own,
        )

    def _on_sale(self) -> Progress:
        if not self._services:
            return to_do(
                "Nothing is on sale.",
                "Ask the agent to publish a service, or do it yourself.",
                "automaton services publish NAME --description TEXT --price USD --command COMMAND",
            )
        cheap = [service.name for service in self._services if service.price < LEAST_PAYMENT]
        if cheap:
            return to_do(
                f"Facilitators settle nothing below {LEAST_PAYMENT}, so not {', '.join(cheap)}.",
                "Publish each again at a higher price, or take it off sale.",
                *(f"automaton services withdraw {name}" for name in cheap),
            )
        return done(f"On sale: {', '.join(service.name for service in self._services)}.")

    def _address(self) -> Progress:
        found = check_address(self._core, self._network)
        self._address_is_fit = not found.remains
        return found

    def _agent(self) -> Progress:
        if (position := self._core.switch.position) is Control.RETIRED:
            return to_do("It is retired, and sells no more.", "Make a new one.", "automaton init")
        if position is not Control.ACTIVE:
            return to_do(
                f"It is {position}, and takes no orders.", "Resume it.", "automaton resume"
            )
        if not self._core.process.running:
            mend = "Start it, and keep it running: `automaton autostart` shows how."
            return to_do("It is not running, so its shop is closed.", mend, "automaton run")
        return done("It is running.")

    def _reachability(self) -> Progress:
        if not self._address_is_fit:
            return _LATER
        found = self._doctors("shop")
        if found.remains:
            at_the_proxy = "shop.public_url" in found.detail
            return with_ways(self._core, found, self._url) if at_the_proxy else found
        if self._core.process.running:
            # The shop would find this out within a minute, and lists nothing until then.
            Location(self._core).note_proof(self._url, leads_here=True)
        return found

    def _validation(self) -> Progress:
        refused = []
        for service in self._services:
            url = service_url(self._url, service.name)
            try:
                verdict = self._run(self._bazaar.validate(url, "POST"))
            except NotOfferedError:
                return done("This index validates nothing before a payment.")
            if not verdict.valid:
                refused.append(f"{service.name} ({'; '.join(verdict.problems[:3])})")
        if refused:
            mend = "Mend that in the proxy or the service, and run this again."
            return to_do(f"The index would not list {', '.join(refused)}.", mend, _AGAIN)
        return done(f"The index accepts {count(len(self._services), 'service')}.")

    def _payment(self) -> Progress:
        buyer = ListingBuyer(self._core, self._bank, self._url)
        due = self._run(buyer.due(self._shown(), lapses=self._listings_lapse))
        if not due:
            return self._failing() or done("None is due.")
        unsigned = [order for order in due if not order.is_signed]
        if unsigned and (obstacle := self._fund_and_confirm(buyer, unsigned)):
            return obstacle
        problems = []
        for order in due:
            try:
                self._run(buyer.buy(order))
            except AutomatonError as error:
                problems.append(str(error))
        if problems:
            mend = "`automaton notices` and `automaton orders` may say more. Then run this again."
            return to_do(" ".join(problems), mend, _AGAIN)
        self._has_paid = True
        return done(f"You paid {_total(due)} for {_names(due)}. It is a deposit, not revenue.")

    def _failing(self) -> Progress | None:
        """Warn of services whose last order was refunded, since that payment lists them too."""
        recent = Orders(self._core.database, self._core.clock).latest(_RECENT_ORDERS)
        last = {order.service: order.stage for order in recent}
        refunded = (OrderStage.FAILED, OrderStage.REFUNDED)
        if not (names := [each.name for each in self._services if last.get(each.name) in refunded]):
            return None
        return note(
            f"None is due, but the last order of {', '.join(names)} failed.",
            "See why, and mend or withdraw it.",
            *(f"automaton services show {name}" for name in names),
        )

    def _fund_and_confirm(self, buyer: ListingBuyer, orders: list[ListingOrder]) -> Progress | None:
        """Say what keeps these from being paid, if anything does."""
        wallet, total, network = buyer.wallet, _total(orders), self._network
        lacking = max(total - self._run(wallet.balance()), ZERO)
        if lacking and not network.is_local:
            return self._unfunded(wallet.address, lacking, orders)
        money = "real money" if network.real_money else "play money"
        question = (
            f"Pay {total} of {money} from your listing wallet {wallet.address} to the agent, "
            f"so that {_names(orders)} can be found by anyone?"
        )
        if not self._agrees(question):
            return to_do(question, "Confirm it.", f"{_AGAIN} --yes")
        if lacking:
            self._run(wallet.draw_from_faucet(lacking))
            if self._run(wallet.balance()) < total:
                return self._unfunded(wallet.address, lacking, orders)
        return None

    def _unfunded(self, address: str, lacking: Usd, orders: list[ListingOrder]) -> Progress:
        return to_do(
            f"Your listing wallet {address} lacks {lacking} to buy {_names(orders)} once.",
            f"Send it that much USDC on {self._network.title}, and no ETH. Or take it from the "
            "agent's wallet, to which it returns.",
            f"automaton withdraw --to {address} --amount {lacking.short}",
            _AGAIN,
        )

    def _listing(self) -> Progress:
        core, names = self._core, [service.name for service in self._services]
        shown = self._shown()
        for _ in range(_LOOKS_AFTER_PAYING if self._has_paid else 0):
            if shown != names:
                self._run(core.clock.sleep(1))
                shown = self._shown()
        # Also those that it has yet to show, or an owner who does not come back is never warned.
        watch_listings(core, names if self._listings_lapse else [])
        paid_at = Orders(core.database, core.clock).last_paid()
        if missing := [name for name in names if name not in shown]:
            detail = f"The index does not show {', '.join(missing)}"
            latest = max(paid_at.get(name, core.clock.now()) for name in missing)
            if core.clock.now() < latest + _INDEXING_SECONDS:
                mend = "That may take 15 minutes. Look again then, which pays nothing."
                return to_do(f"{detail} yet.", mend, _AGAIN)
            return to_do(
                f"{detail}, although it was paid for.",
                "Check that `market.url` is the facilitator's own index. This pays again only "
                "once the service, its address or the facilitator has changed.",
                _AGAIN,
            )
        detail = f"The index shows {', '.join(names)} at {self._url}."
        if self._listings_lapse and (times := [paid_at[name] for name in names if name in paid_at]):
            ends = core.zone.second(min(times) + LAPSE_SECONDS)
            detail += f" Without a sale, the first lapses on {ends}. You are told a week before."
        return done(detail)

    def _shown(self) -> list[str]:
        entries = self._run(self._bazaar.merchant(self._connection.address))
        urls = [entry.get("resource") for entry in entries]
        return [each.name for each in self._services if service_url(self._url, each.name) in urls]


def _total(orders: list[ListingOrder]) -> Usd:
    return sum((order.offer.amount for order in orders), ZERO)


def _names(orders: list[ListingOrder]) -> str:
    return ", ".join(order.service.name for order in orders)
