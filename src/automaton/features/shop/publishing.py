"""Tries a service, puts it on sale and takes it off, for the agent and its owner alike."""

import codecs
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace

from automaton.core.approvals import ApprovalNeededError
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.retries import Retries
from automaton.core.schedules import next_occurrence
from automaton.core.text import count, excerpt
from automaton.core.usd import ZERO, Usd
from automaton.features.shop import formats
from automaton.features.shop.bodies import Body
from automaton.features.shop.capacity import StrangersBudget
from automaton.features.shop.draft import MOST_EXAMPLE_CHARACTERS, ServiceDraft
from automaton.features.shop.fulfilment import (
    SPENDING_SHARE,
    WorkFailedError,
    python_for,
    run_command,
)
from automaton.features.shop.funnel import Funnel, Loss, TurnedAwayError
from automaton.features.shop.order_agent import OrderModel
from automaton.features.shop.order_api import OrderApi
from automaton.features.shop.order_request import require_fitting
from automaton.features.shop.refreshing import refreshed, upkeep_job
from automaton.features.shop.service_data import DATA_FOLDER
from automaton.features.shop.services import (
    TEXT,
    Service,
    ServiceFile,
    Services,
    Side,
    thinking_account,
)
from automaton.features.shop.snapshot import take_snapshot
from automaton.money.bank import Bank
from automaton.money.wallet import NoNetworkError
from automaton.money.x402 import LEAST_PAYMENT
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Vault

_USUAL_CLIENT_LIMIT = Usd.parse("1")
_STOCK_EXAMPLES = (b"hello world", b"{}", b"1", b"")
_MOST_EXAMPLE_FILE_BYTES = 2**20


@dataclass(frozen=True)
class Trial:
    request: Body
    result: Body | None = None
    cost: Usd = ZERO


class Publisher:
    def __init__(self, core: Core, bank: Bank, shell: Shell, model: OrderModel | None) -> None:
        """Give a `model` if the service may think."""
        self._core = core
        self._bank = bank
        self._shell = shell
        self._model = model
        self._services = Services(core.database)

    async def publish(
        self, draft: ServiceDraft, example: bytes | None, *, approved: Mapping[str, str] | None
    ) -> str:
        """Try a service and put it on sale. If the trial fails, what was on sale stays.

        `approved` holds the terms that the owner has approved, and is None for the owner's own act.
        """
        core, service = self._core, draft.service
        if core.settings.network == "none":
            raise NoNetworkError
        if service.every:
            next_occurrence(service.every, core.clock.now(), core.zone)
        if example is not None and formats.is_text(service.input_type):
            example = example.removeprefix(codecs.BOM_UTF8)
        self._check_price(replace(service, example=_as_text(example or b"")))
        commands = f"{service.command or ''} {service.refresh or ''}"
        workspace = Folder(core.home.workspace.resolve())
        without = DATA_FOLDER if service.refresh else None
        files = take_snapshot(workspace, draft.files, commands, without=without)
        before = self._services.get(service.name)
        service = self._with_owners_leave(service, files, before, approved)
        if python := await python_for(core, self._shell, service):
            service = replace(service, environment=python.name)
        async with AsyncExitStack() as until_stored:
            if service.refresh:
                service = replace(service, edition=before.edition if before else "")
                service = await until_stored.enter_async_context(
                    refreshed(core, self._shell, service, files)
                )
            trial = await self._first_trial(service, files, example)
            service, examples = _with_example(service, trial)
            with core.database.transaction():
                self._services.put(service, files, examples)
                Funnel(core).note_change(service.name, "published")
                self._forget_trouble(service.name)
                self._record(f"published {service.name} at {service.price}{_spending(service)}")
        core.process.nudge()
        return _account_of(service, files, trial)

    async def try_command(
        self, service: Service, files: Sequence[ServiceFile], sent: bytes
    ) -> Trial:
        """Run it as for a buyer. What it spends is lost, and so falls on the strangers' budget."""
        request, api, budget = await self._fitting(service, sent), None, None
        if service.order_budget:
            assert self._model
            strangers = StrangersBudget(self._core, self._bank.gate.funds)
            budget = strangers.budget(thinking_account(service.name), service.order_budget)
            api = OrderApi(self._core, self._bank, self._model.ask, service, budget)
        result = await run_command(self._core, self._shell, service, files, request, api)
        return Trial(request, result, budget.spent if budget else ZERO)

    def reprice(self, name: str, price: Usd) -> None:
        self._check_price(replace(self._services.require(name), price=price))
        self._services.reprice(name, price)
        Funnel(self._core).note_change(name, "repriced")
        self._record(f"repriced {name} to {price}")

    def withdraw(self, name: str) -> None:
        self._services.withdraw(self._services.require(name).name)
        Funnel(self._core).note_change(name, "withdrawn")
        self._forget_trouble(name)
        self._record(f"withdrew {name}")

    def _with_owners_leave(
        self,
        service: Service,
        files: list[ServiceFile],
        before: Service | None,
        approved: Mapping[str, str] | None,
    ) -> Service:
        """Ask the owner about hosts that they have not listed, and code that gets a secret."""
        listed = self._core.settings.treasury.x402_allowed_domains
        unlisted = [host for host in service.may_buy if host not in listed]
        if approved is None:
            return replace(service, approved_hosts=service.may_buy)
        terms, reasons = {"service": service.name}, []
        still_approved = before and before.on_sale and service.order_budget <= before.order_budget
        if set(unlisted) - set(before.approved_hosts if before and still_approved else ()):
            terms |= {"hosts": ", ".join(unlisted), "budget": service.order_budget.decimal}
            reasons.append(f"its orders would buy from the unlisted {terms['hosts']}")
        if any(secret.service == service.name for secret in Vault(self._core.home).read()):
            runs = (service.command, service.refresh, service.requirements, service.may_buy)
            code = repr((runs, sorted(files, key=lambda file: file.path)))
            terms["code"] = hashlib.sha256(code.encode()).hexdigest()
            reasons.append("that service is handed a secret")
        if reasons and approved != terms:
            action = f"Publish {service.name} as `{service.command}`, with {_listed(files)}"
            action += f", the packages {', '.join(service.requirements)}" * bool(
                service.requirements
            )
            action += f", refreshed by `{service.refresh}`" * bool(service.refresh)
            raise ApprovalNeededError(action + _spending(service), ", and ".join(reasons), terms)
        return replace(service, approved_hosts=unlisted)

    async def _first_trial(
        self, service: Service, files: list[ServiceFile], example: bytes | None
    ) -> Trial:
        # A guess at a request could cost money, and would show buyers nothing.
        if example is None and (service.order_budget or service.input_type != TEXT):
            raise AutomatonError("Give a valid request in `example` or `example_file`.")
        if not service.command:
            return Trial(await self._fitting(service, example or b""))
        failures: list[AutomatonError] = []
        for request in _STOCK_EXAMPLES if example is None else (example,):
            try:
                return await self.try_command(service, files, request)
            except WorkFailedError as error:
                failures.append(error)
                if error.loss is Loss.TOO_SLOW:
                    break
        raise AutomatonError(
            f"Not published: the trial failed. It ran with {_listed(files)} and no workspace; "
            f"name others in `files`, and a valid request in `example`. {failures[0]}"
        )

    async def _fitting(self, service: Service, sent: bytes) -> Body:
        request = Body(self._core.home, sent)
        try:
            await require_fitting(service, request)
        except TurnedAwayError as error:
            raise AutomatonError(f"A buyer would be told: {error} Mend the request.") from None
        return request

    def _check_price(self, service: Service) -> None:
        if service.price < LEAST_PAYMENT:
            raise AutomatonError(
                f"Facilitators settle nothing below {LEAST_PAYMENT}. Ask for that or more."
            )
        if service.order_budget >= service.price:
            raise AutomatonError(
                f"An order may spend {service.order_budget}, which {service.price} would not pay "
                "for. Ask for more, or publish it with a smaller order budget."
            )
        if service.instructions:
            assert self._model
            needed = self._model.first_call(service, service.example).likely
            if service.price.scaled(SPENDING_SHARE) < needed:
                raise AutomatonError(
                    f"{service.price} would not pay for the thinking, whose first call may cost "
                    f"{needed}. Ask for several times that."
                )

    def _forget_trouble(self, name: str) -> None:
        Retries(self._core.database, self._core.clock).clear(upkeep_job(name))
        self._core.notices.clear(upkeep_job(name))

    def _record(self, what: str) -> None:
        self._core.audit.record("shop", what)


def as_listed(body: Body) -> str:
    """Give a body as a listing shows it: whole, or else not at all."""
    return _as_text(body.read(4 * MOST_EXAMPLE_CHARACTERS + 1))


def _as_text(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if len(text := content.decode()) <= MOST_EXAMPLE_CHARACTERS and "\0" not in text:
            return text
    return ""


def _with_example(service: Service, trial: Trial) -> tuple[Service, dict[Side, bytes]]:
    """Add what the trial has shown. A side that is no short text is kept as a file."""
    request, result = trial.request, trial.result
    sides: dict[Side, tuple[Body | None, str]] = {
        "input": (request, service.input_type),
        "output": (result, result.media_type if result else TEXT),
    }
    texts = {s: as_listed(b) if b and formats.is_text(t) else "" for s, (b, t) in sides.items()}
    files = {
        side: body.whole()
        for side, (body, _) in sides.items()
        if body and not texts[side] and 0 < body.size <= _MOST_EXAMPLE_FILE_BYTES
    }
    shown = replace(service, example=texts["input"], example_output=texts["output"])
    return replace(
        shown, example_type=result.media_type if result else None, example_cost=trial.cost
    ), files


def _account_of(service: Service, files: list[ServiceFile], trial: Trial) -> str:
    said = [f"Its snapshot has {_listed(files)}."]
    if trial.result:
        given = described(trial.request, service.input_type)
        said.append(f"Given {given} it printed {described(trial.result, trial.result.media_type)}.")
        said.append("Buyers see that example.")
    if trial.cost:
        said.append(f"It spent {trial.cost}, which leaves {service.price - trial.cost} of a sale.")
    if service.price > _USUAL_CLIENT_LIMIT:
        said.append(f"Most clients refuse a price above {_USUAL_CLIENT_LIMIT}.")
    return " ".join(said)


def described(body: Body, media_type: str) -> str:
    if formats.is_text(media_type):
        return repr(excerpt(body.read(2000).decode(errors="replace"), 300))
    return f"{body.size:,} bytes of {media_type}"


def _spending(service: Service) -> str:
    hosts = f" at {', '.join(service.may_buy)} and" if service.may_buy else ""
    spends = f", spending up to {service.order_budget} an order{hosts} on thinking"
    return spends if service.order_budget else ""


def _listed(files: Sequence[ServiceFile]) -> str:
    names = ", ".join(sorted(file.path for file in files)[:8])
    return f"{count(len(files), 'file')} ({names})" if files else "no files"
