"""Names all that other features may use of this one."""

from automaton.features.messages import wire
from automaton.features.messages.mail import Mail

__all__ = ["Mail", "wire"]
