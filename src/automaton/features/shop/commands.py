"""`services`, `ports` and `orders`."""

from typing import Annotated, Any

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import (
    TailOption,
    table,
)
from automaton.core.base import Core
from automaton.core.clock import iso
from automaton.core.text import excerpt
from automaton.features.shop import admin

Name = Annotated[str, typer.Argument(help="Lower-case letters, digits, - and _.")]


@command("services")
def list_services(core: Core) -> Shown[list[admin.ServiceView]]:
    """What is on sale; also publish and withdraw.

    \b
    Example:
      automaton services
    """
    offers = admin.offers(core)
    rows = [
        (o.name, o.price, o.kind, o.delivered, o.url, excerpt(o.description, 50)) for o in offers
    ]
    headings = ("Name", "Price", "Kind", "Sold", "URL", "What")
    return Shown(offers, table(headings, rows, empty="Nothing is on sale."))


@command("services publish", changes=True)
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
    return admin.publish(
        core,
        name=name,
        description=description,
        price=price,
        command=command,
        instructions=instructions,
        files=file,
        example=example,
        slow=slow,
    )


@command("services withdraw", changes=True)
def withdraw(core: Core, name: Name) -> str:
    """Take a service off sale.

    \b
    Example:
      automaton services withdraw echo
    """
    admin.withdraw(core, name)
    return f"{name} is off sale."


@command("ports")
def ports(
    core: Core,
    close: Annotated[int | None, typer.Option(metavar="PORT", help="End that server.")] = None,
) -> Shown[Any]:
    """The agent's own servers behind the shop's door.

    \b
    Example:
      automaton ports --close 8000
    """
    exposed = admin.exposed_ports(core, close)
    rows = [(each.port, each.command) for each in exposed]
    return Shown(exposed, table(("Port", "Command"), rows, empty="No server is exposed."))


@command("orders")
def orders(core: Core, tail: TailOption = 1000) -> Shown[list[admin.Sale]]:
    """What was ordered, and what became of it.

    \b
    Example:
      automaton orders --tail 10
    """
    sales = admin.sales(core, tail)
    rows = [(s.id, iso(s.at), s.service, s.price, s.status, s.payer, s.remark) for s in sales]
    headings = ("Order", "When", "Service", "Price", "Status", "Buyer", "")
    return Shown(sales, table(headings, rows, empty="No orders yet."))
