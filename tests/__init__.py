import gc

from automaton.models.sdk.loading import load_sdks_on_demand

# As `automaton run` has it, so that agents in the tests' own process load the SDKs in that way too.
gc.set_threshold(50_000)
load_sdks_on_demand()
