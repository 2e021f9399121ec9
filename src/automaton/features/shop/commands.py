"""`services`, `ports` and `orders`."""

from typing import Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    JsonOption,
    TailOption,
    hand_on,
    open_core,
    show,
    show_json,
    show_table,
)
from automaton.core.clock import iso
from automaton.core.text import excerpt
from automaton.features.shop import admin

app = typer.Typer()
services = typer.Typer()
app.add_typer(services, name="services")
Name = Annotated[str, typer.Argument(help="Lower-case letters, digits, - and _.")]


@services.callback(invoke_without_command=True)
def list_services(
    context: typer.Context, home: HomeOption = None, as_json: JsonOption = False
) -> None:
    """What is on sale; also publish and withdraw.

    \b
    Example:
      automaton services
    """
    if context.invoked_subcommand:
        return hand_on(home)
    offers = admin.offers(open_core(home))
    if as_json:
        return show_json(offers)
    rows = [
        (o.name, o.price, o.kind, o.delivered, o.url, excerpt(o.description, 50)) for o in offers
    ]
    show_table(("Name", "Price", "Kind", "Sold", "URL", "What"), rows, empty="Nothing is on sale.")


@services.command()
def publish(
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
    home: HomeOption = None,
) -> None:
    """Snapshot a service's files, try it, and put it on sale.

    \b
    Example:
      automaton services publish echo --description Echo. --price 0.01 --command cat
    """
    told = admin.publish(
        open_core(home),
        name=name,
        description=description,
        price=price,
        command=command,
        instructions=instructions,
        files=file,
        example=example,
        slow=slow,
    )
    show(told)


@services.command()
def withdraw(name: Name, home: HomeOption = None) -> None:
    """Take a service off sale.

    \b
    Example:
      automaton services withdraw echo
    """
    admin.withdraw(open_core(home), name)
    show(f"{name} is off sale.")


@app.command()
def ports(
    close: Annotated[int | None, typer.Option(metavar="PORT", help="End that server.")] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """The agent's own servers behind the shop's door.

    \b
    Example:
      automaton ports --close 8000
    """
    exposed = admin.exposed_ports(open_core(home), close)
    if as_json:
        return show_json(exposed)
    rows = [(each.port, each.command) for each in exposed]
    show_table(("Port", "Command"), rows, empty="No server is exposed.")


@app.command()
def orders(tail: TailOption = 1000, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """What was ordered, and what became of it.

    \b
    Example:
      automaton orders --tail 10
    """
    sales = admin.sales(open_core(home), tail)
    if as_json:
        return show_json(sales)
    rows = [(s.id, iso(s.at), s.service, s.price, s.status, s.payer, s.remark) for s in sales]
    headings = ("Order", "When", "Service", "Price", "Status", "Buyer", "")
    show_table(headings, rows, empty="No orders yet.")
