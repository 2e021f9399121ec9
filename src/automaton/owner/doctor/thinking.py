"""Asks each tier's model for one word, paid and booked like any other thought."""

import asyncio
import re

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.inference.billing import Reseller
from automaton.inference.faults import Fault, ModelFaultError
from automaton.inference.metered import Inference
from automaton.inference.models import Model
from automaton.inference.prices import UnpricedError
from automaton.inference.retirement import Succession, succession
from automaton.owner.doctor.findings import (
    Outcome,
    Verdict,
    failed,
    ok,
    publishable,
    skipped,
    warning,
)
from automaton.owner.trial import one_word_request, owners_tab
from automaton.treasury.bank import Bank
from automaton.treasury.gate import NotActiveError
from automaton.treasury.limits import OverLimitError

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


def models_by_roles(core: Core) -> dict[tuple[str, ...], Model]:
    """A model that serves several tiers is paid for once."""
    settings = core.settings.models
    named = {role: name for role in _ROLES if (name := getattr(settings, role))}
    return {
        tuple(role for role in named if named[role] == name): Model(name, settings.base_url)
        for name in named.values()
    }


def _reseller(core: Core, bank: Bank) -> Reseller:
    from automaton.conway.cloud import Conway

    return Conway(core, bank).thinking


async def answers(core: Core, bank: Bank, model: Model, role: str) -> Outcome:
    name = publishable(core, model.name)
    inference = Inference(core, bank, lambda: _reseller(core, bank))
    try:
        bank.treasury.require_active()
        async with asyncio.timeout(_PATIENCE_SECONDS):
            reply = await inference.try_out(model, one_word_request(), owners_tab(core))
    except NotActiveError as error:
        return skipped(str(error))
    except OverLimitError as error:
        mend = f"Fund it ({bank.treasury.funds.how_to_fund}), or raise that limit."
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
        status = re.match(r"HTTP \d{3}", str(error))
        detail = f"{name} {what}{f' ({status[0]})' if status else ''}."
        return failed(detail, mend.format(variable=model.key_variable, role=role))
    except TimeoutError:
        return failed(f"{name} took over {_PATIENCE_SECONDS} seconds.", _MENDS[Fault.OUTAGE][1])
    except AutomatonError:
        mend = (
            "Mend the key and the chain first; then see `models.base_url` and `automaton status`."
        )
        return failed(f"{name} could not be paid for.", mend)
    return ok(f"{name} answered, for {reply.cost}.")


async def _retired(core: Core, bank: Bank, name: str, role: str, line: Succession) -> Outcome:
    """Try the model that stands in, and name the one to put in the settings."""
    for heir in line.heirs:
        if (await answers(core, bank, heir, role)).verdict is Verdict.OK:
            shown = publishable(core, heir.name)
            return warning(
                f"{name} is retired. {shown}, which costs no more, answers in its place.",
                f"Make that lasting: `automaton config set models.{role} {shown}`.",
            )
    mend = f"Set `models.{role}` to another."
    if line.dearer:
        mend += f" Its successor {publishable(core, line.dearer.name)} costs more."
    return failed(f"{name} is retired, and no model at its price or less answers.", mend)
