"""The owner's side of the shop."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import ValidationError

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.database import NEWEST
from automaton.core.errors import InputError
from automaton.core.fields import first_problem
from automaton.core.text import storable
from automaton.core.usd import Usd
from automaton.features.shop.location import Location, service_url
from automaton.features.shop.orders import Orders
from automaton.features.shop.services import Services
from automaton.money.payments import Payments

if TYPE_CHECKING:
    from automaton.features.shop.ports import ExposedPort
    from automaton.features.shop.publishing import Publisher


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


def offers(core: Core) -> list[ServiceView]:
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


def publish(core: Core, **fields: object) -> str:
    """`fields` are those of a `Draft`."""
    import asyncio

    from automaton.features.shop.publishing import Draft

    try:
        draft = Draft.model_validate(fields)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
    trial = asyncio.run(_publisher(core).publish(draft, approved=None))
    return f"On sale at {service_url(Location(core).url, draft.name)} while the agent runs. {trial}"


def withdraw(core: Core, name: str) -> None:
    _publisher(core).withdraw(storable(name).strip().lower())


def exposed_ports(core: Core, close: int | None) -> "list[ExposedPort]":
    from automaton.features.shop.ports import ExposedPorts

    if close is not None:
        ExposedPorts(core).remove(close)
    return ExposedPorts(core).all()


def _publisher(core: Core) -> "Publisher":
    from automaton.features.shop.publishing import Publisher
    from automaton.sandbox.shell import Shell

    return Publisher(core, Shell(core))
