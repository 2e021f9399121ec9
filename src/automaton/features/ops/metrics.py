"""Gives the agent's figures in Prometheus's format. All come from the home, so none resets."""

from collections.abc import Iterator, Mapping
from math import inf

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.ops.alerts import errors_in_the_last_hour
from automaton.features.shop.public import Orders
from automaton.money.funds import Tier
from automaton.runtime import views

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class AgentMetrics:
    """Reads the home once, and is a collector for `prometheus_client`."""

    def __init__(self, core: Core) -> None:
        now = views.status(core)
        self._metrics = [
            *_life(now),
            *_money(now, views.report(core, by_service=False)),
            *_attention(core, now),
        ]

    def collect(self) -> list[Metric]:
        return self._metrics

    def exposition(self) -> str:
        return generate_latest(self).decode()

    def samples(self) -> list[dict[str, object]]:
        """List them for JSON: money as a string, and None for a runway without end."""

        def value(name: str, number: float) -> str | float | None:
            return f"{number:.6f}" if "dollars" in name else None if number == inf else number

        return [
            {"name": each.name, "labels": each.labels, "value": value(each.name, each.value)}
            for metric in self._metrics
            for each in metric.samples
        ]


def _life(now: views.Status) -> Iterator[Metric]:
    info = GaugeMetricFamily("automaton_info", "Always 1.", labels=("name", "network"))
    info.add_metric((now.name, now.network), 1)
    yield info
    yield _one("running", "1 while its process is up.", now.process_running)
    for name, choices in (("state", views.AgentState), ("control", Control), ("tier", Tier)):
        flags = {str(choice): choice is getattr(now, name) for choice in choices}
        yield _by(name, name, f"1 for the present {name}.", flags)
    yield _one("turns_total", "Model calls that were answered.", now.turns)


def _money(now: views.Status, life: views.Report) -> Iterator[Metric]:
    yield _one("balance_dollars", "What can pay for thinking, less debts.", now.balance)
    yield _one("held_dollars", "Set aside for calls and payments under way.", now.held)
    yield _by("account", "purse_dollars", "Each purse; debts are negative.", now.purses)
    yield _one("burn_dollars_per_day", "The past week's net loss a day.", now.burn_per_day)
    runway = inf if now.runway_days is None else now.runway_days * DAY
    yield _one("runway_seconds", "How long the balance lasts at that rate.", runway)
    yield _one("revenue_dollars_total", "Settled sales.", life.revenue)
    yield _one("profit_dollars", "In the money that pays for thinking.", life.profit)
    yield _one("play_profit_dollars", "In play money that does not.", life.play_profit or 0)
    yield _one("deposits_dollars_total", "Allowance and deposits.", life.deposits)
    yield _by("category", "expenses_dollars_total", "Expenses.", life.by_category)
    yield _by("cause", "thinking_dollars_total", "The cost of thinking.", life.thinking_by_cause)
    yield _one("wallet_frozen", "1 while the books and the chain differ.", now.frozen)
    yield _one("wallet_stale", "1 while the chain cannot be read.", now.wallet_stale)


def _attention(core: Core, now: views.Status) -> Iterator[Metric]:
    pending, recent = Approvals(core).live(ApprovalState.PENDING), errors_in_the_last_hour(core)
    yield _one("approvals_pending", "Requests that wait for the owner.", len(pending))
    orders = Orders(core.database, core.clock).open()
    yield _one("orders_open", "Orders neither delivered nor refunded.", len(orders))
    yield _one("recent_errors", "Tool calls that failed in the last hour.", recent.errors)
    yield _one("recent_denials", "Tool calls denied in the last hour.", recent.denials)
    standing = {str(kind): sum(n.kind is kind for n in now.notices) for kind in NoticeKind}
    yield _by("kind", "notices_standing", "Conditions that still hold.", standing)


def _one(name: str, meaning: str, value: float | Usd) -> Metric:
    return _family(name)(f"automaton_{name}", meaning, value=_number(value))


def _by(label: str, name: str, meaning: str, values: Mapping[str, float | Usd]) -> Metric:
    family = _family(name)(f"automaton_{name}", meaning, labels=(label,))
    for key, value in values.items():
        family.add_metric((key,), _number(value))
    return family


def _family(name: str) -> type[CounterMetricFamily | GaugeMetricFamily]:
    return CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily


def _number(value: float | Usd) -> float:
    return float(value.decimal if isinstance(value, Usd) else value)
