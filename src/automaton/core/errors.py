"""Defines the expected failures, as opposed to bugs. Their text is for whoever must act."""

import sqlite3


class AutomatonError(Exception):
    """Names the cause and the next step in a sentence or two."""

    exit_status = 1

    @property
    def passing(self) -> bool:
        """Tell whether the same thing may well succeed later, with nothing changed."""
        return False


class OutageError(AutomatonError):
    """Says that a service that is needed is down for now."""

    @property
    def passing(self) -> bool:
        return True


class InputError(AutomatonError, ValueError):
    """Rejects a mistyped value. It is a ValueError so that pydantic reports it by field."""

    exit_status = 2


class SettingsError(AutomatonError):
    """Says that the settings file cannot be used as it is."""

    def __init__(self, text: str, place: str | None = None) -> None:
        """Keep the faulty key or line apart from the text, which may quote a secret."""
        super().__init__(text)
        self.place = place


class StoppedError(AutomatonError):
    """Says that the owner stopped the agent."""

    exit_status = 3


def explain(error: BaseException) -> str:
    """Describe any error for the owner, with the next step to take."""
    if isinstance(error, AutomatonError):
        return str(error)
    if isinstance(error, sqlite3.OperationalError):
        return (
            f"The database cannot be used: {error}. Check that the home's disk has free space "
            "and can be written; all that was saved before is intact."
        )
    if type(error) is sqlite3.DatabaseError:
        return f"The database is damaged: {error}. See `automaton restore --help`."
    if isinstance(error, OSError):
        where = f": {error.filename}" if error.filename else ""
        return f"{error.strerror or error}{where}. Mend that and try again."
    return f"This is a bug in automaton: {error!r}. AUTOMATON_TRACEBACK=1 shows where."
