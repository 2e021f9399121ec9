"""Changes what the owner gives an agent: its allowance, its settings and its API keys.

Commands, features and the Python API share these, so each one audits and nudges by itself.
"""

import re

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.schedules import Schedules
from automaton.core.settings_file import set_setting
from automaton.core.text import excerpt, pasted, storable
from automaton.core.usd import Usd
from automaton.models.faults import ModelBackoffs
from automaton.money import accounts
from automaton.money.facilitator_keys import SIGNING_VARIABLES, checked_signing_key
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.networks import NETWORKS
from automaton.runtime.hooks import BEFORE_NETWORK_CHANGE


def fund(core: Core, amount: Usd, *, take_back: bool = False, key: str | None = None) -> bool:
    """Grant allowance, or take some back. Returns False if that was done before under this key."""
    gate, reference = Gate(core), f"fund:{storable(key)}" if key else None
    with core.database.transaction():
        if reference and (earlier := gate.funds.books.entry(reference)):
            if (earlier.amount, earlier.credit == accounts.ALLOWANCE) != (amount, take_back):
                raise InputError(
                    f"That key was used for something else: {earlier.memo.lower()}, "
                    f"{earlier.amount}. Nothing was changed. Give a new key."
                )
            return False
        (gate.take_back if take_back else gate.grant)(amount, reference)
    core.process.nudge()
    return True


def change_network(core: Core, typed: str, passphrase: str | None) -> None:
    """Move the wallet to another network, with a new key. The old key and its account stay."""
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


def change_setting(core: Core, key: str, typed: str) -> str:
    """Change one setting, and say which schedules that has moved."""
    gate, schedules = Gate(core), Schedules(core)
    # The write lock keeps two changes at once from losing one of them.
    with core.database.transaction():
        set_setting(core.settings_file, key, typed)
        core.audit.record("owner", f"set {key} to {excerpt(typed, 300)}")
        gate.survival.review()
        moved = schedules.follow_zone()
    _retry_models(core)
    return moved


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
    _retry_models(core)


def _retry_models(core: Core) -> None:
    """End any wait after a model's fault, which the owner may just have mended."""
    ModelBackoffs(core).allow_retry()
    core.process.nudge()
