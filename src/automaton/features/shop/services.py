"""Keeps what is on sale with the snapshot of its files, and says what each service has earned."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from secrets import token_hex
from typing import Any, Literal

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.usd import ZERO, Usd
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
    """
    ALTER TABLE services ADD COLUMN order_budget_micros INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE services ADD COLUMN example_cost_micros INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE services ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
    CREATE TABLE service_examples (
        service TEXT NOT NULL,
        side TEXT NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (service, side)
    );
    """,
    "CREATE INDEX services_on_sale ON services (name) WHERE on_sale;",
]
_MOST_ON_SALE = 20
TEXT, JSON, BINARY = "text/plain", "application/json", "application/octet-stream"
Schema = dict[str, Any]
Side = Literal["input", "output"]


@dataclass(frozen=True)
class Service:
    name: str
    description: str
    price: Usd
    command: str | None
    instructions: str | None
    example: str
    """A request that works. Empty if that is a file, or too long for a listing."""
    on_sale: bool = True
    delivered: int = 0
    refunded: int = 0
    slow: bool = False
    """Whether its buyers get a URL to poll, and not the result on the same connection."""
    order_budget: Usd = ZERO
    """What the command may spend on one order's purchases and thinking."""
    example_cost: Usd = ZERO
    """What it spent on the example."""
    input_type: str = TEXT
    """A media type, or a family of them such as `image/*`."""
    output_type: str | None = None
    """None if each result's bytes tell its type."""
    example_type: str | None = None
    """That of the example's result."""
    input_schema: Schema | None = None
    """Like `output_schema`, it holds no `$ref`, so it can stand inside another schema."""
    output_schema: Schema | None = None
    example_output: str = ""
    """What the example really gave. Empty if that is a file, too long for a listing, or untried."""
    example_files: Sequence[Side] = ()
    """The sides of the example that `Services.example` holds whole."""
    tags: Sequence[str] = ()
    requirements: Sequence[str] = ()
    environment: str = ""
    """Names the one that was built for them at publishing."""
    may_buy: Sequence[str] = ()
    approved_hosts: Sequence[str] = ()
    """Those of `may_buy` that the owner approved, and so need not list."""
    refresh: str | None = None
    """The command that renews its data, on the cron schedule `every`."""
    every: str | None = None
    edition: str = ""
    """Names the folder of its latest data."""
    refreshed_at: float = 0
    publication: str = ""
    """Differs each time that it is published, even if only a file has changed."""

    @property
    def type_to_send(self) -> str:
        """Give a request's type. For a family such as image/*, the shop goes by the bytes."""
        return BINARY if self.input_type.endswith("*") else self.input_type

    @property
    def spends(self) -> bool:
        return bool(self.instructions or self.order_budget)

    @property
    def works_on_credit(self) -> bool:
        """Say whether its work is so cheap and quick that it may come before the settlement."""
        return not (self.spends or self.slow)


_COLUMNS = ("name", "description", "command", "instructions", "example", "slow")
_COUNTS = ("on_sale", "delivered", "refunded")
_MONEY = ("price", "order_budget", "example_cost")


@dataclass(frozen=True)
class ServiceFile:
    path: str
    executable: bool
    content: bytes


class Services:
    def __init__(self, database: Database) -> None:
        database.migrate("services", _MIGRATIONS)
        self._database = database

    def put(
        self, service: Service, files: Sequence[ServiceFile], examples: Mapping[Side, bytes]
    ) -> None:
        with self._database.transaction():
            if sum(other.name != service.name for other in self.on_sale()) >= _MOST_ON_SALE:
                raise AutomatonError(f"{_MOST_ON_SALE} services are on sale. Withdraw one first.")
            before = self.get(service.name)
            fields = vars(replace(service, example_files=list(examples), publication=token_hex(8)))
            details = {k: v for k, v in fields.items() if k not in (*_COLUMNS, *_COUNTS, *_MONEY)}
            self._database.run("DELETE FROM services WHERE name = ?", service.name)
            self._database.insert(
                "services",
                **{column: fields[column] for column in _COLUMNS},
                **{f"{amount}_micros": fields[amount].micros for amount in _MONEY},
                details=json.dumps(details),
                on_sale=True,
                delivered=before.delivered if before else 0,
                refunded=before.refunded if before else 0,
            )
            self._drop_files(service.name)
            for file in files:
                self._database.insert("service_files", service=service.name, **vars(file))
            for side, content in examples.items():
                self._database.insert(
                    "service_examples", service=service.name, side=side, content=content
                )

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

    def has_any(self) -> bool:
        """Say whether one was ever published."""
        return bool(self._database.row("SELECT 1 FROM services LIMIT 1"))

    def withdrawn_names(self) -> list[str]:
        rows = self._database.rows("SELECT name FROM services WHERE NOT on_sale ORDER BY name")
        return [row["name"] for row in rows]

    def files(self, name: str) -> list[ServiceFile]:
        sql = "SELECT path, executable, content FROM service_files WHERE service = ?"
        return [ServiceFile(*row) for row in self._database.rows(sql, name)]

    def example(self, name: str, side: Side) -> bytes | None:
        sql = "SELECT content FROM service_examples WHERE service = ? AND side = ?"
        content: bytes | None = self._database.value(sql, name, side)
        return content

    def note_example_output(self, name: str, output: str) -> None:
        sql = (
            "UPDATE services SET details = json_set(details, '$.example_output', ?) WHERE name = ?"
        )
        self._database.run(sql, output, name)

    def renew_data(self, service: Service, renewed: Service) -> None:
        """Switch to the new data, unless the service has been published again meanwhile."""
        self._database.run(
            "UPDATE services SET details = json_set(details, '$.edition', ?, '$.refreshed_at', ?) "
            "WHERE name = ? AND json_extract(details, '$.edition') = ?",
            *(renewed.edition, renewed.refreshed_at, service.name, service.edition),
        )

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
        for table in ("service_files", "service_examples"):
            self._database.run(f"DELETE FROM {table} WHERE service = ?", name)

    def _select(self, condition: str, *values: object) -> list[Service]:
        rows = self._database.rows(f"SELECT * FROM services WHERE {condition}", *values)
        return [_service_in(dict(row)) for row in rows]


def _service_in(row: dict[str, Any]) -> Service:
    row |= json.loads(row.pop("details"))
    row |= {amount: Usd(row.pop(f"{amount}_micros")) for amount in _MONEY}
    row |= {flag: bool(row[flag]) for flag in ("on_sale", "slow")}
    return Service(**row)


def sales_account(network: str, service: str) -> str:
    return f"{accounts.on(network, accounts.INCOME)}:{service}"


def thinking_account(service: str) -> str:
    return f"{Cause.ORDERS.account}:{service}"


def purchases_account(network: str, service: str | None = None) -> str:
    """Name the account of what one service has bought for its orders, or all have."""
    of_all = f"{accounts.on(network, accounts.PURCHASES)}:orders"
    return f"{of_all}:{service}" if service else of_all


def margin_of(
    funds: Funds, service: Service, since: float = -math.inf, until: float = math.inf
) -> Margin:
    net = partial(funds.books.net, since=since, until=until)
    revenue = -net(sales_account(funds.network, service.name))
    thinking = net(thinking_account(service.name))
    bought = net(purchases_account(funds.network, service.name))
    if funds.wallet_counts:
        return Margin(revenue, thinking + bought, revenue - thinking - bought)
    return Margin(revenue, thinking, -thinking, play_margin=revenue - bought)


@MARGINS
def margins(core: Core, funds: Funds, since: float) -> dict[str, Margin]:
    return {
        each.name: margin_of(funds, each, since) for each in Services(core.database).ever_sold()
    }
