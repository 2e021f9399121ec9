"""Runs a service's command for one request, and checks what an order's work has made."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from decimal import Decimal
from functools import partial
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.features.coding.public import Environments
from automaton.features.shop import formats
from automaton.features.shop.bodies import MOST_BODY_BYTES, SMALL_BYTES, Body, has_room
from automaton.features.shop.losses import Loss
from automaton.features.shop.order_api import OrderApi
from automaton.features.shop.service_data import DATA_FOLDER, DATA_VARIABLE, lent_data
from automaton.features.shop.services import Service, ServiceFile
from automaton.features.shop.snapshot import laid_out
from automaton.sandbox.confinement import Completed, HaltedError, SandboxError
from automaton.sandbox.shell import Shell

COMMAND_SECONDS = 30
SPENDING_COMMAND_SECONDS = 75
SLOW_SECONDS = 30 * MINUTE
SPENDING_SHARE = Decimal("0.9")
"""Of the price: what an order may spend, unless its service names another budget."""
REFUSAL_STATUS = 2
_MOST_REFUSAL_CHARACTERS = 1000


class WorkFailedError(AutomatonError):
    def __init__(self, cause: str, details: str = "", loss: Loss = Loss.WORK_FAILED) -> None:
        """Keep the `cause` apart: the buyer is told no `details`, which could give work away."""
        super().__init__(f"{cause} {details}".strip())
        self.cause = cause
        self.loss = loss


async def run_command(
    core: Core,
    shell: Shell,
    service: Service,
    files: Sequence[ServiceFile],
    request: Body | asyncio.Future[Body],
    api: OrderApi | None = None,
) -> Body:
    """Give the result, or raise WorkFailedError. With an `api`, the command can spend."""
    assert service.command
    if isinstance(request, Body):
        sent, request = request, asyncio.Future()
        request.set_result(sent)
    usual = SPENDING_COMMAND_SECONDS if service.spends else COMMAND_SECONDS
    result, python = Body(core.home), await python_for(core, shell, service)
    async with AsyncExitStack() as opened:
        folder, variables, shown = opened.enter_context(laid_out(files)), {}, []
        if service.refresh:
            data = opened.enter_context(lent_data(core.home, service))
            (folder / DATA_FOLDER).symlink_to(data)
            variables[DATA_VARIABLE], shown = str(data), [data]
        served = await opened.enter_async_context(api.served()) if api else None
        apart = shell.apart(folder, python=python, shown=shown, variables=variables, api=served)
        done = await apart.pipe(
            service.command,
            SLOW_SECONDS if service.slow else usual,
            _chunks_of(request),
            partial(_add_to, result, core),
            service=service.name,
            when=request,
        )
    if not done.succeeded:
        failure = _failure_of(done, result, api.troubles if api else ())
        result.close()
        raise failure
    return await checked_result(service, result)


async def python_for(core: Core, shell: Shell, service: Service) -> Path | None:
    if not service.requirements:
        return None
    return await Environments(core, shell).ready(service.requirements, service.environment)


def _failure_of(done: Completed, result: Body, troubles: Iterable[str]) -> AutomatonError:
    if done.halted:
        return HaltedError(f"The service was ended: {done.cut_short}.")
    if done.cut_short:
        loss = Loss.TOO_SLOW if "seconds" in done.cut_short else Loss.WORK_FAILED
        return WorkFailedError(f"The service was ended: {done.cut_short}.", loss=loss)
    if done.exit_status == REFUSAL_STATUS:
        message = excerpt(done.errors.decode(errors="replace"), _MOST_REFUSAL_CHARACTERS)
        cause = f"The service refused the request: {message or 'it gave no reason.'}"
        return WorkFailedError(cause, loss=Loss.REFUSED_BY_SERVICE)
    printed = (done.errors or result.read(SMALL_BYTES))[-1500:].decode(errors="replace")
    details = " ".join([printed, *troubles, *done.refusals])
    return WorkFailedError(f"The service failed with status {done.exit_status}.", details)


async def checked_result(service: Service, result: Body) -> Body:
    """Give the result its type, or raise if it is not what the listing promises."""
    promised = service.output_type
    if formats.is_json(promised):
        if problem := await formats.problem_with(result, service.output_schema):
            result.close()
            raise WorkFailedError("The service made a faulty result.", f"It {problem}.")
    elif promised and not result.size and not formats.is_text(promised):
        raise WorkFailedError("The service made no result.", "It printed nothing.")
    exact = promised and not promised.endswith("*")
    result.media_type = promised if promised and exact else await formats.type_of(result)
    await result.flush()
    return result


def _chunks_of(request: asyncio.Future[Body]) -> Iterator[bytes]:
    yield from request.result().chunks()


def _add_to(result: Body, core: Core, output: bytes) -> None:
    size = result.size + len(output)
    if size > MOST_BODY_BYTES:
        raise SandboxError(f"its result is over {MOST_BODY_BYTES // 2**20} MB")
    if result.size <= SMALL_BYTES < size and not has_room(core.home):
        raise SandboxError("the seller's disk is nearly full")
    result.write(output)
