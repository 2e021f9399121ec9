"""`automaton`, which kills itself at the first step of a lifecycle that it has not yet died at."""

import functools
import os
import signal
import sys
from pathlib import Path

from automaton.agent.constitution import Constitution
from automaton.cli.main import main
from automaton.features.children.family_view import FamilyView
from automaton.features.children.registry import FamilyRegistry
from automaton.money.bank import Bank
from automaton.money.gate import Gate

GRAVES = Path(sys.argv.pop(1))


def die_before(kind, method, label=lambda *_: ""):
    real = getattr(kind, method)

    @functools.wraps(real)
    def once_fatal(self, *arguments, **named):
        grave = GRAVES / f"{method} {label(*arguments)}".strip()
        if not grave.exists():
            grave.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return real(self, *arguments, **named)

    setattr(kind, method, once_fatal)


# Each step has been done by now, and is not yet recorded.
die_before(FamilyRegistry, "move", lambda _, stage, *more: stage)
die_before(FamilyRegistry, "add")
die_before(Constitution, "found")
die_before(Gate, "move_allowance")
die_before(FamilyView, "receive", lambda letter: f"{letter.body.kind} for {letter.recipient[:2]}")
die_before(Bank, "submit", lambda _, payment: payment.kind)
die_before(Bank, "confirm", lambda payment: payment.kind)
main()
