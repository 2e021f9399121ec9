"""Rates a seller: only after a settled purchase from it, and once for each."""

from pydantic_core import to_json

from automaton.core.base import Core
from automaton.core.clock import iso, utc
from automaton.core.errors import AutomatonError
from automaton.money.bank import Bank
from automaton.money.contracts import ContractCall
from automaton.money.gas import Purpose, Transaction, TransactionOutcome
from automaton.money.networks import Network
from automaton.money.payments import Payment
from automaton.plugins.erc8004.registration import data_uri
from automaton.plugins.erc8004.registries import (
    GET_LAST_INDEX,
    GIVE_FEEDBACK,
    POINTS_PER_STAR,
    QUALITY_TAG,
    Registries,
    registry_name,
)
from automaton.plugins.erc8004.transactions import RegistryCalls

_RATABLE_PURCHASES = 1000


class Feedback:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._calls = RegistryCalls(core, bank)

    async def give(self, agent_id: int, stars: int, comment: str) -> Transaction:
        """Rate a seller. While an earlier rating of it is still open, that one is sent instead."""
        connection = await self._bank.sync()
        purchase = await self._purchase_to_rate(await Registries.now(connection), agent_id)
        call = self._rating(connection.network, agent_id, stars, comment, purchase)
        purpose = Purpose(_idempotency_key(purchase), f"Rate agent {agent_id} with {stars} of 5")
        return await self._calls.send(connection, call, purpose)

    async def _purchase_to_rate(self, registries: Registries, agent_id: int) -> Payment:
        network, address = registries.connection.network.name, registries.connection.address
        await registries.require(agent_id)
        wallet = await registries.wallet_of(agent_id)
        payments = self._bank.gate.payments
        # A purchase of the last turn is still short of its confirmations.
        if paying := [p for p in payments.open(network) if p.authorization.payee == wallet]:
            await self._bank.confirm_all(paying)
        bought = payments.purchases_from(network, wallet, _RATABLE_PURCHASES) if wallet else []
        if not bought:
            raise AutomatonError(
                f"You have no settled purchase from agent {agent_id}, whose wallet is "
                f"{wallet or 'not set'}. Only what you have bought can be rated."
            )
        transactions = self._calls.transactions
        rated = [(p, transactions.standing(network, _idempotency_key(p))) for p in bought]
        for purchase, rating in rated:
            if rating and rating.outcome is TransactionOutcome.OPEN:
                return purchase
        unrated = [purchase for purchase, rating in rated if rating is None]
        # The chain's count too, since the home may be a backup from before a rating.
        (given,) = await registries.read(GET_LAST_INDEX(agent_id, address))
        if not unrated or len(bought) <= min(given, _RATABLE_PURCHASES - 1):
            raise AutomatonError(f"Each of your purchases from agent {agent_id} is rated already.")
        return unrated[0]

    def _rating(
        self, network: Network, agent_id: int, stars: int, comment: str, purchase: Payment
    ) -> ContractCall:
        """Make the call. It names the payment, which is public already, but not the request."""
        from eth_hash.auto import keccak

        paid, value = purchase.authorization, stars * POINTS_PER_STAR
        proof = {
            "fromAddress": paid.payer,
            "toAddress": paid.payee,
            "chainId": str(network.chain_id),
            "txHash": purchase.transaction_hash,
        }
        file = to_json(
            {
                "agentRegistry": registry_name(network),
                "agentId": agent_id,
                "clientAddress": f"{network.caip2}:{paid.payer}",
                "createdAt": iso(utc(self._core.clock.now())),
                "value": value,
                "valueDecimals": 0,
                "tag1": QUALITY_TAG,
                "comment": comment,
                "proofOfPayment": proof,
            }
        )
        uri = data_uri(file)
        return GIVE_FEEDBACK(agent_id, value, 0, QUALITY_TAG, "", "", uri, keccak(file))


def _idempotency_key(purchase: Payment) -> str:
    return f"rating of payment {purchase.id}"
