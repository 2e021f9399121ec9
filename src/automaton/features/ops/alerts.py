"""Warns the owner of a short runway or many errors, and sums up each day."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from automaton.agent.heartbeat import Task
from automaton.agent.journal import Journal
from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.schedules import Schedule
from automaton.core.switch import Control
from automaton.core.text import count
from automaton.core.zones import Zone
from automaton.features.ops import ALERTS
from automaton.features.ops.channels import read_channels
from automaton.money.funds import Funds
from automaton.money.report import beside_play_money
from automaton.runtime import views

_MOST_COUNTED = 5000
# An alert passes only well clear of its threshold, or a figure near it would raise one each minute.
_MARGIN = 1.5
_KEY, _ZONE_KEY = "digest_at", "digest_zone"


@dataclass(frozen=True)
class ErrorCounts:
    errors: int
    denials: int


def errors_in_the_last_hour(core: Core) -> ErrorCounts:
    since = core.clock.now() - HOUR
    denials = core.audit.denials_since(since, _MOST_COUNTED)
    effects = Journal(core.database, core.clock).effects_since(since, _MOST_COUNTED)
    # A denied call counts as refused too.
    return ErrorCounts(max(0, effects.count("refused") - denials), denials)


def alerts(core: Core, funds: Funds) -> Task:
    async def run(_: Schedule) -> None:
        limits, found = ALERTS.of(core.settings), errors_in_the_last_hour(core)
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
        core.notices.tell(NoticeKind.ALERT, text, dedupe_key=f"alert:{name}")


def _watch_runway(core: Core, funds: Funds) -> None:
    days, least = funds.runway_days(), ALERTS.of(core.settings).runway_days
    # Distress has its own notice, which says more.
    if days is None or days >= least * _MARGIN or funds.tier().in_distress:
        core.notices.clear("alert:runway")
    elif days < least:
        core.notices.tell(
            NoticeKind.ALERT,
            f"The runway fell to {days:g} days: {funds.balance()}, at {funds.burn_per_day()} a "
            f"day. To fund it: {funds.how_to_fund}.",
            dedupe_key="alert:runway",
        )


def daily_digest(core: Core) -> Task:
    """Sum up each day at its hour. Days on which the process was down are not made up."""

    async def run(_: Schedule) -> None:
        now, zone, database = core.clock.now(), core.zone, core.database
        due = datetime.combine(zone.wall(now), time(ALERTS.of(core.settings).digest_hour))
        if zone.reaches(due) > now:
            due -= timedelta(days=1)
        # By the clocks of that time, so that a change of zone neither repeats a day nor skips one.
        sent = Zone(database.recall(_ZONE_KEY) or "UTC").wall(database.recall(_KEY) or 0)
        if due > sent and _is_wanted(core, zone.reaches(due)):
            with database.transaction():
                database.keep(_KEY, now)
                database.keep(_ZONE_KEY, zone.name)
                core.notices.tell(NoticeKind.DIGEST, _digest(core))

    return Task("digest", run)


def _is_wanted(core: Core, due_at: float) -> bool:
    # The notifier reports a damaged file.
    with suppress(AutomatonError, OSError):
        channels = read_channels(core.home)
        return any(c.takes(NoticeKind.DIGEST) and c.added_at < due_at for c in channels)
    return False


def _digest(core: Core) -> str:
    now, day = views.status(core), views.report(core, days=1)
    state = now.state if now.control is Control.ACTIVE else now.control
    runway = "is not falling" if now.runway_days is None else f"lasts {now.runway_days:,.1f} days"
    play = " of play money" if day.play_money and day.revenue else ""
    approvals = sum(notice.kind is NoticeKind.APPROVAL for notice in now.notices)
    others = len(now.notices) - approvals
    sentences = [
        f"State: {state}. The balance is {now.balance} ({now.tier}), and {runway}.",
        f"In 24 hours it earned {day.revenue}{play} and spent {day.expenses}, "
        f"{day.by_category['inference']} of that on thinking.",
        f"Its profit was {beside_play_money(day.profit, day.play_profit)}.",
        f"Waiting for your decision: {count(approvals, 'request')}." * bool(approvals),
        f"`automaton status` shows {count(others, 'open notice')}." * bool(others),
    ]
    return " ".join(filter(None, sentences))
