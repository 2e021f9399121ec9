"""Keeps what is on sale with the snapshot of its files, and says what each service has earned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.limits import Cause
from automaton.money.report import Margin
from automaton.runtime.hooks import MARGINS

_MIGRATIONS = [
    """
    CREATE TABLE services (
        name TEXT PRIMARY KEY,
        description TEXT NOT NULL,
        price_micros INTEGER NOT NULL,
        command TEXT,
        instructions TEXT,
        example TEXT NOT NULL,
        on_sale INTEGER NOT NULL,
        delivered INTEGER NOT NULL DEFAULT 0,
        refunded INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE service_files (
        service TEXT NOT NULL,
        path TEXT NOT NULL,
        executable INTEGER NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (service, path)
    );
    """,
    "ALTER TABLE services ADD COLUMN slow INTEGER NOT NULL DEFAULT 0;",
]
_MOST_ON_SALE = 20


@dataclass(frozen=True)
class Service:
    name: str
    description: str
    price: Usd
    command: str | None
    instructions: str | None
    example: str
    """A request that works."""
    on_sale: bool = True
    delivered: int = 0
    refunded: int = 0
    slow: bool = False
    """Whether its buyers get a URL to poll, and not the result on the same connection."""


@dataclass(frozen=True)
class ServiceFile:
    path: str
    executable: bool
    content: bytes


class Services:
    def __init__(self, database: Database) -> None:
        database.migrate("services", _MIGRATIONS)
        self._database = database

    def put(self, service: Service, files: Sequence[ServiceFile]) -> None:
        with self._database.transaction():
            if sum(other.name != service.name for other in self.on_sale()) >= _MOST_ON_SALE:
                raise AutomatonError(f"{_MOST_ON_SALE} services are on sale. Withdraw one first.")
            before = self.get(service.name)
            self._database.run("DELETE FROM services WHERE name = ?", service.name)
            self._database.insert(
                "services",
                name=service.name,
                description=service.description,
                price_micros=service.price.micros,
                command=service.command,
                instructions=service.instructions,
                example=service.example,
                on_sale=True,
                slow=service.slow,
                delivered=before.delivered if before else 0,
                refunded=before.refunded if before else 0,
            )
            self._drop_files(service.name)
            for file in files:
                self._database.insert("service_files", service=service.name, **vars(file))

    def get(self, name: str) -> Service | None:
        return next(iter(self._select("name = ?", name)), None)

    def require(self, name: str) -> Service:
        service = self.get(name)
        if service is None or not service.on_sale:
            names = ", ".join(each.name for each in self.on_sale()) or "none"
            raise AutomatonError(f"No service {name!r} is on sale. On sale: {names}.")
        return service

    def on_sale(self) -> list[Service]:
        return self._select("on_sale ORDER BY name")

    def ever_sold(self) -> list[Service]:
        return self._select("true ORDER BY name")

    def files(self, name: str) -> list[ServiceFile]:
        sql = "SELECT path, executable, content FROM service_files WHERE service = ?"
        return [ServiceFile(*row) for row in self._database.rows(sql, name)]

    def reprice(self, name: str, price: Usd) -> None:
        self._database.run(
            "UPDATE services SET price_micros = ? WHERE name = ?", price.micros, name
        )

    def withdraw(self, name: str) -> None:
        with self._database.transaction():
            self._database.run("UPDATE services SET on_sale = 0 WHERE name = ?", name)
            self._drop_files(name)

    def count(self, name: str, *, delivered: int = 0, refunded: int = 0) -> None:
        sql = (
            "UPDATE services SET delivered = delivered + ?, refunded = refunded + ? WHERE name = ?"
        )
        self._database.run(sql, delivered, refunded, name)

    def _drop_files(self, name: str) -> None:
        self._database.run("DELETE FROM service_files WHERE service = ?", name)

    def _select(self, condition: str, *values: object) -> list[Service]:
        columns = "name, description, command, instructions, example, on_sale, delivered, refunded"
        sql = f"SELECT {columns}, slow, price_micros AS price FROM services WHERE {condition}"
        return self._database.records(Service, sql, *values)


def sales_account(network: str, service: str) -> str:
    return f"{accounts.on(network, accounts.INCOME)}:{service}"


def thinking_account(service: str) -> str:
    return f"{Cause.ORDERS.account}:{service}"


def margin_of(funds: Funds, service: Service, since: float = -math.inf) -> Margin:
    revenue = -funds.books.net(sales_account(funds.network, service.name), since=since)
    cost = funds.books.net(thinking_account(service.name), since=since)
    return Margin(revenue, cost, revenue - cost if funds.wallet_counts else -cost)


def in_brief(funds: Funds, services: Services) -> list[str]:
    """Describe each service on sale in a line."""
    margins = ((service, margin_of(funds, service)) for service in services.on_sale())
    play = "" if funds.wallet_counts else " in play money"
    return [
        f"{service.name} at {service.price}: {service.delivered} sold, "
        f"{service.refunded} refunded, revenue {margin.revenue}{play}, margin {margin.margin}"
        for service, margin in margins
    ]


@MARGINS
def margins(core: Core, funds: Funds, since: float) -> dict[str, Margin]:
    return {
        each.name: margin_of(funds, each, since) for each in Services(core.database).ever_sold()
    }
