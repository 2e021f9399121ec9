"""Adds the sandbox at Conway to what `doctor` tries."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.money.bank import Bank
from automaton.plugins.conway import CONWAY
from automaton.runtime.findings import (
    CHECKS,
    Check,
    CheckResult,
    Examination,
    failed,
    ok,
)
from automaton.sandbox.confinement import SandboxError

_COMMAND_SECONDS = 30


async def conway_sandbox(core: Core, bank: Bank) -> CheckResult:
    """Without the workspace, which a running agent may be copying there."""
    from automaton.plugins.conway.cloud import Conway

    cloud, sandbox = Conway(core, bank), CONWAY.of(core.settings).sandbox_id or ""
    try:
        cloud.shell.describe()
    except SandboxError:
        mend = "It needs `conway.sandbox_id`, and `sandbox.network` set to public."
        return failed("The settings let no command run at Conway.", mend)
    with suppress(AutomatonError):
        ran = await cloud.client.exec(sandbox, "python3 -c 'print(6 * 7)'", _COMMAND_SECONDS)
        if ran.stdout.strip() == "42":
            return ok("Conway's sandbox ran a command.")
    return failed("Conway's sandbox ran no command.", "See `automaton conway sandbox list`.")


@CHECKS
def checks(exam: Examination) -> Iterator[tuple[str, Check]]:
    if exam.core.settings.sandbox.backend == "conway":
        yield "sandbox", partial(conway_sandbox, exam.core, exam.bank)
