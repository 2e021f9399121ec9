"""Shows requests for approval in full, and carries out the owner's decisions on them."""

import hashlib
from dataclasses import dataclass

from automaton.core.approvals import Approval, Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.money.keys import Keyring
from automaton.money.networks import NETWORKS, Network
from automaton.runtime.hooks import FAMILY_CONTROL


@dataclass(frozen=True)
class TransferView:
    """Holds what an EIP-3009 authorization would say, but for its nonce and times."""

    amount: Usd
    payer: str | None
    payee: str
    network: Network


@dataclass(frozen=True)
class ApprovalView:
    approval: Approval
    asker: str
    """The agent's name, or a descendant's."""
    transfer: TransferView | None

    @property
    def fingerprint(self) -> str:
        """Hash all that is shown, except what changes while the request waits."""
        fixed = vars(self.approval) | {"state": None, "expires_at": None}
        return hashlib.sha256(ascii((fixed, self.asker, self.transfer)).encode()).hexdigest()


def open_requests(core: Core) -> list[ApprovalView]:
    """List the requests that wait for a decision, and those approved but not yet done."""
    states = (ApprovalState.PENDING, ApprovalState.APPROVED, ApprovalState.UNDER_WAY)
    return [_in_full(core, each) for each in Approvals(core).live(*states)]


def decide(core: Core, number: int, *, approve: bool) -> Approval:
    """Record the decision, and tell whoever asked: this agent, or a descendant."""
    approval = Approvals(core).decide(number, approve=approve)
    if approval.descendant:
        for family in FAMILY_CONTROL:
            family.deliver_decision(core, approval.descendant)
    core.process.nudge()
    return approval


def decide_as_shown(core: Core, number: int, fingerprint: str, *, approve: bool) -> Approval:
    """Decide only if the request is as shown. After a restore, its number may name another."""
    request = next((each for each in open_requests(core) if each.approval.id == number), None)
    if request is None or request.fingerprint != fingerprint:
        raise AutomatonError(
            f"Request {number} no longer waits as it was shown, so nothing was decided. Look again."
        )
    return decide(core, number, approve=approve)


def _in_full(core: Core, approval: Approval) -> ApprovalView:
    asker, payer = core.settings.name, None
    if approval.descendant:
        [family] = FAMILY_CONTROL
        asker, payer = family.identify(core, approval.descendant)
    match approval.terms:
        case {"amount": amount, "payee": payee, "network": network} if network in NETWORKS:
            if not approval.descendant:
                payer = Keyring(core).addresses().get(network)
            transfer = TransferView(Usd.parse(amount), payer, payee, NETWORKS[network])
            return ApprovalView(approval, asker, transfer)
    return ApprovalView(approval, asker, None)
