"""Is the SDKs' process: answers the agent on standard input, or looks up the one named fact."""

import gc
import pickle
import sys

# The libraries make a great many lasting objects, and collecting among them only slows the start.
gc.disable()
# The SDKs import these only if they can, and this process makes no connection.
_UNUSED_TRANSPORTS = ("aiohttp", "h2", "httpx", "socksio")
sys.modules |= dict.fromkeys(_UNUSED_TRANSPORTS)  # type: ignore[arg-type]

if sys.argv[1:]:
    from automaton.models.sdk import facts

    found = getattr(facts, sys.argv[1])(*pickle.load(sys.stdin.buffer))
    sys.stdout.buffer.write(pickle.dumps(found))
    gc.freeze()
else:
    from automaton.models.sdk.serving import serve

    serve()
