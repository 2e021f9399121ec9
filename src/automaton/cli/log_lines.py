"""A log record as a line of text or of JSON, without secrets."""

import json
import logging

from automaton.core.base import Core
from automaton.core.clock import iso, utc
from automaton.core.text import printable, storable
from automaton.owner.redaction import known_secrets, without_secrets


class LogLines(logging.Formatter):
    """A record's `facts`, given as `extra`, become fields of its JSON."""

    def __init__(self, core: Core) -> None:
        super().__init__()
        self._core = core

    def format(self, record: logging.LogRecord) -> str:
        settings = self._core.settings
        secrets = known_secrets(self._core.home, settings)

        def safe(text: str) -> str:
            return without_secrets(storable(text), secrets)

        at, message = iso(utc(record.created)), safe(super().format(record))
        if settings.log_format == "text":
            # Indented, so that text with line breaks cannot forge a log line.
            return f"{at} {record.levelname} " + printable(message).replace("\n", "\n    ")
        facts = getattr(record, "facts", {})
        line = {
            "time": at,
            "level": record.levelname.lower(),
            "agent": settings.name,
            "logger": record.name,
            "message": message.strip(),
        }
        return json.dumps(
            line | {k: safe(v) if isinstance(v, str) else v for k, v in facts.items()}
        )
