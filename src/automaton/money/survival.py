"""Charges upkeep, and announces death and revival."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.clock_jumps import notice_jump
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.text import Exposure
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.funds import Funds, Tier

log = logging.getLogger(__name__)

_MIGRATIONS = [
    "CREATE TABLE tiers (id INTEGER PRIMARY KEY, at REAL NOT NULL, tier TEXT NOT NULL);",
    """
    CREATE TABLE upkeep_meter (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        read_at REAL NOT NULL,
        rate INTEGER NOT NULL,
        carried REAL NOT NULL
    );
    INSERT INTO upkeep_meter SELECT
        1, json_extract(value, '$.read_at'), json_extract(value, '$.rate'),
        json_extract(value, '$.carried')
        FROM state WHERE key = 'upkeep';
    DELETE FROM state WHERE key = 'upkeep';
    """,
]
_CENT = Usd.parse("0.01")


@dataclass(frozen=True)
class UpkeepMeter:
    read_at: float
    rate: int = 0
    """Micro-dollars a day, in force since `read_at`."""
    carried: float = 0
    """Micro-dollars that were owed at `read_at`, and too few to book."""


class Survival:
    def __init__(self, core: Core, funds: Funds) -> None:
        core.database.migrate("survival", _MIGRATIONS)
        self._core = core
        self._funds = funds

    def review(self) -> Tier:
        """Book the upkeep that is due and act on a change of tier. Writes only on a change."""
        with self._core.database.transaction():
            self._follow_clock()
            self._charge_upkeep()
            tier = self._funds.tier()
            before = self._core.database.value("SELECT tier FROM tiers ORDER BY id DESC LIMIT 1")
            if tier != before:
                self._core.database.insert("tiers", at=self._core.clock.now(), tier=tier)
                if before:
                    self._announce(Tier(before), tier)
            return tier

    @contextmanager
    def reviewing(self) -> Iterator[None]:
        """Review before and after a change of balance, so that the old one pays for its time."""
        with self._core.database.transaction():
            if self._meter():
                self.review()
            yield
            self.review()

    def tiers_lived(self) -> list[Tier]:
        rows = self._core.database.rows("SELECT tier FROM tiers ORDER BY id")
        return [Tier(row["tier"]) for row in rows]

    def _follow_clock(self) -> None:
        """Give back the upkeep of time that never passed, and set the meter back to before it."""
        books, meter = self._funds.books, self._meter()
        charged = books.net(accounts.UPKEEP)
        bookmark = {"meter": meter and asdict(meter), "charged": charged.micros}
        if gap := notice_jump(self._core, bookmark, last_known=meter.read_at if meter else None):
            books.close_gap(gap.end)
            books.enter(
                max(charged - Usd(gap.bookmark["charged"]), ZERO),
                debit=accounts.UPKEEP_OWED,
                credit=accounts.UPKEEP,
                memo="Upkeep taken back, since the clock was wrong",
            )
            earlier = gap.bookmark["meter"]
            self._set_meter(earlier and UpkeepMeter(**earlier))

    def _charge_upkeep(self) -> None:
        """Book what the meter has run up, in steps of a cent, and set its rate from now on."""
        core, now = self._core, self._core.clock.now()
        stored = self._meter()
        meter = stored or UpkeepMeter(now)
        seconds = max(0, min(now, core.switch.inactive_since or now) - meter.read_at)
        owed = meter.carried + meter.rate * seconds / DAY
        step = min(_CENT.micros, meter.rate)
        steps = int(owed // step) if step else 0
        if steps:
            # However long nobody looked, the dead owe nothing after the step that killed them.
            until_death = max(0, self._funds.balance().micros // step + 1)
            self._funds.books.enter(
                Usd(step * min(steps, until_death)),
                debit=accounts.UPKEEP,
                credit=accounts.UPKEEP_OWED,
                memo="Upkeep",
            )
            owed = owed - steps * step if steps < until_death else 0
        accruing = core.switch.position is Control.ACTIVE and self._funds.balance() >= ZERO
        rate = core.settings.upkeep_per_day.micros if accruing else 0
        if steps or rate != meter.rate or not stored:
            # Never backwards, or a clock that was set back would have those days charged twice.
            self._set_meter(UpkeepMeter(max(now, meter.read_at), rate, owed))

    def _meter(self) -> UpkeepMeter | None:
        sql = "SELECT read_at, rate, carried FROM upkeep_meter"
        return next(iter(self._core.database.records(UpkeepMeter, sql)), None)

    def _set_meter(self, meter: UpkeepMeter | None) -> None:
        self._core.database.run("DELETE FROM upkeep_meter")
        if meter:
            self._core.database.insert("upkeep_meter", id=1, **asdict(meter))

    def _announce(self, before: Tier, tier: Tier) -> None:
        core, balance = self._core, self._funds.balance()
        facts = {"event": "tier", "tier": tier, "before": before, "balance": balance.decimal}
        told = f"tier: {tier}, was {before}; the balance is {balance}"
        log.info("%s", told, extra={"facts": facts})
        if not tier.in_distress:
            core.notices.clear("distress")
        if tier is Tier.DEAD:
            core.notices.tell(
                NoticeKind.DEATH,
                f"{core.settings.name} died with a balance of {balance}. "
                f"It revives when funded: {self._funds.how_to_fund}.",
                dedupe_key="death",
            )
        elif before is Tier.DEAD:
            core.notices.clear("death")
            core.notices.tell(NoticeKind.REVIVAL, f"{core.settings.name} revived with {balance}.")
            core.inbox.post(
                Reason.NEWS,
                "You died in debt. New money revived you.",
                slot="revival",
                exposure=Exposure.NONE,
            )
