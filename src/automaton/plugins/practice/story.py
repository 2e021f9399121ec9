"""How the demo looks."""

import logging
import time

from rich.console import Console
from rich.table import Table
from rich.text import Text

from automaton.commands.live_view import line_style, logging_to
from automaton.commands.money import report_lines
from automaton.commands.output import STYLES
from automaton.core.text import printable
from automaton.core.usd import Usd
from automaton.money.funds import Tier
from automaton.plugins.practice.demo import Summary, live_a_life

_BARS = "▁▂▃▄▅▆▇█"
_SECONDS_PER_LINE = 0.55


def tell_the_story(model: str | None, cap: Usd, console: Console | None = None) -> None:
    screen = console or Console()

    def line(text: str, style: str) -> None:
        screen.print(Text(printable(text), style))
        if screen.is_terminal and not screen.record:
            time.sleep(_SECONDS_PER_LINE)

    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not record.name.endswith("wakes"):
                line(record.getMessage(), line_style(record))

    who = model or "a stand-in script, not a model"
    line(f"A whole life on a fast clock. Her mind is {who}; her customers are made up.", "italic")
    logging.getLogger("automaton").setLevel(logging.INFO)
    with logging_to(Lines()):
        summary = live_a_life(lambda text: line(f"\n{text}", "bold"), model, cap)
    screen.print(Text("\nProfit and loss", "bold"), _chart(summary), _table(summary), sep="\n")


def _chart(summary: Summary) -> Text:
    top, chart = max(summary.balances).micros, Text()
    for balance in summary.balances:
        height = max(balance.micros, 0) * (len(_BARS) - 1) // top
        chart.append(_BARS[height], STYLES[Tier.of(balance)])
    return chart


def _table(summary: Summary) -> Table:
    table = Table.grid(padding=(0, 2))
    real = [("Real cost", summary.real_cost or None)]
    for label, value in [("Tiers", " → ".join(summary.tiers)), *report_lines(summary), *real]:
        if value is not None:
            table.add_row(Text(label), Text(printable(str(value))))
    return table
