"""The heartbeat's own tasks: distress, the chain, reminders and watchers."""

import hashlib

from automaton.core.base import Core
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.heartbeat.beat import Task
from automaton.heartbeat.schedules import Schedule
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.halting import HaltedError
from automaton.sandbox.shell import Shell
from automaton.treasury.bank import Bank
from automaton.treasury.funds import Funds

REMINDER = "reminder"
WATCHER = "watcher"
_WATCHER_SECONDS = 30
_MOST_SHOWN_CHARACTERS = 2000


def distress(core: Core, funds: Funds) -> Task:
    async def run(_: Schedule) -> None:
        # A wallet that was never read may be full.
        unread = funds.wallet_counts and funds.readings.of(funds.network).block is None
        if (tier := funds.tier()).in_distress and not unread:
            core.notices.tell(
                NoticeKind.DISTRESS,
                f"{core.settings.name} is {tier} at {funds.balance()}, and asks to be funded.",
                standing=f"distress:{tier}",
            )

    return Task("distress", run)


def chain(core: Core, bank: Bank) -> Task:
    async def run(_: Schedule) -> None:
        if core.settings.network != "none":
            await bank.tend()

    return Task("chain", run)


def reminder(core: Core) -> Task:
    async def run(schedule: Schedule) -> None:
        text = f"{schedule.name}{schedule.mark}: {schedule.payload}"
        core.inbox.post(Reason.SCHEDULE, text, slot=slot_of(schedule.name))

    return Task(REMINDER, run, optional=True)


def watcher(core: Core, shell: Shell) -> Task:
    async def run(schedule: Schedule) -> str:
        shown, digest = await observe(shell, schedule.payload)
        # The first look at a watcher that was restored or written by hand is no change.
        if schedule.last_result not in (None, digest):
            text = f"{schedule.name}{schedule.mark} changed. It now prints:\n{shown}"
            core.inbox.post(Reason.WATCHER, text, slot=slot_of(schedule.name))
        return digest

    return Task(WATCHER, run, optional=True)


async def observe(shell: Shell, command: str) -> tuple[str, str]:
    """The start of what a watcher's command prints, and a digest of all of it."""
    result = await shell.run(command, _WATCHER_SECONDS)
    if result.cut_short:
        error = HaltedError if result.halted else SandboxError
        raise error(f"The command was ended: {result.cut_short}.")
    text = f"[exit {result.exit_status}] {result.text}" if result.exit_status else result.text
    return text[:_MOST_SHOWN_CHARACTERS], hashlib.sha256(text.encode()).hexdigest()


def slot_of(name: str) -> str:
    """However often a schedule fires unheard, only its latest message waits."""
    return f"schedule:{name}"
