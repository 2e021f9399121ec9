"""A first, tiny model call, to show that the key and the model work."""

import asyncio

from automaton.core.base import Core
from automaton.inference.conversation import Conversation
from automaton.inference.metered import Inference, Reply, Tab
from automaton.treasury.gate import Cause, Treasury


def test_call(core: Core) -> Reply:
    """Paid and booked like any other."""
    with core.process.claim():
        treasury = Treasury(core)
        request = Conversation("Answer in one word.", []).ask([], "Are you ready?")
        tab = Tab(Cause.OWNER, core.settings.pace.max_per_wake)
        return asyncio.run(Inference(core, treasury).think(request, treasury.funds.tier(), tab))
