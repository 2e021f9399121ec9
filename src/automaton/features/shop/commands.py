"""Declares `services`, `ports` and `orders`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import (
    TailOption,
    table,
)
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.database import NEWEST
from automaton.core.text import excerpt, storable
from automaton.core.usd import Usd
from automaton.features.shop.listing import Location, service_url
from automaton.features.shop.orders import Orders
from automaton.features.shop.services import Services
from automaton.money.payments import Payments

if TYPE_CHECKING:
    from automaton.features.shop.publishing import Publisher


Name = Annotated[str, typer.Argument(help="Lower-case letters, digits, - and _.")]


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


def services_on_sale(core: Core) -> list[ServiceView]:
    base_url = Location(core).url
    return [
        ServiceView(
            name=service.name,
            price=service.price,
            url=service_url(base_url, service.name),
            kind="command" if service.command else "instructions",
            description=service.description,
            delivered=service.delivered,
            refunded=service.refunded,
            slow=service.slow,
        )
        for service in Services(core.database).on_sale()
    ]


def sales(core: Core, most: int, *, before: int = NEWEST) -> list[Sale]:
    payments, found = Payments(core.database, core.clock), []
    for order in Orders(core.database, core.clock).latest(most, before=before):
        payment = payments.get(order.payment)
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
            )
        )
    return found


@command("services")
def list_services(core: Core) -> Shown[list[ServiceView]]:
    """What is on sale; also publish and withdraw.

    \b
    Example:
      automaton services
    """
    offers = services_on_sale(core)
    rows = [
        (o.name, o.price, o.kind, o.delivered, o.url, excerpt(o.description, 50)) for o in offers
    ]
    headings = ("Name", "Price", "Kind", "Sold", "URL", "What")
    return Shown(offers, table(headings, rows, empty="Nothing is on sale."))


@command("services publish")
def publish(
    core: Core,
    name: Name,
    description: Annotated[str, typer.Option(metavar="TEXT", help="For buyers.")],
    price: Annotated[str, typer.Option(metavar="USD", help="For each order.")],
    command: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Request on stdin, reply on stdout.")
    ] = None,
    instructions: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For the model, instead of a command.")
    ] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="In the workspace; else those that the command names."),
    ] = None,
    example: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A valid request, tried first.")
    ] = None,
    slow: Annotated[
        bool, typer.Option("--slow", help="For instructions that need over 90 s; buyers must poll.")
    ] = False,
) -> str:
    """Snapshot a service's files, try it, and put it on sale.

    \b
    Example:
      automaton services publish echo --description Echo. --price 0.01 --command cat
    """
    import asyncio

    from automaton.features.shop.publishing import draft_of

    draft = draft_of(
        name=name,
        description=description,
        price=price,
        command=command,
        instructions=instructions,
        files=file,
        example=example,
        slow=slow,
    )
    trial = asyncio.run(_publisher(core).publish(draft, approved=None))
    return f"On sale at {service_url(Location(core).url, draft.name)} while the agent runs. {trial}"


@command("services withdraw", changes=True)
def withdraw(core: Core, name: Name) -> str:
    """Take a service off sale.

    \b
    Example:
      automaton services withdraw echo
    """
    _publisher(core).withdraw(storable(name).strip().lower())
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


def _publisher(core: Core) -> "Publisher":
    from automaton.features.shop.publishing import Publisher
    from automaton.sandbox.shell import Shell

    return Publisher(core, Shell(core))
