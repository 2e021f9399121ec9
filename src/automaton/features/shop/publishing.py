"""Puts a service on sale and takes it off, for the agent and its owner alike."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from automaton.core.approvals import ApprovalNeededError
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import AnyCase, PositiveDollars, first_problem
from automaton.core.text import count
from automaton.core.usd import Usd
from automaton.features.shop.fulfilment import (
    COMMAND_SECONDS,
    THINKING_SHARE,
    ModelWorker,
    WorkCutShortError,
    WorkFailedError,
    run_command,
    sample,
    take_snapshot,
)
from automaton.features.shop.services import Service, ServiceFile, Services
from automaton.money.networks import NETWORKS
from automaton.money.wallet import NoNetworkError
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Vault

ServiceName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$"), AnyCase]
_LEAST_PRICE = Usd.parse("0.001")
_STOCK_EXAMPLES = ("hello world", "{}", "1", "")


class Draft(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: ServiceName
    description: str = Field(min_length=1, max_length=1000)
    price: PositiveDollars
    command: str | None = Field(None, max_length=10_000)
    instructions: str | None = Field(None, max_length=10_000)
    files: list[str] | None = Field(None, max_length=200)
    example: str | None = Field(None, max_length=2000)
    slow: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.command) == bool(self.instructions):
            raise InputError("Give a command or instructions, and not both.")
        if self.slow and self.command:
            raise InputError(
                f"Only instructions can be slow. A command has {COMMAND_SECONDS} seconds."
            )
        return self


def draft_of(**fields: object) -> Draft:
    try:
        return Draft.model_validate(fields)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


class Publisher:
    def __init__(self, core: Core, shell: Shell, worker: ModelWorker | None = None) -> None:
        """Without a `worker`, leave it to each order whether the price covers its thinking."""
        self._core = core
        self._shell = shell
        self._worker = worker
        self._services = Services(core.database)

    async def publish(self, draft: Draft, *, approved: Mapping[str, str] | None) -> str:
        """Try a service and put it on sale. If the trial fails, what was on sale stays.

        `approved` holds the terms that the owner has approved, and is None for the owner's own act.
        """
        if self._core.settings.network == "none":
            raise NoNetworkError
        workspace = Folder(self._core.home.workspace.resolve())
        files = take_snapshot(workspace, draft.files, draft.command or "")
        if approved is not None:
            self._guard_secrets(draft, files, approved)
        service = Service(
            name=draft.name,
            description=draft.description,
            price=draft.price,
            command=draft.command or None,
            instructions=draft.instructions or None,
            example=draft.example or "",
            slow=draft.slow,
        )
        trial = f"Its snapshot has {_listed(files)}."
        if service.command:
            service, result = await self._try(service, files, draft.example)
            trial += f" Given {service.example!r} it printed {sample(result)!r}."
        self._check_price(service)
        with self._core.database.transaction():
            self._services.put(service, files, {})
            self._record(f"published {service.name} at {service.price}")
        self._core.process.nudge()
        return trial

    def reprice(self, name: str, price: Usd) -> None:
        self._check_price(replace(self._services.require(name), price=price))
        self._services.reprice(name, price)
        self._record(f"repriced {name} to {price}")

    def withdraw(self, name: str) -> None:
        self._services.withdraw(self._services.require(name).name)
        self._record(f"withdrew {name}")

    def _guard_secrets(
        self, draft: Draft, files: list[ServiceFile], approved: Mapping[str, str]
    ) -> None:
        """Ask the owner which code may run under a service's name, if a secret follows it."""
        if any(secret.service == draft.name for secret in Vault(self._core.home).read()):
            code = repr((draft.command, sorted(files, key=lambda file: file.path)))
            terms = {"service": draft.name, "code": hashlib.sha256(code.encode()).hexdigest()}
            if approved != terms:
                action = f"Publish {draft.name} as `{draft.command}`, with {_listed(files)}"
                raise ApprovalNeededError(action, "that service is handed a secret", terms)

    async def _try(
        self, service: Service, files: list[ServiceFile], example: str | None
    ) -> tuple[Service, bytes]:
        failures = []
        for request in _STOCK_EXAMPLES if example is None else (example,):
            try:
                result = await run_command(self._shell, service, files, request.encode())
            except WorkFailedError as error:
                failures.append(error)
                if isinstance(error, WorkCutShortError):
                    break
            else:
                return replace(service, example=request), result
        raise AutomatonError(
            f"Not published: the trial failed. It ran with {_listed(files)} and no workspace; "
            f"name others in `files`, and a valid request in `example`. {failures[0]}"
        )

    def _check_price(self, service: Service) -> None:
        network = NETWORKS.get(self._core.settings.network)
        if network and network.real_money and service.price < _LEAST_PRICE:
            raise AutomatonError(
                f"Facilitators settle nothing below {_LEAST_PRICE}. Ask for that or more."
            )
        if service.instructions and self._worker:
            needed = self._worker.least_cost(service.instructions, service.example)
            if service.price.scaled(THINKING_SHARE) < needed:
                raise AutomatonError(
                    f"{service.price} would not pay for the thinking, whose first call may cost "
                    f"{needed}. Ask for several times that."
                )

    def _record(self, what: str) -> None:
        self._core.audit.record("shop", what)


def _listed(files: list[ServiceFile]) -> str:
    names = ", ".join(sorted(file.path for file in files)[:8])
    return f"{count(len(files), 'file')} ({names})" if files else "no files"
