"""The owner's hand at a child's place: carries out the root's errands there."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from typing import assert_never

from pydantic import ValidationError

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem
from automaton.core.home import Home
from automaton.core.money import ZERO
from automaton.ledger import accounts
from automaton.lineage.birth_mark import is_born, unborn_mark
from automaton.lineage.errands import (
    Bequest,
    Birth,
    Challenge,
    Descent,
    Errand,
    Halt,
    Payout,
    Proof,
    Reply,
    Visit,
    Withdrawal,
)
from automaton.lineage.inheritance import inherit
from automaton.lineage.kin import Kin
from automaton.lineage.letters import Allowance, Wire
from automaton.lineage.presence import Presence
from automaton.owner import wallet
from automaton.owner.reception import constitution_on_file, receive
from automaton.owner.switching import halt_one
from automaton.persona.constitution import Constitution
from automaton.treasury.gate import Treasury
from automaton.wallet.keys import Keyring
from automaton.wallet.proof import sign_proof


def answer(
    home: Home, errand: str, passphrase: str | None = None, clock: Clock | None = None
) -> str:
    """From JSON to JSON. It blocks, and runs an event loop of its own."""
    try:
        result = _carry_out(home, Errand.model_validate_json(errand), passphrase, clock)
        reply = Reply(answer=result.model_dump(mode="json") if result else {})
    except ValidationError as error:
        reply = Reply(error=f"That is no errand of this release: {first_problem(error)}")
    except (AutomatonError, sqlite3.Error, OSError) as error:
        reply = Reply(error=str(error))
    except Exception as error:
        # A local child's errands run in the root's process, which must outlive its faults.
        reply = Reply(error=f"This is a bug in automaton: {error!r}.")
    return reply.model_dump_json()


def _carry_out(
    home: Home, errand: Errand, passphrase: str | None, clock: Clock | None
) -> Wire | None:
    ask = errand.ask
    if isinstance(ask, Halt):
        if is_born(home):
            halt_one(home, ask.position, clock)
        return None
    if isinstance(ask, Birth):
        if not is_born(home):
            _deliver(home, ask, passphrase, clock)
        return None
    core = Core(home, clock)
    with closing(core.database):
        if Descent.of(core) is None:
            raise AutomatonError(f"The agent in {home.root} is nobody's child.")
        match ask:
            case Challenge():
                return _prove(core, ask, passphrase)
            case Visit():
                return receive(core, ask)
            case Bequest():
                _bequeath(core, ask)
                return None
            case Withdrawal():
                if ask.last:
                    halt_one(home, Control.RETIRED, clock)
                return _pay_out(core, ask, passphrase)
            case _:
                assert_never(ask)


def _deliver(home: Home, birth: Birth, passphrase: str | None, clock: Clock | None) -> None:
    from automaton.owner import creation  # It loads the price list, which no other errand needs.

    unborn, settings = unborn_mark(home), birth.terms.settings
    if unborn.exists():
        home.settings.unlink(missing_ok=True)
        for folder in (home.private, home.self_folder):
            shutil.rmtree(folder, ignore_errors=True)
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    creation.require_vacant(home)
    unborn.touch()
    blueprint = creation.Blueprint(
        name=birth.name,
        genesis=birth.genesis,
        model=settings["models.high"],
        base_url=settings["models.base_url"],
        resold=settings["models.payment"] == "conway",
        budget=ZERO,
        network=birth.network,
        passphrase=passphrase,
        keys=birth.terms.keys,
    )
    core = creation.create(home, blueprint, clock)
    with closing(core.database):
        inherit(core, settings, ZERO)
        Constitution(core).found(birth.terms.constitution)
        birth.descent.keep_in(core)
        Kin(core).tell_treasury()
        Presence(core).hear()
    unborn.unlink()


def _prove(core: Core, challenge: Challenge, passphrase: str | None) -> Proof:
    keyring, network = Keyring(core, passphrase), core.settings.network
    signature = sign_proof(keyring.key(network), challenge.nonce)
    core.audit.record("signature", "proved its wallet to the root")
    return Proof(
        address=keyring.ensure(network),
        signature=signature,
        constitution=constitution_on_file(core),
    )


def _bequeath(core: Core, bequest: Bequest) -> None:
    halt_one(core.home, Control.RETIRED, core.clock)
    treasury = Treasury(core)
    treasury.recover()
    funds, owed = treasury.funds, accounts.owed_to_owner(treasury.funds.network)
    with treasury.survival.reviewing():
        left = funds.unspent_allowance()
        memo = f"Returned to {bequest.heir}"
        # A debt of its own child's, whose USDC it has not yet seen arrive.
        inherited = funds.here(accounts.INHERITED_DEBT)
        funds.books.enter(-funds.books.net(inherited), debit=inherited, credit=owed, memo=memo)
        debt = -funds.books.net(owed) if bequest.with_debt else ZERO
        funds.books.enter(left, debit=accounts.TAKEN_BACK, credit=accounts.ALLOWANCE, memo=memo)
        funds.books.enter(debt, debit=owed, credit=funds.here(accounts.WITHDRAWALS), memo=memo)
        if left or debt:
            returned = Allowance(micros=left.micros, returned=True, debt_micros=debt.micros)
            Kin(core).write(bequest.heir, returned)


def _pay_out(core: Core, withdrawal: Withdrawal, passphrase: str | None) -> Payout:
    bank, gas_left = wallet.open_bank(core, passphrase), False
    if withdrawal.last:
        if withdrawal.to and core.home.stored_secret("CONWAY_API_KEY"):
            from automaton.owner.conway import return_credits

            asyncio.run(return_credits(core, withdrawal.to))
        sent = wallet.empty(core, withdrawal.to, passphrase)
        gas_left = bool(withdrawal.to) and asyncio.run(wallet.holds_real_gas(bank))
    else:
        assert withdrawal.to
        sent = asyncio.run(wallet.send_to_owner(bank, withdrawal.to, None))
        core.process.nudge()
    if sent is None:
        return Payout(micros=0, receipt=None, gas_left=gas_left)
    return Payout(
        micros=sent.payment.amount.micros, receipt=sent.payment.receipt, gas_left=gas_left
    )
