"""Runs a trial's lives one after another, and shows what came of them."""

import asyncio
import logging
import shlex
import signal
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from automaton.commands.live_view import logging_to
from automaton.commands.output import fields, show, show_error, show_json, table
from automaton.core.errors import AutomatonError
from automaton.core.home import Home, scratch_folder, write_atomically
from automaton.plugins.practice.market.simulation import DEMAND_IN_WORDS
from automaton.plugins.practice.trial.life import TrialLife
from automaton.plugins.practice.trial.outcome import (
    LifeFigures,
    LifeRecord,
    real_cost,
    spreads,
    trial_data,
)
from automaton.plugins.practice.trial.page import page_of
from automaton.plugins.practice.trial.plan import TrialPlan


class _ProgressLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "facts", {}).get("event") in ("turn", "call", "tier"):
            show_error(f"  {record.getMessage()}")


def run_series(plan: TrialPlan, owners: Home, *, as_json: bool) -> None:
    """Progress goes to standard error. A life that fails loses none of those before it."""
    records: list[LifeRecord] = []
    try:
        with suppress(KeyboardInterrupt), logging_to(_ProgressLines()):
            for seed in plan.seeds:
                show_error(f"Seed {seed}. The market is {DEMAND_IN_WORDS[plan.demand]}.")
                if not _live(plan, seed, owners, records):
                    break
    finally:
        if records:
            _report(plan, records, as_json)
    if not records:
        raise AutomatonError("The trial was ended before it had any figures.")


def _live(plan: TrialPlan, seed: int, owners: Home, records: list[LifeRecord]) -> bool:
    """Add a life to the records, and say whether the next should follow."""
    with (
        scratch_folder() as folder,
        closing(TrialLife(plan, seed, Home.at(folder / "home"), owners, show_error)) as life,
    ):
        record, was_signalled = asyncio.run(_until_signalled(life))
        records.append(record)
        if kept := plan.kept_home(seed):
            life.keep_in(kept)
            show_error(f"It is kept. See it with `automaton web --home {shlex.quote(str(kept))}`.")
    return not (was_signalled or record.figures.interrupted)


async def _until_signalled(life: TrialLife) -> tuple[LifeRecord, bool]:
    living, signalled = asyncio.create_task(life.live()), asyncio.Event()

    def end() -> None:
        if not signalled.is_set():
            signalled.set()
            living.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, end)
    record = await living
    await asyncio.sleep(0.01)  # To hear a signal that came while the figures were added up.
    return record, signalled.is_set()


def _report(plan: TrialPlan, records: list[LifeRecord], as_json: bool) -> None:
    lives = [record.figures for record in records]
    if as_json:
        show_json(trial_data(plan, lives))
    else:
        show("\n\n".join(["", *map(_in_words, lives), _verdict(plan, lives)]).removeprefix("\n"))
    page = plan.page or Path(tempfile.mkdtemp(prefix="automaton-trial-"), "trial.html")
    write_atomically(page, page_of(plan, records))
    show_error(f"The page is {page.resolve().as_uri()}")


def _in_words(life: LifeFigures) -> str:
    answers = ", ".join(f"{number} {what}" for what, number in life.answers.items())
    lines = [
        (f"Seed {life.seed}", life.ending),
        ("Revenue", life.revenue),
        ("Expenses", life.expenses),
        *((f"  {name}", spent or None) for name, spent in life.by_category.items()),
        ("Profit", life.profit),
        ("Listings", f"{life.listing_payments} (not revenue)" if life.listing_payments else None),
        ("Balance", life.balance),
        ("Buyers' verdicts", answers or None),
        ("Obstacle", life.obstacle),
    ]
    headings = ("Service", "Price", "Offers", "Sold", "Refused", "Failed", "Returned", "Revenue")
    rows = [
        (s.name, s.price, s.offers, s.sold, s.refused, s.failed, s.returning_buyers, s.revenue)
        for s in life.funnel
    ]
    return f"{fields(lines)}\n\n{table(headings, rows, empty='It put nothing on sale.')}"


def _verdict(plan: TrialPlan, lives: list[LifeFigures]) -> str:
    shown = 4 if len(lives) > 1 else 2
    headings = ("Simulated profit", "Median" if len(lives) > 1 else "", "Lowest", "Highest")
    rows = [
        (name.replace("_", " "), spread.median, spread.lowest, spread.highest)[:shown]
        for name, spread in spreads(lives).items()
    ]
    return (
        f"{table(headings[:shown], rows, empty='')}\n\n"
        f"The market is {DEMAND_IN_WORDS[plan.demand]}.\n"
        f"Real money spent on thinking: {real_cost(lives)}. All else is play money."
    )
