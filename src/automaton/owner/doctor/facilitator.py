"""Checks that the facilitator is up, takes the key, serves the network and has not refused."""

from automaton.core.base import Core
from automaton.core.http import NoReplyError
from automaton.owner.doctor.findings import Outcome, failed, ok, skipped, warning
from automaton.shop.services import Services
from automaton.treasury.bank import Bank
from automaton.wallet.facilitator_keys import UnusableKeyError
from automaton.wallet.facilitator_refusals import RefusalCause, Refusals

_MEND = "Set `chain.facilitator_url`"


async def settles(core: Core, bank: Bank) -> Outcome:
    if (network := core.settings.network) == "none":
        return skipped("The wallet is on no network.")
    if (chosen := bank.wallet.connect().facilitator) is None:
        verdict = failed if Services(core.database).on_sale() else warning
        return verdict("There is none: nothing can be sold, and sending needs ETH.", f"{_MEND}.")
    store_a_key = RefusalCause.KEY.next_step(chosen.access)
    try:
        reply = await chosen.supported()
    except UnusableKeyError as error:
        return failed(f"It needs a key, and {error}.", store_a_key)
    except NoReplyError:
        return failed("It does not answer.", f"{_MEND} to one that is up.")
    if reply.status in (401, 403):
        return failed(f"It refuses access (HTTP {reply.status}).", store_a_key)
    if not isinstance(kinds := reply.json_object().get("kinds"), list):
        detail = f"It answers HTTP {reply.status}, but not as a facilitator."
        return failed(detail, f"{_MEND} to the URL before /supported.")
    needed = {"x402Version": 2, "scheme": "exact", "network": chosen.network.caip2}
    if not any(isinstance(kind, dict) and needed.items() <= kind.items() for kind in kinds):
        return failed(f"It settles no payments on {network}.", f"{_MEND} to one that does.")
    # Only a real payment meets these, so the last one is the evidence.
    if cause := Refusals(core, chosen.access).standing():
        detail = f"It refused a payment, because {cause.meaning}, and has settled none since."
        return failed(detail, cause.next_step(chosen.access))
    return ok(f"It answers, and offers exact payments on {network}.")
