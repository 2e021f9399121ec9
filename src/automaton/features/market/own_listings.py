"""Remembers what `go-live` got listed, and tells the owner before a listing lapses."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.fields import Address
from automaton.core.notices import NoticeKind
from automaton.features.shop.public import SHOP, Orders, Services
from automaton.money.insiders import INSIDERS, Insider
from automaton.runtime.hooks import WITHDRAWAL_REMARKS

LAPSE_SECONDS = 30 * DAY
"""An index drops a service this long after its last settlement."""
RENEWAL_SECONDS = LAPSE_SECONDS - 7 * DAY
"""From here on the owner is warned, and `go-live` renews."""


@dataclass(frozen=True)
class LapsingListings:
    network: str
    url: str | None
    warned: dict[str, float | None]
    """For each service, the last settlement after which the owner has been warned."""
    checked_at: float = 0
    """When `go-live` last looked. A sale since then has listed its service too."""


def watch_listings(core: Core, services: Iterable[str]) -> None:
    """Note which services the index shows now, and will drop without a settlement."""
    with core.database.transaction():
        earlier = _watched(core)
        warned = {name: earlier.warned.get(name) for name in services}
        _keep(core, replace(earlier, warned=warned, checked_at=core.clock.now()))


def warn_of_lapses(core: Core) -> None:
    if not _watched(core).warned:
        return
    on_sale = [service.name for service in Services(core.database).on_sale()]
    now, paid_at = core.clock.now(), Orders(core.database, core.clock).last_paid(on_sale)
    with core.database.transaction():
        listings = _watched(core)
        due = {
            name: at
            for name, at in paid_at.items()
            if name in listings.warned or at > listings.checked_at
            if now >= at + RENEWAL_SECONDS and listings.warned.get(name) != at
        }
        if not due:
            return
        _keep(core, replace(listings, warned=listings.warned | due))
        ends_at = min(due.values()) + LAPSE_SECONDS
        core.notices.tell(
            NoticeKind.ALERT,
            f"The listing of {', '.join(due)} {'lapses' if now < ends_at else 'lapsed'} on "
            f"{core.zone.second(ends_at)}, 30 days after its last payment. "
            "Renew it with `automaton go-live`.",
        )


def _watched(core: Core) -> LapsingListings:
    """Give none once the shop has left the address or the network that was listed."""
    here = LapsingListings(core.settings.network, SHOP.of(core.settings).public_url, {})
    stored = core.database.recall("listings")
    kept = LapsingListings(**stored) if stored else here
    return kept if (kept.network, kept.url) == (here.network, here.url) else here


def _keep(core: Core, listings: LapsingListings) -> None:
    core.database.keep("listings", asdict(listings))


def listing_wallets(core: Core) -> dict[str, Address]:
    """Give the address on each network where `go-live` has opened one. It needs no key."""
    return dict(core.database.recall("listing_wallets") or {})


def note_listing_wallet(core: Core, network: str, address: Address) -> None:
    with core.database.transaction():
        core.database.keep("listing_wallets", listing_wallets(core) | {network: address})


@INSIDERS
def owners_wallets(core: Core) -> dict[str, Insider]:
    return dict.fromkeys(listing_wallets(core).values(), Insider.OWNER)


@WITHDRAWAL_REMARKS
def listing_wallet_stays(core: Core, *, retiring: bool) -> list[str]:
    if not retiring or core.settings.network not in listing_wallets(core):
        return []
    return ["This leaves the listing wallet as it is. `automaton go-live withdraw` empties that."]
