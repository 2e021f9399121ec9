"""Reflection: scores the soul's drift and refreshes its derived sections, with no model call."""

from collections import Counter

from automaton.agent.heartbeat import Task
from automaton.agent.tool import Resources
from automaton.core.clock import utc
from automaton.core.notices import NoticeKind
from automaton.core.schedules import Schedule
from automaton.core.text import count
from automaton.features.persona.change_log import Author
from automaton.features.persona.changes import Changes
from automaton.features.persona.soul import CAPABILITIES, FINANCES, RELATIONSHIPS, SOUL, SoulFile
from automaton.features.shop.public import Orders

_LARGE_DRIFT_BELOW = 0.3
_TASK = "reflection"
_RECENT = 1000
_MOST_TOOLS, _MOST_BUYERS = 12, 5


def daily_reflection(resources: Resources) -> Task:
    core, schedules = resources.core, resources.schedules
    if all(schedule.task != _TASK for schedule in schedules.all()):
        now = utc(core.clock.now())
        schedules.put(f"runtime:{_TASK}", _TASK, f"{now.minute} {now.hour} * * *")

    async def run(_: Schedule) -> None:
        # Reading a broken file has told the owner already.
        if not (file := SoulFile(core)).problem:
            reflect(resources, file)

    return Task(_TASK, run, optional=True)


def reflect(resources: Resources, file: SoulFile) -> list[str]:
    """Returns the titles of the sections that it changed."""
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
        CAPABILITIES: _capabilities(resources),
        RELATIONSHIPS: _relationships(resources),
        FINANCES: _finances(resources),
    }
    stale = {each: text for each, text in derived.items() if text and text != soul.text_of(each)}
    for section, text in stale.items():
        soul = soul.with_text(section, text)
    if stale:
        Changes(core, Author.RUNTIME).write("Reflect", {SOUL: str(soul)}, keeps_old_text=True)
    return [section.title for section in stale]


def _capabilities(resources: Resources) -> str:
    records = resources.core.audit.latest(_RECENT)
    allowed = (r.detail for r in records if r.kind == "policy" and r.detail.startswith("allow: "))
    # Looking at the soul must not be what changes it.
    used = Counter(name for detail in allowed if "soul" not in (name := detail.split()[1]))
    names = ", ".join(sorted(name for name, _ in used.most_common(_MOST_TOOLS)))
    return names and f"Tools most used of late: {names}."


def _relationships(resources: Resources) -> str:
    core = resources.core
    buyers = Counter(order.payer for order in Orders(core.database, core.clock).latest(_RECENT))
    best = buyers.most_common(_MOST_BUYERS)
    return "\n".join(f"- {buyer} placed {count(orders, 'order')}." for buyer, orders in best)


def _finances(resources: Resources) -> str:
    """Without upkeep, which would make a new version of every idle day."""
    funds = resources.gate.funds
    books = funds.profit_and_loss()
    spent = [
        f"{usd} on {kind}" for kind, usd in books.by_category.items() if usd and kind != "upkeep"
    ]
    spending = ", ".join(spent) or "nothing"
    play = " of play money" if books.play_profit is not None and books.revenue else ""
    return f"Earned {books.revenue}{play}, was given {books.deposits}, spent {spending}."
