"""What `run` prints: log lines, and on a terminal a status bar beneath them."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from automaton.cli.wording import STYLES, next_wake, runway
from automaton.core.base import Core
from automaton.core.text import printable, storable
from automaton.owner import views

_REFRESH_SECONDS = 1


class _PlainLines(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that text with line breaks cannot forge a log line.
        return printable(storable(super().format(record))).replace("\n", "\n    ")


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("automaton")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def showing_life(core: Core) -> Iterator[None]:
    if sys.stdout.isatty():
        with _terminal_view(core):
            yield
        return
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_PlainLines("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    with logging_to(handler):
        yield


def line_style(record: logging.LogRecord) -> str:
    if record.levelno >= logging.WARNING:
        return "yellow"
    if record.name.endswith("notices"):
        return "bold cyan"
    return "dim" if record.getMessage().startswith(" ") else ""


@contextmanager
def _terminal_view(core: Core) -> Iterator[None]:
    from rich.live import Live
    from rich.panel import Panel
    from rich.table import Table
    from rich.text import Text

    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            row = Table.grid(padding=(0, 1))
            row.add_column(style="dim", no_wrap=True, min_width=8)
            row.add_column(overflow="fold")
            text = printable(storable(self.format(record)))
            row.add_row(time.strftime("%H:%M:%S"), Text(text, line_style(record)))
            live.console.print(row)

    def keep_bar_current() -> None:
        own = Core(core.home)  # A connection belongs to one thread.
        while True:
            now = views.status(own)
            bar = Text.assemble(
                (now.state if now.control == "active" else now.control, "bold"),
                *(" · ", (f"{now.balance} {now.tier}", STYLES[now.tier])),
                f" · runway {runway(now.runway_days)} · next wake {next_wake(now)}",
            )
            title = Text(printable(now.name))
            live.update(Panel(bar, title=title, subtitle="Ctrl-C to leave"), refresh=True)
            if leaving.wait(_REFRESH_SECONDS):
                return

    # Damaged settings should fail here, plainly, and not in the thread.
    views.status(core)
    leaving = threading.Event()
    bar = threading.Thread(target=keep_bar_current, daemon=True)
    with Live(auto_refresh=False, transient=True) as live, logging_to(Lines()):
        bar.start()
        try:
            yield
        finally:
            leaving.set()
            bar.join()
