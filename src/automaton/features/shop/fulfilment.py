"""Does a service's work: a command in the sandbox, or instructions by the mind."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Protocol

from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.core.usd import Usd
from automaton.features.shop.services import Service, ServiceFile
from automaton.features.shop.snapshot import laid_out
from automaton.money.limits import Budget
from automaton.sandbox.confinement import HaltedError
from automaton.sandbox.shell import Shell

COMMAND_SECONDS = 30
MOST_RESULT_BYTES = 2**20
THINKING_SHARE = Decimal("0.9")


class WorkFailedError(AutomatonError):
    def __init__(self, cause: str, details: str = "") -> None:
        """The buyer is told the `cause` alone: the details could give the work away."""
        super().__init__(f"{cause} {details}".strip())
        self.cause = cause


@dataclass(frozen=True)
class ModelOrder:
    instructions: str
    request: str
    buyer: str
    folder: Path


class ModelWorker(Protocol):
    """The mind, in a conversation of its own with a stranger's rights."""

    def least_cost(self, instructions: str, request: str) -> Usd:
        """The money that its first call needs. Raises if no model can be called now."""

    async def work(self, commission: ModelOrder, budget: Budget) -> str:
        """Raises WorkFailedError, or whatever kept it from thinking."""


async def run_command(
    shell: Shell, service: Service, files: Sequence[ServiceFile], request: bytes
) -> bytes:
    assert service.command
    with laid_out(files) as folder:
        done = await shell.apart(folder).run(
            service.command, COMMAND_SECONDS, request, service=service.name
        )
    if done.halted:
        raise HaltedError(f"The service was ended: {done.cut_short}.")
    if done.cut_short:
        raise WorkFailedError(f"The service was ended: {done.cut_short}.")
    if done.exit_status:
        errors = (done.errors or done.output)[-1500:].decode(errors="replace")
        raise WorkFailedError(f"The service failed with status {done.exit_status}.", errors)
    if len(done.output) > MOST_RESULT_BYTES:
        raise WorkFailedError(f"The result is over {MOST_RESULT_BYTES // 2**20} MB.")
    return done.output


def sample(result: bytes) -> str:
    return excerpt(result.decode(errors="replace"), 300)
