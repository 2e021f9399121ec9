"""`python -m benchmarks.year [DAYS]`: a long life on a simulated clock, with default retention.

Each day has six scheduled wakes, a job from the owner, ten orders and a purchase, all through the
real runtime, shop and practice chain. The agent and its scripted peers share this process.
"""

import gc
import sqlite3
import sys
from contextlib import closing
from itertools import count
from unittest import mock

from automaton.core.clock import HOUR
from benchmarks.cost import JOB
from benchmarks.setting import funded_owner, heading, row
from tests.support.market import Buyer, Seller
from tests.support.owner import SharedClock
from tests.support.provider import Answer, call

TEXTS = list(JOB["fixtures"].values())
TABLES = ("turns", "notices", "memories", "orders", "payments", "audit", "entries")
BOOKS = "name LIKE '%entries%'"


def prepare(owner):
    owner.chain.faucet(owner.address, "1000")
    owner.use("modify_heartbeat", action="add", name="log", schedule="0 */4 * * *", task="Log it.")
    owner.use("publish_service", name="echo", description="E.", price_usd="0.01", command="cat")
    numbers = count()

    def scheduled(_):
        number = next(numbers)
        note = {"path": f"log{number % 10}", "content": f"{number}\n{TEXTS[number % 10][:1500]}"}
        return Answer(calls=[("write_file", note), ("sleep", {})])

    owner.provider.otherwise = scheduled
    return f"{owner.open_shop()}/services/echo", Buyer(owner.chain, SharedClock(owner), "1000")


def live_a_day(owner, day, shop, buyer, goods):
    owner.live(24 * HOUR, step=4 * HOUR)
    for _ in range(10):
        assert owner.during(buyer.buy, shop, TEXTS[day % 10][:500]).status_code == 200
    owner.have_it(
        call("x402_fetch", url=f"{goods.url}?day={day}"),
        call("read_file", path=f"log{day % 10}"),
        call("remember_fact", category="prices", key=str(day % 50), value=f"Seen on day {day}."),
    )
    for record in (owner.provider.requests, owner.provider.headers, goods.payments):
        record.clear()


def report(owner, day):
    with closing(sqlite3.connect(owner.home / "private/state.db")) as database:

        def value(sql):
            return database.execute(sql).fetchone()[0]

        rows = [f"{value(f'SELECT count(*) FROM {table}'):,}" for table in TABLES]
        books = value(f"SELECT sum(pgsize) FROM dbstat WHERE {BOOKS}")
        rest = value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    files = (path for path in owner.home.rglob("*") if not path.name.startswith("state.db"))
    sizes = (books, rest - books, sum(path.lstat().st_size for path in files if path.is_file()))
    row(day, *rows, *(f"{size / 10**6:.1f} MB" for size in sizes), f"{_objects_held(owner):,}")


def _objects_held(owner):
    """Those that can be reached from the agent, short of modules and of the event loop."""
    seen, waiting = set(), [owner._agent]
    outside = (type(sys), type, type(owner._loop))
    while waiting:
        each = waiting.pop()
        is_module = isinstance(each, dict) and "__builtins__" in each
        if id(each) not in seen and not isinstance(each, outside) and not is_module:
            seen.add(id(each))
            waiting += gc.get_referents(each)
    return len(seen)


def main(days):
    sizes = ("The books", "The rest of the database", "Other files", "Objects in memory")
    heading("Day", *(f"`{table}`" for table in TABLES), *sizes)
    with (
        mock.patch("automaton.core.database._SYNCHRONOUS", "OFF"),  # Nothing here is timed.
        funded_owner() as owner,
        closing(Seller(owner.chain, "0.01")) as goods,
    ):
        shop, buyer = prepare(owner)
        for day in range(1, days + 1):
            live_a_day(owner, day, shop, buyer, goods)
            if day % 91 == 0 or day == days:
                report(owner, day)
        owner.do("audit", "--verify")
        assert owner.wallet == owner.chain.balance(owner.address)
        assert owner.json("report")["revenue"] == f"{days / 10:.6f}"
        assert owner.status["turns"] == len(owner.provider.arrivals)
    print("The audit log verifies, the books equal the chain, and `status` counts every turn.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 455)
