"""Keeps what is on sale, the snapshot of each service's files, and how long each takes."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from automaton.core.clock import MINUTE, Clock
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd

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

_TIMES_KEPT = 5
_LEAST_EXPECTED_SECONDS, _MOST_EXPECTED_SECONDS = 10, 65
_SECONDS_BEFORE_ANOTHER_TRY = 15 * MINUTE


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
        services = []
        for row in self._database.rows(f"SELECT * FROM services WHERE {condition}", *values):
            columns = dict(row)
            columns.update(
                price=Usd(columns.pop("price_micros")),
                on_sale=bool(row["on_sale"]),
                slow=bool(row["slow"]),
            )
            services.append(Service(**columns))
        return services


class Durations:
    """Goes by a service's instructions, so that publishing better ones starts afresh."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._times: dict[str | None, deque[float]] = defaultdict(lambda: deque(maxlen=_TIMES_KEPT))
        self._overruns: dict[str | None, dict[str, float]] = defaultdict(dict)

    def seconds_after_payment(self, service: Service) -> float:
        """Estimate how long the buyer's connection must still be held once they have paid."""
        if service.command or service.slow:
            return 0
        longest = max(self._times[service.instructions], default=_MOST_EXPECTED_SECONDS)
        return min(max(longest, _LEAST_EXPECTED_SECONDS), _MOST_EXPECTED_SECONDS)

    def is_too_slow(self, service: Service, payer: str | None) -> bool:
        """One payer's overrun may be their request's fault, so it takes two to stop the others."""
        overruns = self._overruns[service.instructions]
        if service.slow or not (len(overruns) > 1 or payer in overruns):
            return False
        return self._clock.now() < max(overruns.values()) + _SECONDS_BEFORE_ANOTHER_TRY

    def note(self, service: Service, seconds: float) -> None:
        self._times[service.instructions].append(seconds)

    def note_overrun(self, service: Service, payer: str) -> None:
        self._overruns[service.instructions][payer] = self._clock.now()

    def note_success(self, service: Service) -> None:
        self._overruns.pop(service.instructions, None)
