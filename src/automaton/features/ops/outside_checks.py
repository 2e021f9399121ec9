"""Checks what lies outside the home: the chain, the facilitator and the models."""

import asyncio

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE, span
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError
from automaton.features.shop.public import Services
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.metered import Inference, one_word_request, owners_budget
from automaton.models.prices import Succession, UnpricedError, succession
from automaton.models.selection import Model
from automaton.money.bank import Bank
from automaton.money.facilitator import RefusalCause, Refusals
from automaton.money.facilitator_keys import UnusableKeyError
from automaton.money.gate import NotActiveError
from automaton.money.limits import OverLimitError
from automaton.money.networks import ChainError, NodeRefusedError, StaleNodeError, WrongChainError
from automaton.runtime.checks import (
    NO_NETWORK,
    CheckResult,
    Verdict,
    failed,
    ok,
    publishable,
    skipped,
    warning,
)

_TOLERATED_SECONDS = 2 * MINUTE
_SET_THE_CLOCK = "Set the clock, and turn on network time."
_ADD_A_NODE = "Add another node to `chain.rpc_url`."
_SET_FACILITATOR = "Set `chain.facilitator_url`"
_PATIENCE_SECONDS = 90
_ROLES = ("high", "normal", "low_compute", "critical", "fallback")
_MENDS = {
    Fault.KEY: ("has no valid API key", "Store one with `automaton key {variable}`."),
    Fault.QUOTA: ("is out of quota", "Pay the provider, not the agent."),
    Fault.RESELLER_KEY: ("has no valid Conway key", "Run `automaton conway login`."),
    Fault.RESELLER_QUOTA: ("is out of quota at Conway", "Wait, or change `models.{role}`."),
    Fault.RATE_LIMIT: ("is rate-limited", "Try again later, or ask the provider for more."),
    Fault.UNKNOWN_MODEL: ("is unknown to the provider", "Set `models.{role}` to another."),
    Fault.OUTAGE: ("cannot be reached", "Check the connection, and `models.base_url`."),
    Fault.EMPTY: ("sent an empty reply", "Try again, or set `models.{role}` to another."),
    Fault.ALL_REASONING: (
        "reasoned, and gave no answer",
        "Fund the agent, or unset `models.max_output_tokens`.",
    ),
    Fault.NO_API: ("is not served at that address", "Check `models.base_url`."),
    Fault.BAD_QUOTE: ("was quoted on bad terms", "Check `models.prices`, or change the gateway."),
}
_OTHERWISE = ("gave no answer", "Check that `models.{role}` and `models.base_url` belong together.")


async def chain(core: Core, bank: Bank) -> CheckResult:
    if (network := core.settings.network) == "none":
        return NO_NETWORK
    try:
        no_logs = await bank.reconcile()
    except StaleNodeError:
        return failed("The node is stale: it shows no new blocks.", _ADD_A_NODE)
    except NodeRefusedError:
        return failed("The node answers, but with errors.", "Set `chain.rpc_url` to another node.")
    except WrongChainError as error:
        detail = f"The node serves chain {error.chain_id}, not {network}."
        return failed(detail, "Mend `chain.rpc_url`.")
    except ChainError:
        start = "Start `automaton practice serve`" if network == "practice" else "Go online"
        return failed(
            "The wallet cannot be read from the node.", f"{start}, or mend `chain.rpc_url`."
        )
    if no_logs:
        return warning("The node gives no logs, so deposits and losses go unnamed.", _ADD_A_NODE)
    return ok(f"The wallet was read on {network}.")


def clock(core: Core, bank: Bank) -> CheckResult:
    """Compare the clock with the newest block that `chain` has read, or with the audit log."""
    now = core.clock.now()
    newest = max((record.at.timestamp() for record in core.audit.latest(1)), default=now)
    block_at = core.settings.network != "none" and bank.wallet.connect().chain.latest_timestamp
    if not block_at:
        if newest > now + _TOLERATED_SECONDS:
            return failed(f"It is {span(newest - now)} behind the audit log.", _SET_THE_CLOCK)
        return ok("It is not behind the audit log. There is no chain to compare it with.")
    if abs(lead := now - block_at) <= _TOLERATED_SECONDS:
        return ok("It agrees with the chain's newest block.")
    # Behind, it signs payments that have all but expired. Far ahead, it signs none.
    verdict = warning if 0 < lead <= HOUR else failed
    side = "ahead of" if lead > 0 else "behind"
    mend = f"{_SET_THE_CLOCK} If it is right, change `chain.rpc_url`."
    return verdict(f"It is {span(abs(lead))} {side} the chain's newest block.", mend)


async def facilitator(core: Core, bank: Bank) -> CheckResult:
    if (network := core.settings.network) == "none":
        return skipped("The wallet is on no network.")
    if (chosen := bank.wallet.connect().facilitator) is None:
        verdict = failed if Services(core.database).on_sale() else warning
        return verdict(
            "There is none: nothing can be sold, and sending needs ETH.", f"{_SET_FACILITATOR}."
        )
    store_a_key = RefusalCause.KEY.next_step(chosen.access)
    try:
        reply = await chosen.supported()
    except UnusableKeyError as error:
        return failed(f"It needs a key, and {error}.", store_a_key)
    except NoReplyError:
        if chosen.network.is_local and not core.settings.chain.facilitator_url:
            return failed("It does not answer.", "Start `automaton practice serve`.")
        return failed("It does not answer.", f"{_SET_FACILITATOR} to one that is up.")
    if reply.status in (401, 403):
        return failed(f"It refuses access (HTTP {reply.status}).", store_a_key)
    if not isinstance(kinds := reply.json_object().get("kinds"), list):
        detail = f"It answers HTTP {reply.status}, but not as a facilitator."
        return failed(detail, f"{_SET_FACILITATOR} to the URL before /supported.")
    needed = {"x402Version": 2, "scheme": "exact", "network": chosen.network.caip2}
    if not any(isinstance(kind, dict) and needed.items() <= kind.items() for kind in kinds):
        return failed(
            f"It settles no payments on {network}.", f"{_SET_FACILITATOR} to one that does."
        )
    # Only a real payment meets these, so the last one is the evidence.
    if cause := Refusals(core, chosen.access).standing():
        detail = f"It refused a payment, because {cause.meaning}, and has settled none since."
        return failed(detail, cause.next_step(chosen.access))
    return ok(f"It answers, and offers exact payments on {network}.")


def models_by_roles(core: Core) -> dict[tuple[str, ...], Model]:
    """Group the tiers by their model, so that each model is paid for once."""
    settings = core.settings.models
    named = {role: name for role in _ROLES if (name := getattr(settings, role))}
    return {
        tuple(role for role in named if named[role] == name): Model(name, settings.base_url)
        for name in named.values()
    }


async def model_answers(core: Core, bank: Bank, model: Model, role: str) -> CheckResult:
    name = publishable(core, model.name)
    inference = Inference(core, bank)
    try:
        bank.gate.require_active()
        async with asyncio.timeout(_PATIENCE_SECONDS):
            reply = await inference.try_out(model, one_word_request(), owners_budget(core))
    except NotActiveError as error:
        return skipped(str(error))
    except OverLimitError as error:
        mend = f"Fund it ({bank.gate.funds.how_to_fund}), or raise that limit."
        return warning(f"{name} was not tried: {error.room.limit} allows too little.", mend)
    except UnpricedError:
        mend = f"Run `automaton config set models.prices.{name} input=1,output=4` with its prices."
        return failed(f"{name} has no known price, so it is not called.", mend)
    except ModelFaultError as error:
        if error.fault is Fault.UNKNOWN_MODEL and (
            line := succession(model, core.settings.models, core.clock.now())
        ):
            return await _retired(core, bank, name, role, line)
        what, mend = _MENDS.get(error.fault, _OTHERWISE)
        # The rest is the provider's own words, which may quote a key or an account.
        status = f" (HTTP {error.complaint.status})" if error.complaint else ""
        detail = f"{name} {what}{status}."
        return failed(detail, mend.format(variable=model.key_variable, role=role))
    except TimeoutError:
        return failed(f"{name} took over {_PATIENCE_SECONDS} seconds.", _MENDS[Fault.OUTAGE][1])
    except AutomatonError:
        mend = (
            "Mend the key and the chain first; then see `models.base_url` and `automaton status`."
        )
        return failed(f"{name} could not be paid for.", mend)
    return ok(f"{name} answered, for {reply.cost}.")


async def _retired(core: Core, bank: Bank, name: str, role: str, line: Succession) -> CheckResult:
    """Try the model that stands in, and name the one to put in the settings."""
    for heir in line.successors:
        if (await model_answers(core, bank, heir, role)).verdict is Verdict.OK:
            shown = publishable(core, heir.name)
            return warning(
                f"{name} is retired. {shown}, which costs no more, answers in its place.",
                f"Make that lasting: `automaton config set models.{role} {shown}`.",
            )
    mend = f"Set `models.{role}` to another."
    if line.dearer:
        mend += f" Its successor {publishable(core, line.dearer.name)} costs more."
    return failed(f"{name} is retired, and no model at its price or less answers.", mend)
