"""Takes part in `doctor`, withdrawals, a child's clean-up and imports.

These commands run for every agent, so the rest of the plug-in is loaded only for one that uses it.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.usd import Usd
from automaton.features.children.public import BEFORE_LAST_PAYOUT
from automaton.plugins.conway import CONWAY, KEY_VARIABLE
from automaton.plugins.conway.purse import CreditReadings
from automaton.runtime.checks import CHECKS, Check, CheckResult, Examination, failed, ok
from automaton.runtime.hooks import WITHDRAWAL_REMARKS
from automaton.sandbox.confinement import SandboxError

if TYPE_CHECKING:
    from automaton.plugins.conway.cloud import Conway

_CHECK_SECONDS = 30


@CHECKS
def checks(exam: Examination) -> Iterator[tuple[str, Check]]:
    if exam.core.settings.sandbox.backend == "conway":
        yield "sandbox", partial(_check_sandbox, exam.core)


async def _check_sandbox(core: Core) -> CheckResult:
    """Run a command there, without the workspace, which a running agent may be copying."""
    conway, sandbox = _open(core), CONWAY.of(core.settings).sandbox_id or ""
    try:
        conway.shell.describe()
    except SandboxError:
        mend = "It needs `conway.sandbox_id`, and `sandbox.network` set to public."
        return failed("The settings let no command run at Conway.", mend)
    with suppress(AutomatonError):
        ran = await conway.client.exec(sandbox, "python3 -c 'print(6 * 7)'", _CHECK_SECONDS)
        if ran.stdout.strip() == "42":
            return ok("Conway's sandbox ran a command.")
    return failed("Conway's sandbox ran no command.", "See `automaton conway sandbox list`.")


@WITHDRAWAL_REMARKS
def withdrawal_remarks(core: Core, *, retiring: bool) -> list[str]:
    return _open(core).left_behind() if CreditReadings(core.database).last else []


@BEFORE_LAST_PAYOUT
async def return_credits(core: Core, to: Address) -> None:
    if core.home.stored_secret(KEY_VARIABLE):
        await _open(core).return_credits(to)


class _ImportedAccount:
    """Takes over the account of an agent that is imported."""

    def keep_owner(self, core: Core, key: str, address: Address) -> None:
        from automaton.plugins.conway.sign_in import keep_account

        keep_account(core, key, address)

    async def read_credits(self, core: Core) -> Usd:
        credits = _open(core).credits
        await credits.sync()
        return credits.booked


IMPORTED_ACCOUNT = _ImportedAccount()


def _open(core: Core) -> "Conway":
    from automaton.plugins.conway.cloud import open_conway

    return open_conway(core)
