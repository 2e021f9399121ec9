"""What the buttons do. Each returns a sentence for the owner."""

from automaton.agent import talk
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children import control as children_admin
from automaton.features.memory import admin as memory_admin
from automaton.features.persona import admin as persona_admin
from automaton.runtime import admin, approvals, control
from automaton.web.handlers import Id, by_name, opened


def pause(home: Home, /) -> str:
    return f"The agent is {control.halt(home, Control.PAUSED)}. It thinks and spends nothing."


def stop(home: Home, /) -> str:
    return f"The agent is {control.halt(home, Control.STOPPED)}."


def resume(home: Home, /) -> str:
    with opened(home) as core:
        control.resume(core)
        return "Resumed." if core.process.running else "Resumed. Start it with `automaton run`."


def say(home: Home, /, text: str) -> str:
    with opened(home) as core:
        talk.say(core, text)
    return ""


def fund(home: Home, /, usd: str) -> str:
    amount = Usd.parse_positive(usd)
    with opened(home) as core:
        admin.fund(core, amount)
    return f"Granted {amount}."


def approve(home: Home, /, id: Id, fingerprint: str) -> str:
    with opened(home) as core:
        approvals.decide_as_shown(core, id, fingerprint, approve=True)
    return f"Request {id} is approved."


def deny(home: Home, /, id: Id, fingerprint: str) -> str:
    with opened(home) as core:
        approvals.decide_as_shown(core, id, fingerprint, approve=False)
    return f"Request {id} is denied."


def adopt(home: Home, /, id: Id) -> str:
    with opened(home) as core:
        persona_admin.apply_proposal(core, id)
    return "That is its genesis now."


def dismiss(home: Home, /, id: Id) -> str:
    with opened(home) as core:
        persona_admin.dismiss_proposal(core, id)
    return f"Proposal {id} is dismissed."


def revert(home: Home, /, id: Id) -> str:
    with opened(home) as core:
        return f"Reverted change {id}, as change {persona_admin.revert(core, id, force=False).id}."


def forget(home: Home, /, id: str) -> str:
    with opened(home) as core:
        memory_admin.forget(core, [id])
    return "Forgotten."


def visit(home: Home, /) -> str:
    with opened(home) as core:
        if unreached := children_admin.refresh(core):
            raise AutomatonError(f"Not reached, so the figures are old: {' '.join(unreached)}")
    return "The figures are current."


ACTIONS = by_name(
    pause, stop, resume, say, fund, approve, deny, adopt, dismiss, revert, forget, visit
)
