"""Scores the soul's drift and refreshes its derived sections, daily and with no model call."""

from collections import Counter

from automaton.agent.heartbeat import Task
from automaton.agent.journal import Journal
from automaton.agent.tool import Effect, Resources
from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.core.schedules import RUNTIME_PREFIX, Schedule
from automaton.core.text import count
from automaton.features.persona.change_log import Author
from automaton.features.persona.changes import Changes
from automaton.features.persona.soul import CAPABILITIES, FINANCES, RELATIONSHIPS, SOUL, SoulFile
from automaton.features.shop.public import Orders
from automaton.money.funds import Funds

_LARGE_DRIFT_BELOW = 0.3
_TASK = "reflection"
_RECENT_TURNS, _RECENT_ORDERS = 500, 1000
_MOST_TOOLS, _MOST_BUYERS = 12, 5


def daily_reflection(resources: Resources) -> Task:
    core, schedules = resources.core, resources.schedules
    if all(schedule.task != _TASK for schedule in schedules.all()):
        now = core.zone.wall(core.clock.now())
        schedules.put(RUNTIME_PREFIX + _TASK, _TASK, f"{now.minute} {now.hour} * * *")

    async def run(_: Schedule) -> None:
        # Reading a broken file has told the owner already.
        if not (file := SoulFile(core)).problem:
            reflect(resources, file)

    return Task(_TASK, run, optional=True)


def reflect(resources: Resources, file: SoulFile) -> list[str]:
    """Report a large drift, refresh the derived sections, and name those that changed."""
    core, soul = resources.core, file.editable()
    if file.alignment < _LARGE_DRIFT_BELOW:
        core.notices.tell(
            NoticeKind.DRIFT,
            f"The purpose in {core.settings.name}'s soul has drifted from its genesis: they agree "
            f"by {file.alignment:.2f} of 1. Read it with `automaton soul`; edit self/{SOUL} or "
            "use `automaton revert` to put it back.",
            dedupe_key="drift",
        )
    else:
        core.notices.clear("drift")
    derived = {
        CAPABILITIES: _capabilities(core),
        RELATIONSHIPS: _relationships(core),
        FINANCES: _finances(resources.gate.funds),
    }
    stale = {each: text for each, text in derived.items() if text and text != soul.text_of(each)}
    for section, text in stale.items():
        soul = soul.with_text(section, text)
    if stale:
        Changes(core, Author.RUNTIME).write("Reflect", {SOUL: str(soul)}, keeps_old_text=True)
    return [section.title for section in stale]


def _capabilities(core: Core) -> str:
    turns = Journal(core.database, core.clock).latest_turns(_RECENT_TURNS)
    calls = (call for turn in turns for call in turn.calls if call.started)
    # A call that was refused or did not finish may bear any name that the model made up.
    ran = (call.tool for call in calls if call.effect not in (None, Effect.REFUSED))
    # Looking at the soul must not be what changes it.
    used = Counter(name for name in ran if "soul" not in name)
    names = ", ".join(sorted(name for name, _ in used.most_common(_MOST_TOOLS)))
    return names and f"Tools most used of late: {names}."


def _relationships(core: Core) -> str:
    buyers = Counter(
        order.payer for order in Orders(core.database, core.clock).latest(_RECENT_ORDERS)
    )
    best = buyers.most_common(_MOST_BUYERS)
    return "\n".join(f"- {buyer} placed {count(orders, 'order')}." for buyer, orders in best)


def _finances(funds: Funds) -> str:
    """Sum up the books without upkeep, which would make a new version of every idle day."""
    books = funds.profit_and_loss()
    spent = [
        f"{usd} on {kind}" for kind, usd in books.by_category.items() if usd and kind != "upkeep"
    ]
    spending = ", ".join(spent) or "nothing"
    play = " of play money" if books.play_profit is not None and books.revenue else ""
    return f"Earned {books.revenue}{play}, was given {books.deposits_in_words()}, spent {spending}."
