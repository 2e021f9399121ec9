"""Warns of a short runway, and of many errors or denials. Each is told once until it has passed."""

from dataclasses import dataclass
from itertools import takewhile

from automaton.core.base import Core
from automaton.core.clock import HOUR, utc
from automaton.core.notices import NoticeKind
from automaton.heartbeat.beat import Task
from automaton.heartbeat.schedules import Schedule
from automaton.mind.journal import Journal
from automaton.treasury.funds import Funds

_MOST_COUNTED = 5000
# An alert passes only well clear of its threshold, or a figure near it would raise one each minute.
_MARGIN = 1.5


@dataclass(frozen=True)
class Mishaps:
    errors: int
    denials: int


def mishaps_in_the_last_hour(core: Core) -> Mishaps:
    since = core.clock.now() - HOUR
    records = takewhile(lambda r: r.at > utc(since), core.audit.backwards(_MOST_COUNTED))
    denials = sum(r.kind == "policy" and r.detail.startswith("deny") for r in records)
    effects = Journal(core.database, core.clock).effects_since(since, _MOST_COUNTED)
    # A denied call counts as refused too.
    return Mishaps(max(0, effects.count("refused") - denials), denials)


def alerts(core: Core, funds: Funds) -> Task:
    async def run(_: Schedule) -> None:
        limits, found = core.settings.alerts, mishaps_in_the_last_hour(core)
        _watch_runway(core, funds)
        text = f"{found.errors} tool calls failed within an hour. See `automaton logs`."
        _watch_count(core, "errors", found.errors, limits.errors_per_hour, text)
        text = f"{found.denials} tool calls were denied within an hour. See `automaton audit`."
        _watch_count(core, "denials", found.denials, limits.denials_per_hour, text)

    return Task("alerts", run)


def _watch_count(core: Core, name: str, found: int, threshold: int, text: str) -> None:
    if not threshold or found * _MARGIN < threshold:
        core.notices.clear(f"alert:{name}")
    elif found >= threshold:
        core.notices.tell(NoticeKind.ALERT, text, standing=f"alert:{name}")


def _watch_runway(core: Core, funds: Funds) -> None:
    days, least = funds.runway_days(), core.settings.alerts.runway_days
    # Distress has its own notice, which says more.
    if days is None or days >= least * _MARGIN or funds.tier().in_distress:
        core.notices.clear("alert:runway")
    elif days < least:
        core.notices.tell(
            NoticeKind.ALERT,
            f"The runway fell to {days:g} days: {funds.balance()}, at {funds.burn_per_day()} a "
            f"day. To fund it: {funds.how_to_fund}.",
            standing="alert:runway",
        )
