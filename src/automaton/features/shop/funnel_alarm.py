"""Tells whoever can mend it, the agent or its owner, that paying buyers are being lost.

Only a request with a good payment is heard. One that fails costs its sender nothing and a wake
costs money, so a wallet that has woken the agent must buy before it is heard again.
"""

from collections.abc import Container
from contextlib import suppress
from dataclasses import asdict, dataclass

from automaton.core.base import Core
from automaton.core.clock import DAY, backoff, utc
from automaton.core.errors import SettingsError
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.features.shop.funnel_report import for_showing
from automaton.features.shop.funnel_store import FailedRequest, FunnelStore
from automaton.features.shop.funnel_text import failed_requests
from automaton.features.shop.losses import Loss

_LOST, _AMONG = 3, 10
_LONGEST_SILENCE = 30 * DAY
_HEARD, _MOST_HEARD = "funnel:heard", 200
_FOR_THE_AGENT = {
    Loss.WORK_FAILED: "Mend it, and exit with 2 on a request that it cannot serve.",
    Loss.TOO_SLOW: "Make it faster, or publish it as slow.",
    Loss.BUYER_LEFT: "Make it answer sooner.",
    Loss.TOO_LARGE: "State the limit in its description, or take files.",
    Loss.BAD_REQUEST: "Make its description, schema and example plainer, or accept more.",
    Loss.REFUSED_BY_SERVICE: "Serve such requests, or say in its description what it takes.",
    Loss.PRICE_TOO_LOW: "Raise its price, or make the work cheaper.",
}
_FOR_THE_OWNER = {
    Loss.NO_BUDGET: "Fund the agent, or raise that limit.",
    Loss.OUTAGE: "`automaton doctor` may name the cause.",
    Loss.BUSY: "More is ordered than this machine can do in time.",
}


@dataclass(frozen=True)
class _Told:
    at: float = 0
    sold: int = 0
    times: int = 0
    """How often it has been told with no sale in between."""

    def again(self, last: FailedRequest) -> "_Told":
        times = self.times + 1 if last.sold_before == self.sold else 1
        return _Told(last.at.timestamp(), last.sold_before, times)

    def is_stale(self, last: FailedRequest) -> bool:
        """Say whether it may be told again: after a day, and ever later while nothing sells."""
        times = max(self.again(last).times - 1, 1)
        return last.at.timestamp() > self.at + backoff(times, first=DAY, longest=_LONGEST_SILENCE)


class LossAlarm:
    def __init__(self, core: Core, store: FunnelStore) -> None:
        self._core = core
        self._store = store

    def review(self, last: FailedRequest) -> None:
        """Look at a service again, once this sample of it is stored."""
        if not last.payer:
            return
        # Settings that cannot be read must not hold up a refund.
        with suppress(SettingsError), self._core.database.transaction():
            if last.reason in _FOR_THE_AGENT:
                self._wake_agent(last)
            elif last.reason in _FOR_THE_OWNER:
                self._tell_owner(last)

    def _wake_agent(self, last: FailedRequest) -> None:
        core, service, now = self._core, last.service, last.at.timestamp()
        told = self._told(_key(service))
        if now <= told.at + DAY:
            return
        heard = dict(core.database.recall(_HEARD) or {})
        changes = self._store.changes(service)
        changed_at = changes[0].at or 0 if changes else 0

        def is_news(failure: FailedRequest) -> bool:
            heard_at = heard.get(_voice(failure), 0)
            bought = self._store.purchases(service, failure.payer or "", most=1)
            mended_at = changed_at if failure.reason.is_our_fault else 0
            return bool(heard_at < max(now - _LONGEST_SILENCE, mended_at, *bought))

        lost = [*filter(is_news, self._lately(last, _FOR_THE_AGENT, max(told.at, changed_at)))]
        failed = [each for each in lost if each.reason.is_our_fault]
        if len(failed) >= _LOST:
            lost = failed
        elif len(lost) < _LOST or not told.is_stale(last):
            return
        core.database.keep(_key(service), asdict(told.again(last)))
        heard |= {_voice(each): now for each in lost}
        core.database.keep(_HEARD, sorted(heard.items(), key=lambda pair: pair[1])[-_MOST_HEARD:])
        core.inbox.post(Reason.NEWS, self._news(lost[-_LOST:]), slot=_key(service))
        core.process.nudge()

    def _news(self, lost: list[FailedRequest]) -> str:
        service, sold = lost[0].service, lost[-1].sold_before - lost[0].sold_before
        verb = "failed" if all(each.reason.is_our_fault for each in lost) else "lost"
        orders = f"of its last {_LOST + sold} orders" if sold else "orders in a row"
        advice = " ".join(dict.fromkeys(_FOR_THE_AGENT[each.reason] for each in lost))
        different = {(each.detail, each.request): each for each in lost}
        shown = failed_requests(for_showing(self._core, [*different.values()]), self._core.zone)
        return (
            f"Your service {service} {verb} {_LOST} {orders}, each with a good payment. {advice} "
            f"`list_services` with its name shows more.\n{shown}"
        )

    def _tell_owner(self, last: FailedRequest) -> None:
        core, key = self._core, f"funnel:owner:{last.service}"
        told = self._told(key)
        if told.is_stale(last) and len(self._lately(last, [last.reason], told.at)) >= _LOST:
            core.database.keep(key, asdict(told.again(last)))
            detail = excerpt(for_showing(core, [last])[0].detail, 300)
            text = f"{last.service} is losing paying buyers ({last.reason}). {detail}"
            core.notices.tell(NoticeKind.FAULT, f"{text} {_FOR_THE_OWNER[last.reason]}")

    def _lately(
        self, last: FailedRequest, reasons: Container[Loss], since: float
    ) -> list[FailedRequest]:
        """List the payers' losses that few sales have followed, the oldest first."""
        lately = [
            each
            for each in reversed(self._store.samples(last.service))
            if each.payer
            and each.reason in reasons
            and each.at >= utc(since)
            and last.sold_before - each.sold_before <= _AMONG - _LOST
        ]
        return sorted(lately, key=lambda each: (each.at, each.sold_before))

    def _told(self, key: str) -> _Told:
        return _Told(**self._core.database.recall(key) or {})


def _key(service: str) -> str:
    return f"funnel:agent:{service}"


def _voice(failure: FailedRequest) -> str:
    """A wallet is heard once about each broken service, but once in all about being refused."""
    return f"{failure.payer} {failure.service if failure.reason.is_our_fault else ''}"
