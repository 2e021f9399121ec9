"""Carries out the root's requests at a child's home: the child's half of the protocol."""

import asyncio
import shutil
import sqlite3
from contextlib import closing, suppress
from typing import assert_never

from pydantic import ValidationError

from automaton.agent.constitution import Constitution, digest
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.usd import ZERO
from automaton.features.children.activity import activity_of
from automaton.features.children.family_view import FamilyView
from automaton.features.children.hosts import BEFORE_LAST_PAYOUT, is_born, unborn_mark
from automaton.features.children.inheritance import inherit, inherited_settings
from automaton.features.children.liveness import Liveness
from automaton.features.children.protocol import (
    AllowanceTransfer,
    Birth,
    Challenge,
    Descent,
    Figures,
    ForwardedNotice,
    Halt,
    Payout,
    Proof,
    ReturnFunds,
    RpcReply,
    RpcRequest,
    SyncReport,
    SyncRequest,
    Terms,
    Wire,
    Withdrawal,
)
from automaton.features.persona.public import SoulFile
from automaton.money import bookings
from automaton.money.bank import open_bank
from automaton.money.funds import Funds
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.payment_methods import is_resold
from automaton.runtime import withdrawals
from automaton.runtime.admin import store_key
from automaton.runtime.control import halt_one, resume_one

_MOST_NOTICES = 50
_MOST_NOTICE_CHARACTERS = 4000


def answer(home: Home, text: str, passphrase: str | None = None, clock: Clock | None = None) -> str:
    """Answer a request, from JSON to JSON. It blocks, and runs an event loop of its own."""
    try:
        result = _carry_out(home, RpcRequest.model_validate_json(text), passphrase, clock)
        reply = RpcReply(answer=result.model_dump(mode="json") if result else {})
    except ValidationError as error:
        reply = RpcReply(error=f"That is no errand of this release: {first_problem(error)}")
    except (AutomatonError, sqlite3.Error, OSError) as error:
        reply = RpcReply(error=str(error))
    except Exception as error:
        # A local child's requests run in the root's process, which must outlive its faults.
        reply = RpcReply(error=f"This is a bug in automaton: {error!r}.")
    return reply.model_dump_json()


def _carry_out(
    home: Home, document: RpcRequest, passphrase: str | None, clock: Clock | None
) -> Wire | None:
    request = document.ask
    if isinstance(request, Halt):
        if is_born(home):
            halt_one(home, request.position, clock)
        return None
    if isinstance(request, Birth):
        if not is_born(home):
            _create_home(home, request, passphrase, clock)
        return None
    core = Core(home, clock)
    with closing(core.database):
        if Descent.of(core) is None:
            raise AutomatonError(f"The agent in {home.root} is nobody's child.")
        match request:
            case Challenge():
                return _prove(core, request, passphrase)
            case SyncRequest():
                return _sync(core, request)
            case ReturnFunds():
                _return_funds(core, request)
                return None
            case Withdrawal():
                if request.last:
                    halt_one(home, Control.RETIRED, clock)
                return _pay_out(core, request, passphrase)
            case _:
                assert_never(request)


def _create_home(home: Home, birth: Birth, passphrase: str | None, clock: Clock | None) -> None:
    from automaton.runtime import creation  # It loads the price list, which no other request needs.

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
        resold=is_resold(settings["models.payment"]),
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
        FamilyView(core).update_relatives()
        Liveness(core).note_contact()
    unborn.unlink()


def _prove(core: Core, challenge: Challenge, passphrase: str | None) -> Proof:
    from eth_keys.datatypes import PrivateKey

    keyring, network = Keyring(core, passphrase), core.settings.network
    signature = PrivateKey(keyring.key(network)).sign_msg(challenge.to_sign).to_hex()
    core.audit.record("signature", "proved its wallet to the root")
    return Proof(
        address=keyring.ensure(network),
        signature=signature,
        constitution=_constitution_digest(core),
    )


def _sync(core: Core, request: SyncRequest) -> SyncReport:
    """Take in all that the root has brought, and report back."""
    view, gate = FamilyView(core), Gate(core)
    _move_switch(core, request)
    with core.database.transaction():
        known = view.descendants()
        view.outbox.remove(*request.collected)
        view.keep_descendants(request.descendants)
        view.keep_wallets(request.wallets)
        for message in request.letters:
            if view.outbox.mark_seen(message):
                view.receive(message)
        _apply_decisions(core, request)
        inherit(core, request.terms.settings if request.terms else None, gate.funds.given())
    if request.terms:
        _accept_terms(core, request.terms, request.constitution)
    if request.read_chain:
        asyncio.run(open_bank(core).sync())
    stages = [[each.stage for each in family] for family in (known, request.descendants)]
    if request.letters or request.decisions or request.terms or stages[0] != stages[1]:
        core.process.nudge()
    return _report(core, view, gate, request.notices_after)


def _constitution_digest(core: Core) -> str | None:
    with suppress(AutomatonError):
        return digest(Constitution(core).on_file())
    return None


def _move_switch(core: Core, request: SyncRequest) -> None:
    """Take the family's position, unless the owner has halted this child more strictly."""
    liveness, switch = Liveness(core), core.switch
    if request.by_lineage:
        liveness.note_contact()
    if request.position is not Control.ACTIVE:
        liveness.forget_own_pause()
    by_name = Control.ACTIVE if request.owner_resumes else liveness.halted_by_name
    position = request.position.strictest(by_name)
    lifting = (
        request.release or request.owner_resumes or (request.by_lineage and liveness.paused_itself)
    )
    milder = position.strictest(switch.position) is not position
    if lifting and milder and switch.position is not Control.RETIRED:
        resume_one(core, by_owner=request.owner_resumes)
    liveness.note_halt_by_name(None if by_name is Control.ACTIVE else by_name)
    if position is Control.ACTIVE:
        return
    before = switch.position
    switch.engage(position)
    if switch.position is not before:
        core.audit.record("lineage", f"{switch.position}, with its family")
        core.process.nudge()


def _apply_decisions(core: Core, request: SyncRequest) -> None:
    approvals = Approvals(core)
    waiting = {(each.id, each.action) for each in approvals.live(ApprovalState.PENDING)}
    for decision in request.decisions:
        if (decision.number, decision.action) in waiting:
            approvals.decide(decision.number, approve=decision.approved)


def _accept_terms(core: Core, terms: Terms, replaces: str | None) -> None:
    for variable, key in terms.keys.items():
        if core.home.stored_secret(variable) != key:
            store_key(core, variable, key)
    if _constitution_digest(core) == replaces != digest(terms.constitution):
        Constitution(core).found(terms.constitution)
        core.audit.record("lineage", f"inherited the constitution {digest(terms.constitution)}")


def _report(core: Core, view: FamilyView, gate: Gate, notices_after: int) -> SyncReport:
    gate.survival.review()
    notices = core.notices.after(notices_after, _MOST_NOTICES)
    return SyncReport(
        figures=_figures(core, gate.funds),
        running=core.process.running,
        answering=Liveness(core).answering,
        constitution=_constitution_digest(core),
        settings=inherited_settings(core.settings),
        paying=[p.authorization.payee for p in gate.payments.open(core.settings.network)],
        letters=view.outbox.waiting(),
        notices=[
            ForwardedNotice(id=n.id, kind=n.kind, text=n.text[:_MOST_NOTICE_CHARACTERS])
            for n in notices
        ],
        approvals=Approvals(core).live(ApprovalState.PENDING),
    )


def _figures(core: Core, funds: Funds) -> Figures:
    books, activity = funds.profit_and_loss(), activity_of(core, funds)
    return Figures(
        control=core.switch.position,
        halted_by_owner=Liveness(core).halted_by_name is not Control.ACTIVE,
        balance_micros=funds.balance().micros,
        profit_micros=books.profit.micros,
        play_profit_micros=None if books.play_profit is None else books.play_profit.micros,
        tier=funds.tier(),
        drift=round(1 - SoulFile(core).alignment, 4),
        doing=activity.doing,
        last_step=activity.last_step,
    )


def _return_funds(core: Core, request: ReturnFunds) -> None:
    """Retire, and debit and send the unspent allowance in one transaction."""
    halt_one(core.home, Control.RETIRED, core.clock)
    gate = Gate(core)
    gate.recover()
    with gate.survival.reviewing():
        left, debt = bookings.return_allowance(
            gate.funds, request.heir, with_debt=request.with_debt
        )
        if left or debt:
            returned = AllowanceTransfer(micros=left.micros, returned=True, debt_micros=debt.micros)
            FamilyView(core).send(request.heir, returned)


def _pay_out(core: Core, withdrawal: Withdrawal, passphrase: str | None) -> Payout:
    bank, gas_left = open_bank(core, passphrase), False
    if withdrawal.last:
        if withdrawal.to:
            for send_holdings in BEFORE_LAST_PAYOUT:
                asyncio.run(send_holdings(core, withdrawal.to))
        sent = withdrawals.withdraw_retired(core, withdrawal.to, passphrase)
        gas_left = bool(withdrawal.to) and asyncio.run(withdrawals.holds_real_gas(bank))
    else:
        assert withdrawal.to
        sent = asyncio.run(withdrawals.send_to_owner(bank, withdrawal.to, None))
        core.process.nudge()
    if sent is None:
        return Payout(micros=0, receipt=None, gas_left=gas_left)
    return Payout(
        micros=sent.payment.amount.micros, receipt=sent.payment.receipt, gas_left=gas_left
    )
