"""Runs the checks in their order. Whatever one of them meets, the others still run."""

import asyncio
import inspect
import platform
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.features.ops import home_checks, outside_checks
from automaton.money.bank import Bank, open_bank
from automaton.runtime import views
from automaton.runtime.checks import (
    CHECKS,
    DOCTOR,
    Check,
    CheckResult,
    Examination,
    NamedChecks,
    Verdict,
    failed,
    ok,
    skipped,
)
from automaton.sandbox.shell import is_remote


@dataclass(frozen=True)
class Finding:
    step: str
    verdict: Verdict
    detail: str
    mend: str | None


def platform_line() -> str:
    system = f"{platform.system()} {platform.release().partition('-')[0]} {platform.machine()}"
    return f"automaton {version('automaton-runtime')}, Python {platform.python_version()}, {system}"


def examine(
    home: Home, passphrase_for: Callable[[Core], str | None], *, call_models: bool
) -> Iterator[Finding]:
    with asyncio.Runner() as runner:

        def run(step: str, check: Check) -> Finding:
            return Finding(step, **vars(runner.run(_outcome(check))))

        yield (first := run("home", partial(home_checks.folders, home)))
        if first.verdict is Verdict.FAILED and not home.database.parent.is_dir():
            return
        yield run("file modes", partial(home_checks.file_modes, home))
        needed = [
            run("settings", partial(home_checks.settings, home)),
            run("database", partial(home_checks.database, home)),
        ]
        yield from needed
        if any(finding.verdict is Verdict.FAILED for finding in needed):
            yield run("the rest", partial(skipped, "It needs the settings and the database."))
            return
        core = Core(home)
        running, passphrase = core.process.running, passphrase_for(core)
        yield run("agent", partial(_agent_state, core))
        # An agent that started meanwhile would book a call of ours as one that a crash cut off.
        with nullcontext() if running else core.process.claim():
            exam = Examination(core, open_bank(core, passphrase), running)
            for step, check in _steps(exam, passphrase, call_models=call_models):
                yield run(step, check)


@DOCTOR
def named_checks(core: Core, bank: Bank, passphrase: str | None) -> NamedChecks:
    steps = _steps(Examination(core, bank, core.process.running), passphrase, call_models=False)
    return {step: partial(_outcome, check) for step, check in steps}


def _steps(
    exam: Examination, passphrase: str | None, *, call_models: bool
) -> Iterator[tuple[str, Check]]:
    core, bank = exam.core, exam.bank
    yield "constitution", partial(home_checks.constitution, core)
    yield "keys", partial(home_checks.keys, core, passphrase)
    if not is_remote(core.settings.sandbox.backend):
        yield "sandbox", partial(home_checks.sandbox, core)
    yield "chain", partial(outside_checks.chain, core, bank)
    yield "books", partial(home_checks.books, core)
    yield "clock", partial(outside_checks.clock, core, bank)
    yield "facilitator", partial(outside_checks.facilitator, core, bank)
    for checks in CHECKS:
        yield from checks(exam)
    yield "notifications", partial(home_checks.notifications, core)
    for roles, model in outside_checks.models_by_roles(core).items():
        asking = partial(outside_checks.model_answers, core, bank, model, roles[0])
        yield (
            f"model {'/'.join(roles)}",
            asking if call_models else partial(skipped, "As you asked."),
        )


def _agent_state(core: Core) -> CheckResult:
    now = views.status(core)
    if now.state is views.AgentState.DEAD:
        return failed("It is dead.", f"Fund it: {views.current_funds(core).how_to_fund}.")
    process = "running" if now.process_running else "not running"
    return ok(f"It is {now.control} and {process}, in the tier {now.tier}.")


async def _outcome(check: Check) -> CheckResult:
    try:
        outcome = check()
        return await outcome if inspect.isawaitable(outcome) else outcome
    except Exception as error:
        # Its message could hold anything; its kind and place cannot.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        mend = "Mend the failures above first. If there are none, report this as a bug."
        return failed(f"It ended with {type(error).__name__} at {place}.", mend)
