"""Shows the running agent: log lines, and on a terminal its next reply and a status bar."""

import json
import logging
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from automaton.agent.draft import ReplyDraft
from automaton.commands.output import STYLES
from automaton.core.base import Core
from automaton.core.clock import iso, utc
from automaton.core.errors import AutomatonError
from automaton.core.process import in_a_childs_home
from automaton.core.text import printable, storable
from automaton.runtime import views
from automaton.runtime.redaction import known_secrets, without_secrets
from automaton.runtime.views import next_wake, runway

_DRAFT_SECONDS = 0.1
_DRAFT_LINES = 8
_REFRESH_SECONDS = 1
_IDLE_REFRESH_SECONDS = 10


class LogFormatter(logging.Formatter):
    """Formats a record without secrets. Its `facts`, given as `extra`, become fields of JSON."""

    def __init__(self, core: Core) -> None:
        super().__init__()
        self._core = core

    def format(self, record: logging.LogRecord) -> str:
        settings = self._core.settings
        secrets = known_secrets(self._core.home, settings)

        def safe(text: str) -> str:
            return without_secrets(storable(text), secrets)

        message = safe(super().format(record))
        if settings.log_format == "text":
            at = self._core.zone.stamp(record.created)
            # Indented, so that text with line breaks cannot forge a log line.
            return f"{at} {record.levelname} " + printable(message).replace("\n", "\n    ")
        facts = getattr(record, "facts", {})
        line = {
            "time": iso(utc(record.created)),
            "level": record.levelname.lower(),
            "agent": settings.name,
            "logger": record.name,
            "message": message.strip(),
        }
        return json.dumps(
            line | {k: safe(v) if isinstance(v, str) else v for k, v in facts.items()}
        )


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("automaton")
    handler.addFilter(lambda _: not in_a_childs_home.get())
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def is_live(core: Core) -> bool:
    return sys.stdout.isatty() and core.settings.log_format == "text"


@contextmanager
def showing_life(core: Core) -> Iterator[None]:
    if is_live(core):
        with _terminal_view(core):
            yield
        return
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(LogFormatter(core))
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
    from rich.console import Group
    from rich.live import Live
    from rich.panel import Panel
    from rich.table import Table
    from rich.text import Text

    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            row = Table.grid(padding=(0, 1))
            row.add_column(style="dim", no_wrap=True, min_width=8)
            row.add_column(overflow="fold")
            text = printable(
                storable(
                    without_secrets(self.format(record), known_secrets(core.home, core.settings))
                )
            )
            row.add_row(core.zone.time_of_day(record.created), Text(text, line_style(record)))
            with drawing:
                live.console.print(row)

    def bar(source: Core) -> Panel:
        now = views.status(source)
        line = Text.assemble(
            (now.state if now.control == "active" else now.control, "bold"),
            *(" · ", (f"{now.balance} {now.tier}", STYLES[now.tier])),
            f" · runway {runway(now.runway_days)} · next wake {next_wake(now)}",
        )
        footer = f"times in {source.zone.name} · Ctrl-C to leave"
        return Panel(line, title=Text(printable(now.name)), subtitle=footer)

    def being_written(draft: ReplyDraft | None) -> list[Text]:
        """Give the last lines of the reply. Once it is whole, the log has it."""
        if draft is None or draft.finished:
            return []
        text = without_secrets(draft.text[-4000:], known_secrets(core.home, core.settings))
        lines = Text(printable(storable(text)), "cyan").wrap(live.console, live.console.width)
        return list(lines)[-_DRAFT_LINES:]

    def keep_current() -> None:
        own = Core(core.home)  # A connection belongs to one thread.
        panel, drawn, shown, looked_at = first_bar, None, None, 0.0
        while not leaving.wait(_DRAFT_SECONDS):
            draft, stale = ReplyDraft.read(core.home), False
            if time.monotonic() > looked_at + _REFRESH_SECONDS:
                looked_at = time.monotonic()
                # The agent itself reports a damaged file or a full disk.
                with suppress(AutomatonError, sqlite3.Error):
                    changes = own.database.value("PRAGMA data_version"), own.switch.position
                    if stale := drawn != (
                        latest := (changes, time.time() // _IDLE_REFRESH_SECONDS)
                    ):
                        panel, drawn = bar(own), latest
            if stale or draft != shown:
                with drawing:
                    live.update(Group(*being_written(shown := draft), panel), refresh=True)

    leaving, drawing = threading.Event(), threading.Lock()
    refresher = threading.Thread(target=keep_current, daemon=True)
    first_bar = bar(core)
    with Live(first_bar, auto_refresh=False, transient=True) as live, logging_to(Lines()):
        refresher.start()
        try:
            yield
        finally:
            leaving.set()
            refresher.join()
