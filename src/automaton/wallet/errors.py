"""How reading a chain can fail. Apart from the reader, which is slow to load."""

from automaton.core.errors import AutomatonError


class ChainError(AutomatonError):
    """The chain could not be read. That says nothing about what is on it."""


class NodeRefusedError(ChainError):
    """The node answered, but with an error."""


class RevertedError(NodeRefusedError):
    """The contract itself refused the call."""


class RateLimitedError(NodeRefusedError):
    """The node asks for a pause. Asking for less would not help."""


class GarbledReplyError(NodeRefusedError):
    """What came back is not JSON-RPC, such as a proxy's error page."""


class StaleNodeError(ChainError):
    """The node answers, but no longer follows the chain."""
