"""Says which money pays for thinking, for each value of `models.payment`."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from automaton.core.features import Choice, Hook
from automaton.core.settings import Settings
from automaton.money import accounts
from automaton.money.networks import NETWORKS

PLAY_MONEY_COUNTS = Hook[Callable[[Settings], bool]]("play_money_counts")
"""Says whether play money is part of the balance although thinking is really billed. Whoever says
so must bound that bill with a `SpendGuard`."""


class PaymentMethod(ABC):
    deposits: tuple[str, ...] = ()
    """The accounts that its prepaid purses are filled from."""

    @abstractmethod
    def prepaid(self, settings: Settings) -> list[str]:
        """Name the purses that pay for thinking, apart from the wallet."""

    @abstractmethod
    def is_play(self, settings: Settings) -> bool:
        """Say whether thinking is paid in play money."""

    def wallet_counts(self, settings: Settings) -> bool:
        """Say whether the wallet can pay for thinking. Play money never pays a real bill."""
        network = NETWORKS.get(settings.network)
        return network is not None and (
            network.real_money
            or self.is_play(settings)
            or any(counts(settings) for counts in PLAY_MONEY_COUNTS)
        )


class Allowance(PaymentMethod):
    """The owner's provider account pays, and real USDC pays the owner back."""

    deposits = (accounts.GRANTS,)

    def prepaid(self, settings: Settings) -> list[str]:
        return [accounts.ALLOWANCE]

    def is_play(self, settings: Settings) -> bool:
        return False


class PerCall(PaymentMethod):
    """The wallet pays a gateway for each call, over x402."""

    def prepaid(self, settings: Settings) -> list[str]:
        return []

    def is_play(self, settings: Settings) -> bool:
        return settings.network in NETWORKS and not NETWORKS[settings.network].real_money


PAYMENT_METHODS = Choice[PaymentMethod]("models.payment")
_BUILT_IN = {"allowance": Allowance(), "x402": PerCall()}


def payment_method(settings: Settings) -> PaymentMethod:
    name = settings.models.payment
    return _BUILT_IN.get(name) or PAYMENT_METHODS.get(name)


def is_resold(payment: str) -> bool:
    """Say whether this value of `models.payment` has a plug-in's vendor serve every model."""
    return payment not in _BUILT_IN
