"""Is the SDKs' process: answers the agent on standard input, or looks up the named fact."""

import gc
import pickle
import sys

from automaton.models.sdk.loading import load_sdks_on_demand

# The libraries make a great many lasting objects, and collecting among them only slows the start.
gc.disable()
load_sdks_on_demand()

if sys.argv[1:]:
    from automaton.models.sdk import facts

    found = getattr(facts, sys.argv[1])(*pickle.load(sys.stdin.buffer))
    sys.stdout.buffer.write(pickle.dumps(found))
    gc.freeze()
else:
    from automaton.models.sdk.serving import serve

    serve()
