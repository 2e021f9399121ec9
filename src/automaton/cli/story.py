"""How the demo looks."""

import logging

from rich.console import Console
from rich.text import Text

from automaton.cli.common import show_fields
from automaton.cli.live_view import line_style, logging_to
from automaton.cli.money import report_lines
from automaton.core.text import printable
from automaton.demo.life import live_a_life


def tell_the_story() -> None:
    console = Console()

    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(Text(printable(record.getMessage()), line_style(record)))

    with logging_to(Lines()):
        summary = live_a_life(lambda line: console.print(Text(f"\n{line}", "bold")))
    console.print(Text("\nProfit and loss", "bold"))
    show_fields(report_lines(summary))
