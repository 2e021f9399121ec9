"""Is the SDKs' process. Its arguments are the descriptors of its sockets to the agent."""

import gc
import sys

# The libraries make a great many lasting objects, and collecting among them only slows the start.
gc.disable()
# The SDKs import these only if they can, and this process makes no connection.
_UNUSED_TRANSPORTS = ("aiohttp", "h2", "httpx", "socksio")
sys.modules |= dict.fromkeys(_UNUSED_TRANSPORTS)  # type: ignore[arg-type]

from automaton.models.sdk.serving import serve  # noqa: E402

serve(*map(int, sys.argv[1:]))
