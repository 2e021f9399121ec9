"""Is the SDKs' process. Its arguments are the descriptors of its sockets to the agent."""

import gc
import sys

from automaton.models.sdk.loading import load_sdks_on_demand

# The libraries make a great many lasting objects, and collecting among them only slows the start.
gc.disable()
load_sdks_on_demand()
# Optional parts of the HTTP libraries. This process makes no connection.
sys.modules |= dict.fromkeys(("h2", "socksio", "httpx"))  # type: ignore[arg-type]

from automaton.models.sdk.serving import serve  # noqa: E402

serve(*map(int, sys.argv[1:]))
