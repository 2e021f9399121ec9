"""Declares `services`, `ports` and `orders`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import TailOption, table
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.core.home import expanded, read_owners_file
from automaton.core.text import excerpt, paragraphs, storable
from automaton.core.usd import Usd
from automaton.features.shop import funnel_text
from automaton.features.shop.bodies import MOST_BODY_BYTES
from automaton.features.shop.funnel_report import (
    STEPS,
    FunnelFigures,
    FunnelReport,
    FunnelReports,
    ServiceVersion,
)
from automaton.features.shop.funnel_store import FailedRequest
from automaton.features.shop.location import Location, service_url
from automaton.features.shop.orders import Orders
from automaton.money.gate import Gate
from automaton.money.payments import Payments

if TYPE_CHECKING:
    from automaton.features.shop.publishing import Publisher

_MOST_SCHEMA_FILE_BYTES = 100_000
Name = Annotated[str, typer.Argument(help="Lower-case letters, digits, - and _.")]
_Text = str | None
_Texts = list[str] | None


@dataclass(frozen=True)
class ServiceView:
    name: str
    price: Usd
    url: str
    kind: str
    description: str
    delivered: int
    refunded: int
    slow: bool
    on_sale: bool
    funnel: FunnelFigures
    """Since it was first published."""
    recent: FunnelFigures
    versions: list[ServiceVersion]


@dataclass(frozen=True)
class ServiceDetail(ServiceView):
    failed_requests: list[FailedRequest]


@dataclass(frozen=True)
class Sale:
    id: int
    at: datetime
    service: str
    price: Usd
    status: str
    payer: str
    nonce: str
    transaction: str | None
    remark: str
    thinking: Usd
    """Up to its price. The ledger has any excess."""
    purchases: Usd


def view_of(core: Core, report: FunnelReport) -> ServiceView:
    service = report.service
    return ServiceView(
        name=service.name,
        price=service.price,
        url=service_url(Location(core).url, service.name),
        kind="command" if service.command else "instructions",
        description=service.description,
        delivered=service.delivered,
        refunded=service.refunded,
        slow=service.slow,
        on_sale=service.on_sale,
        funnel=report.in_all,
        recent=report.recent,
        versions=report.versions,
    )


def sales(core: Core, most: int, *, before: int = NEWEST) -> list[Sale]:
    payments, found = Payments(core.database, core.clock), []
    for order in (book := Orders(core.database, core.clock)).latest(most, before=before):
        payment, (thinking, purchases) = payments.get(order.payment), book.spending_of(order)
        found.append(
            Sale(
                id=order.id,
                at=utc(order.at),
                service=order.service,
                price=payment.amount,
                status=order.stage,
                payer=order.payer,
                nonce=payment.authorization.nonce,
                transaction=payment.transaction_hash,
                remark=order.remark,
                thinking=thinking,
                purchases=purchases,
            )
        )
    return found


@command("services")
def list_services(
    core: Core,
    withdrawn: Annotated[bool, typer.Option("--all", help="Also the withdrawn ones.")] = False,
) -> Shown[list[ServiceView]]:
    """What is on sale, and how it sells; also publish.

    \b
    Example:
      automaton services
    """
    reports = FunnelReports(core, Gate(core).funds)
    views = [view_of(core, each) for each in reports.all(withdrawn=withdrawn, versions=True)]
    gone = "" if withdrawn else funnel_text.withdrawn(reports.sold_by_withdrawn())
    rows = [
        (
            *(view.name, view.price, view.kind),
            *(f"{number:,}" for number in view.funnel.steps.values()),
            *(view.url if view.on_sale else "withdrawn", excerpt(view.description, 50)),
        )
        for view in views
    ]
    headings = ("Name", "Price", "Kind", *map(str.capitalize, STEPS), "URL", "What")
    text = paragraphs(
        table(headings, rows, empty="Nothing is on sale."),
        gone,
        "`automaton services show NAME` says why buyers were lost." if views or gone else "",
    )
    return Shown(views, text)


@command("services show")
def show_service(core: Core, name: Name) -> Shown[ServiceDetail]:
    """One service's funnel, and its recent failed requests.

    \b
    Example:
      automaton services show echo
    """
    reports = FunnelReports(core, Gate(core).funds)
    report = reports.named(storable(name).strip().lower())
    failures = reports.failed_requests(report.service.name)
    text = paragraphs(
        funnel_text.in_full(report, core.zone), funnel_text.failed_requests(failures, core.zone)
    )
    return Shown(ServiceDetail(**vars(view_of(core, report)), failed_requests=failures), text)


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


@command("services publish")
def publish(
    core: Core,
    name: Name,
    description: Annotated[str, _option("TEXT", "For buyers.")],
    price: Annotated[str, _option("USD", "For each order.")],
    command: Annotated[
        _Text, _option("TEXT", "Request on stdin, result on stdout; exit 2 refuses.")
    ] = None,
    instructions: Annotated[_Text, _option("TEXT", "For the model, instead of a command.")] = None,
    file: Annotated[
        _Texts, _option("PATH", "In the workspace; else those that the command names.")
    ] = None,
    example: Annotated[_Text, _option("TEXT", "A valid request: tried, and shown.")] = None,
    example_file: Annotated[_Text, _option("FILE", "The same, from a file.")] = None,
    input_type: Annotated[_Text, _option("MIME", "Of requests, such as image/*.")] = None,
    output_type: Annotated[_Text, _option("MIME", "Of results, such as image/png.")] = None,
    input_schema: Annotated[_Text, _option("FILE", "A JSON Schema for requests.")] = None,
    output_schema: Annotated[_Text, _option("FILE", "A JSON Schema for results.")] = None,
    tag: Annotated[_Texts, _option("T", "For indexes; up to five.")] = None,
    requirement: Annotated[_Texts, _option("SPEC", "A Python package that it needs.")] = None,
    may_buy: Annotated[_Texts, _option("HOST", "A host that its orders may buy from.")] = None,
    order_budget: Annotated[_Text, _option("USD", "What one order may spend.")] = None,
    refresh: Annotated[_Text, _option("COMMAND", "Fills ./data, which orders read.")] = None,
    every: Annotated[_Text, _option("CRON", "When to refresh.")] = None,
    slow: Annotated[
        bool, typer.Option("--slow", help="For work of up to 30 minutes; buyers must poll.")
    ] = False,
) -> str:
    """Snapshot a service's files, try it, and put it on sale.

    \b
    Example:
      automaton services publish echo --description Echo. --price 0.01 --command cat
    """
    import asyncio

    from automaton.features.shop.draft import draft_of

    draft = draft_of(
        name=name,
        description=description,
        price=price,
        command=command,
        instructions=instructions,
        files=file,
        example=example,
        example_file=example_file,
        input_type=input_type,
        output_type=output_type,
        input_schema=_schema_in(core, input_schema),
        output_schema=_schema_in(core, output_schema),
        tags=tag,
        requirements=requirement,
        may_buy=may_buy,
        order_budget=order_budget,
        refresh=refresh,
        every=every,
        slow=slow,
    )
    request = None if example is None else storable(example).encode()
    if example_file:
        with _found(core, example_file).open("rb") as opened:
            request = opened.read(MOST_BODY_BYTES + 1)
    publisher = _publisher(core, thinks=draft.service.spends)
    trial = asyncio.run(publisher.publish(draft, request, approved=None))
    return f"On sale at {service_url(Location(core).url, draft.name)} while the agent runs. {trial}"


@command("services withdraw", changes=True)
def withdraw(core: Core, name: Name) -> str:
    """Take a service off sale.

    \b
    Example:
      automaton services withdraw echo
    """
    _publisher(core, thinks=False).withdraw(storable(name).strip().lower())
    return f"{name} is off sale."


@command("ports", changes=True)
def ports(
    core: Core,
    close: Annotated[int | None, typer.Option(metavar="PORT", help="End that server.")] = None,
) -> Shown[Sequence[object]]:
    """The agent's own servers behind the shop's door.

    \b
    Example:
      automaton ports --close 8000
    """
    from automaton.features.shop.ports import ExposedPorts

    stored = ExposedPorts(core)
    if close is not None:
        stored.remove(close)
    exposed = stored.all()
    rows = [(each.port, each.command) for each in exposed]
    return Shown(exposed, table(("Port", "Command"), rows, empty="No server is exposed."))


@command("orders")
def orders(core: Core, tail: TailOption = 1000) -> Shown[list[Sale]]:
    """What was ordered, and what became of it.

    \b
    Example:
      automaton orders --tail 10
    """
    sold = sales(core, tail)
    rows = [
        (s.id, core.zone.second(s.at), s.service, s.price, s.status, s.payer, s.remark)
        for s in sold
    ]
    headings = ("Order", "When", "Service", "Price", "Status", "Buyer", "")
    return Shown(sold, table(headings, rows, empty="No orders yet."))


def _schema_in(core: Core, name: str | None) -> str | None:
    return read_owners_file(_found(core, name), _MOST_SCHEMA_FILE_BYTES) if name else None


def _found(core: Core, name: str) -> Path:
    """Find a file from the current folder, or else in the workspace."""
    if (path := expanded(name)).is_file():
        return path
    workspace = core.home.workspace.resolve()
    # The agent could have left a link there, to have a file of the owner's published.
    if (path := workspace / name).is_file() and path.resolve() == path:
        return path
    raise AutomatonError(f"There is no file {name} here or in the workspace.")


def _publisher(core: Core, *, thinks: bool) -> "Publisher":
    from automaton.features.shop.publishing import Publisher
    from automaton.money.bank import open_bank
    from automaton.sandbox.shell import Shell

    bank, model = open_bank(core), None
    if thinks:
        from automaton.agent.catalogue import Catalogue
        from automaton.features.shop.order_agent import OrderModel
        from automaton.models.metered import Inference
        from automaton.runtime.app import built_in_tools

        tools = Catalogue(core)
        tools.add(*built_in_tools())
        model = OrderModel(core, bank.gate.funds, Inference(core, bank), tools)
    return Publisher(core, bank, Shell(core), model)
