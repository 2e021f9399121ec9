"""Makes Conway's credits a way to pay for thinking. It loads nothing that speaks to Conway."""

from automaton.core.fields import is_local
from automaton.core.settings import Settings
from automaton.money import accounts
from automaton.money.payment_methods import PaymentMethod
from automaton.plugins.conway import CONWAY


class CreditsMethod(PaymentMethod):
    deposits = (accounts.CREDIT_DEPOSITS,)

    def prepaid(self, settings: Settings) -> list[str]:
        on_their_way = [accounts.top_ups(settings.network)] * self.wallet_counts(settings)
        return [self.account(settings), *on_their_way]

    def is_play(self, settings: Settings) -> bool:
        return is_local(CONWAY.of(settings).api_url)

    def account(self, settings: Settings) -> str:
        return accounts.PLAY_CREDITS if self.is_play(settings) else f"{accounts.CREDITS}:conway"

    def is_chosen(self, settings: Settings) -> bool:
        return settings.models.payment == "conway"


CREDITS = CreditsMethod()
TOP_UP = "conway top-up"
"""The idempotency key of every top-up, so that only one can be unfinished."""
