"""The day in a few sentences, for an owner who has a channel that takes it."""

from contextlib import suppress

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.text import count
from automaton.heartbeat.beat import Task
from automaton.heartbeat.schedules import Schedule
from automaton.ledger.report import profit_in_words
from automaton.owner import views
from automaton.owner.channels import ChannelFile

_KEY = "digest_at"


def daily_digest(core: Core) -> Task:
    """Days on which the process was down are not made up."""

    async def run(_: Schedule) -> None:
        now = core.clock.now()
        due_at = now - (now - core.settings.alerts.digest_hour * HOUR) % DAY
        if due_at > (core.database.recall(_KEY) or 0) and _is_wanted(core, due_at):
            with core.database.transaction():
                core.database.keep(_KEY, now)
                core.notices.tell(NoticeKind.DIGEST, _digest(core))

    return Task("digest", run)


def _is_wanted(core: Core, due_at: float) -> bool:
    # The notifier reports a damaged file.
    with suppress(AutomatonError, OSError):
        channels = ChannelFile(core.home).read()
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
        f"Its profit was {profit_in_words(day.profit, day.play_profit)}.",
        f"Waiting for your decision: {count(approvals, 'request')}." * bool(approvals),
        f"`automaton status` shows {count(others, 'open notice')}." * bool(others),
    ]
    return " ".join(filter(None, sentences))
