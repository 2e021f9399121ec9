"""Works out each service's figures: in all, for the recent days, and for each version or price."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.features.shop.funnel_store import FailedRequest, FunnelStore, Tally
from automaton.features.shop.losses import Loss
from automaton.features.shop.services import Service, Services, margin_of
from automaton.money.funds import Funds
from automaton.money.report import Margin
from automaton.runtime.redaction import known_secrets, without_secrets

STEPS = ("views", "offers", "sold", "refused", "failed")
_FAILED_REQUESTS_SHOWN = 6


@dataclass(frozen=True)
class FunnelFigures:
    views: int
    offers: int
    sold: int
    refused: int
    failed: int
    reasons: dict[Loss, int]
    """Of the refused and the failed, the most common first."""
    new_buyers: int
    returning_buyers: int
    """Those who bought it for the second time."""
    repeat_sales: int
    mean_seconds: float | None
    margin: Margin

    @staticmethod
    def of(counts: Counter[str], margin: Margin) -> "FunnelFigures":
        reasons = Counter({loss: counts[loss] for loss in Loss if counts[loss]})
        failed = sum(number for loss, number in reasons.items() if loss.is_our_fault)
        timed = counts[Tally.TIMED]
        return FunnelFigures(
            views=counts[Tally.VIEWS],
            offers=counts[Tally.OFFERS],
            sold=counts[Tally.SOLD],
            refused=reasons.total() - failed,
            failed=failed,
            reasons=dict(reasons.most_common()),
            new_buyers=counts[Tally.NEW_BUYERS],
            returning_buyers=counts[Tally.RETURNING_BUYERS],
            repeat_sales=counts[Tally.REPEAT_SALES],
            mean_seconds=round(counts[Tally.MILLISECONDS] / timed / 1000, 3) if timed else None,
            margin=margin,
        )

    @property
    def steps(self) -> dict[str, int]:
        return {step: getattr(self, step) for step in STEPS}

    @property
    def in_words(self) -> str:
        return ", ".join(f"{step} {number:,}" for step, number in self.steps.items())


@dataclass(frozen=True)
class ServiceVersion:
    """Covers the time from one change of a service to the next."""

    since: datetime | None
    change: str
    price: Usd
    figures: FunnelFigures


@dataclass(frozen=True)
class FunnelReport:
    service: Service
    in_all: FunnelFigures
    recent: FunnelFigures
    versions: list[ServiceVersion]
    """The newest first. Empty unless they were asked for."""


class FunnelReports:
    def __init__(self, core: Core, funds: Funds) -> None:
        self._core = core
        self._funds = funds
        self._services = Services(core.database)
        self._store = FunnelStore(core)

    def all(self, *, withdrawn: bool = False, versions: bool = False) -> list[FunnelReport]:
        """Report on those on sale, and then on the `withdrawn` ones. Versions are dear."""
        services = self._services.ever_sold() if withdrawn else self._services.on_sale()
        services.sort(key=lambda service: not service.on_sale)
        return [self._report(each, versions=versions) for each in services]

    def sold_by_withdrawn(self) -> Counter[str]:
        names = self._services.withdrawn_names()
        return Counter({name: self._store.sold(name) for name in names})

    def named(self, name: str) -> FunnelReport:
        if (service := self._services.get(name)) is None:
            names = ", ".join(each.name for each in self._services.on_sale()) or "none"
            raise AutomatonError(f"No service {name!r} was ever published. On sale: {names}.")
        return self._report(service, versions=True)

    def failed_requests(self, name: str) -> list[FailedRequest]:
        return for_showing(self._core, self._store.samples(name)[:_FAILED_REQUESTS_SHOWN])

    def _report(self, service: Service, *, versions: bool) -> FunnelReport:
        store, funds, since = self._store, self._funds, self._store.recent_since
        with self._core.database.at_one_moment():
            counts, until, found = store.counts(service.name), math.inf, []
            in_all = FunnelFigures.of(counts, margin_of(funds, service))
            recent = FunnelFigures.of(
                store.counts(service.name, since), margin_of(funds, service, since)
            )
            for change in store.changes(service.name) if versions else ():
                began = change.at or -math.inf
                figures = FunnelFigures.of(
                    counts - change.totals, margin_of(funds, service, began, until)
                )
                at = utc(change.at) if change.at else None
                found.append(ServiceVersion(at, change.change, change.price, figures))
                counts, until = change.totals, began
        return FunnelReport(service, in_all, recent, found)


def for_showing(core: Core, failures: list[FailedRequest]) -> list[FailedRequest]:
    """Mask secrets, since an outage's error can name a node's or a facilitator's address."""
    secrets = known_secrets(core.home, core.settings) if failures else []
    return [replace(each, detail=without_secrets(each.detail, secrets)) for each in failures]
