"""Failures of the world, as opposed to bugs. Their text is written for whoever must act."""


class AutomatonError(Exception):
    """Names the cause and the next step in a sentence or two."""

    exit_status = 1


class InputError(AutomatonError, ValueError):
    """A value that was typed wrongly. Also a ValueError, so that pydantic reports it by field."""

    exit_status = 2


class SettingsError(AutomatonError):
    """The settings file cannot be used as it is."""


class StoppedError(AutomatonError):
    """The owner stopped the agent."""

    exit_status = 3
