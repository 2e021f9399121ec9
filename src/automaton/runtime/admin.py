"""Funding, settings and keys. Each works whether or not the process is up."""

import re

from automaton.core.approvals import Approval, Approvals
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.settings_file import set_setting
from automaton.core.text import excerpt, pasted
from automaton.core.usd import Usd
from automaton.models.faults import ModelBackoffs
from automaton.money.facilitator_keys import SIGNING_VARIABLES, checked_signing_key
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.networks import NETWORKS
from automaton.runtime.hooks import BEFORE_NETWORK_CHANGE, FAMILY_CONTROL


def fund(core: Core, amount: Usd) -> None:
    Gate(core).grant(amount)
    core.process.nudge()


def take_back(core: Core, amount: Usd) -> None:
    Gate(core).take_back(amount)
    core.process.nudge()


def decide(core: Core, number: int, *, approve: bool) -> Approval:
    approval = Approvals(core).decide(number, approve=approve)
    if approval.descendant:
        for family in FAMILY_CONTROL:
            family.deliver_decision(core, approval.descendant)
    core.process.nudge()
    return approval


def change_network(core: Core, typed: str, passphrase: str | None) -> None:
    """Makes a key for the new network. The old key and its account stay."""
    old, keyring = core.settings.network, Keyring(core, passphrase)
    if Gate(core).payments.open(old):
        raise AutomatonError(
            f"Payments or orders on {old} are still open. Let the agent run until they are not."
        )
    for check in BEFORE_NETWORK_CHANGE:
        check(core)
    if typed.strip().lower() in (*NETWORKS, "none"):
        keyring.ensure(typed.strip().lower())
    change_setting(core, "network", typed)


def change_setting(core: Core, key: str, typed: str) -> None:
    gate = Gate(core)
    # The write lock keeps two changes at once from losing one of them.
    with core.database.transaction():
        set_setting(core.settings_file, key, typed)
        core.audit.record("owner", f"set {key} to {excerpt(typed, 300)}")
        gate.survival.review()
    _try_again(core)


def checked_key(typed: str) -> str:
    if not re.fullmatch(r"[!-~]{1,4096}", key := pasted(typed)):
        raise InputError("A key is one line of ASCII with no spaces. Copy it again.")
    return key


def store_key(core: Core, variable: str, key: str) -> None:
    if not re.fullmatch(r"[A-Z][A-Z0-9_]*", variable):
        raise InputError("Name the key by its variable, such as OPENAI_API_KEY.")
    key = checked_signing_key(key) if variable in SIGNING_VARIABLES else key
    core.home.store_secret(variable, checked_key(key))
    core.audit.record("owner", f"stored {variable}")
    _try_again(core)


def _try_again(core: Core) -> None:
    """Whatever the owner just did may have mended a model's fault."""
    ModelBackoffs(core).allow_retry()
    core.process.nudge()
