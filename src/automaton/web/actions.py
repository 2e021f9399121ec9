"""What the buttons do. Each returns a sentence for the owner."""

from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.money import Usd
from automaton.owner import actions, control, family, memory, oversight, requests, talk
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
        actions.fund(core, amount)
    return f"Granted {amount}."


def approve(home: Home, /, id: Id, fingerprint: str) -> str:
    with opened(home) as core:
        requests.decide_as_shown(core, id, fingerprint, approve=True)
    return f"Request {id} is approved."


def deny(home: Home, /, id: Id, fingerprint: str) -> str:
    with opened(home) as core:
        requests.decide_as_shown(core, id, fingerprint, approve=False)
    return f"Request {id} is denied."


def adopt(home: Home, /, id: Id) -> str:
    with opened(home) as core:
        oversight.apply_proposal(core, id)
    return "That is its genesis now."


def dismiss(home: Home, /, id: Id) -> str:
    with opened(home) as core:
        oversight.dismiss_proposal(core, id)
    return f"Proposal {id} is dismissed."


def revert(home: Home, /, id: Id) -> str:
    with opened(home) as core:
        return f"Reverted change {id}, as change {oversight.revert(core, id, force=False).id}."


def forget(home: Home, /, id: str) -> str:
    with opened(home) as core:
        memory.forget(core, [id])
    return "Forgotten."


def visit(home: Home, /) -> str:
    with opened(home) as core:
        if unreached := family.refresh(core):
            raise AutomatonError(f"Not reached, so the figures are old: {' '.join(unreached)}")
    return "The figures are current."


ACTIONS = by_name(
    pause, stop, resume, say, fund, approve, deny, adopt, dismiss, revert, forget, visit
)
