"""A facilitator that refuses, delays and now and then lies."""

from tests.simulation.chain import transaction_of

_FORGED = "invalid_exact_evm_payload_signature"


def key_of(signed):
    return signed["from"].lower(), signed["nonce"]


class Facilitator:
    def __init__(self, chain, luck):
        self._chain, self._luck = chain, luck
        self.refusing = False
        """As when the seller's account is out of credit."""
        self.forged = set()
        self.vouched_blindly = set()
        """Payments that it called settled without knowing."""
        self.after_verifying = {}
        """What a cheat does at the worst moment, by payment."""

    async def answer(self, body, request):
        payload = body["paymentPayload"]["payload"]
        signed, luck = payload["authorization"], self._luck
        if luck.strikes("facilitator: rate limit", 0.5):
            return 429, {"error": "too many requests"}
        objection = self._chain.objection(signed, self._chain.head())
        objection = _FORGED if payload["signature"] in self.forged else objection
        if request.url.endswith("/verify"):
            self.after_verifying.pop(key_of(signed), lambda: None)()
            return 200, {"isValid": not objection, "invalidReason": objection}
        if self.refusing:
            luck.counts["facilitator: refusal"] += 1
            return 402, {"errorType": "payment_method_required", "errorMessage": "Out of credit."}
        return await self.settle(signed, objection)

    async def settle(self, signed, objection=None):
        chain, luck = self._chain, self._luck
        if objection := objection or chain.objection(signed, chain.head()):
            return 200, {"success": False, "errorReason": objection}
        if luck.strikes("facilitator: false yes", 0.3):
            self.vouched_blindly.add(key_of(signed))
            if luck.random() < 0.5:
                chain.submit(signed, luck.choice([20, 200, 298, 700]))
            return 200, {"success": True, "transaction": transaction_of(chain.head())}
        if luck.strikes("facilitator: pending"):
            block = chain.submit(signed, luck.choice([6, 20, 200, 298, 700]))
            said = {"errorReason": "settlement_pending", "transaction": transaction_of(block)}
            return 200, {"success": False, **said}
        block = chain.submit(signed)
        await chain.clock.sleep(chain.timestamp(block) - chain.clock.now())
        moved = chain.movement_of(signed)
        if not moved or moved.block != block or luck.strikes("facilitator: false no", 0.5):
            said = {"errorReason": "transaction_failed", "transaction": transaction_of(block)}
            return 200, {"success": False, **said}
        return 200, {"success": True, "transaction": transaction_of(block)}
