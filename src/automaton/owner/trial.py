"""A first, tiny model call, to show that the key and the model work."""

import asyncio

from automaton.core.base import Core
from automaton.inference.billing import Reply
from automaton.inference.metered import Inference
from automaton.inference.request import Request
from automaton.owner.wallet import open_bank
from automaton.treasury.limits import Cause
from automaton.treasury.tab import Tab


def one_word_request() -> Request:
    return Request.asking("Answer in one word.", "Are you ready?")


def owners_tab(core: Core) -> Tab:
    return Tab(Cause.OWNER.account, core.settings.pace.max_per_wake)


def test_call(core: Core) -> Reply:
    """Paid and booked like any other."""
    with core.process.claim():
        bank = open_bank(core)
        request, tab = one_word_request(), owners_tab(core)
        return asyncio.run(Inference(core, bank).think(request, bank.treasury.funds.tier(), tab))
