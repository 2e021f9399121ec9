"""Adds a check to the gate, and a way to pay for thinking."""

from functools import partial

from automaton.core.errors import AutomatonError
from automaton.models.prepaid import call_prepaid
from automaton.models.prices import tariff_of
from automaton.models.providers import Providers
from automaton.models.sending import Transmission
from automaton.money import accounts
from automaton.money.guards import SpendGuard
from automaton.money.payment_methods import PaymentMethod
from tests.example import GARDEN

CREDITS = f"{accounts.CREDITS}:harvest"


class ClosedGarden(SpendGuard):
    def check(self, spend):
        if spend.leaves_the_family and GARDEN.of(self.core.settings).closed:
            raise AutomatonError("The garden is closed.")


class Harvest(PaymentMethod):
    def prepaid(self, settings):
        return [CREDITS]

    def is_play(self, settings):
        return False


HARVEST = Harvest()


class Greenhouse:
    """Serves the owner's own models at their list prices, for credits."""

    def __init__(self, core, bank):
        self._core = core
        self._gate = bank.gate

    def tariff(self, model):
        return tariff_of(model, self._core.settings.models, self._core.clock.now())

    async def call(self, sized):
        core = self._core
        client = await Providers(core.home).client(sized().model)
        transmission = Transmission(core, client, sized())
        hold = partial(self._gate.hold_credits, CREDITS)
        return await call_prepaid(core, transmission, self._gate.funds.holds, hold)
