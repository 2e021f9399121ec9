"""Writes a trial's page: one file that runs no script and loads nothing."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from automaton.core.text import printable, storable
from automaton.core.usd import ZERO, Usd
from automaton.plugins.practice.market.simulation import DEMAND_IN_WORDS
from automaton.plugins.practice.trial.outcome import LifeRecord, real_cost, spreads
from automaton.plugins.practice.trial.plan import TrialPlan

_MOST_CHARACTERS = 4000
_LEAST_RANGE = Usd.parse("0.10")


def page_of(plan: TrialPlan, records: list[LifeRecord]) -> str:
    lives = [record.figures for record in records]
    balances = [balance for record in records for balance in record.balances]
    floor = min(plan.budget + min(life.baselines["doing_nothing"], ZERO) for life in lives)
    bottom = min(*balances, floor)
    top = max(*balances, bottom + _LEAST_RANGE)

    def height(balance: Usd) -> float:
        return round(100 * (top - balance).micros / (top - bottom).micros, 2)

    def line(record: LifeRecord) -> str:
        step = 100 * record.figures.days / plan.days / (len(record.balances) - 1)
        return " ".join(f"{n * step:.2f},{height(b)}" for n, b in enumerate(record.balances))

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["said"] = _shortened
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        plan=plan,
        records=records,
        market=DEMAND_IN_WORDS[plan.demand],
        spreads=spreads(lives),
        real_cost=real_cost(lives),
        levels=[bottom + Usd((top - bottom).micros * n // 4) for n in range(5)],
        height=height,
        line=line,
    )


def _shortened(text: str) -> str:
    return printable(storable(text[:_MOST_CHARACTERS])) + "…" * (len(text) > _MOST_CHARACTERS)
