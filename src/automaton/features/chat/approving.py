"""Shows requests for approval in a chat, and keeps what a chat may approve within its limit."""

from dataclasses import dataclass

from automaton.agent.money_tools import transfer_usdc, x402_fetch
from automaton.core.approvals import ApprovalState
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.text import exact
from automaton.core.usd import ZERO, Usd
from automaton.features.chat.channel import Press
from automaton.features.chat.formatting import Span, from_sentences
from automaton.features.chat.store import ChatOutbox
from automaton.runtime.approvals import ApprovalView, open_requests

# Any other approval may leave something that goes on acting or billing.
_ONE_OFF_TOOLS = (transfer_usdc.name, x402_fetch.name)
_SIGNED_TERMS = {"amount", "payee", "network"}
_LONGEST_VALUE = 1000


@dataclass(frozen=True)
class Card:
    """Records that a chat was shown one request, as it then was."""

    id: int
    approval: int
    fingerprint: str
    key: str
    message: str | None
    """Its id in the app, once it has been sent."""


def left_to_approve(core: Core, *, but: int = 0) -> Usd:
    """Give what all chats together may still approve, leaving one request out of the sum."""
    sql = "SELECT coalesce(sum(micros), 0) FROM chat_approvals WHERE at > ? AND approval != ?"
    approved = Usd(core.database.value(sql, core.clock.now() - DAY, but))
    return max(core.settings.treasury.require_confirmation_above - approved, ZERO)


def why_not_here(core: Core, request: ApprovalView) -> str | None:
    """Say why a chat may not approve this request."""
    approval, transfer = request.approval, request.transfer
    where = f"Use `automaton approve {approval.id}` or the dashboard."
    if not transfer or approval.tool not in _ONE_OFF_TOOLS:
        return f"A chat approves only one-off payments. {where}"
    if transfer.amount > (left := left_to_approve(core, but=approval.id)):
        most = core.settings.treasury.require_confirmation_above
        return f"A chat approves at most {most} in 24 hours, and {left} of that is left. {where}"
    return None


def count_approval(core: Core, request: ApprovalView) -> None:
    """Count it against the limit, or raise. This comes first, so that no crash can skip it."""
    with core.database.transaction():
        if reason := why_not_here(core, request):
            raise AutomatonError(f"Request {request.approval.id} is not approved. {reason}")
        assert request.transfer
        sql = "REPLACE INTO chat_approvals (at, approval, micros) VALUES (?, ?, ?)"
        core.database.run(
            sql, core.clock.now(), request.approval.id, request.transfer.amount.micros
        )


def pending(core: Core) -> list[ApprovalView]:
    return [each for each in open_requests(core) if each.approval.state is ApprovalState.PENDING]


class Cards:
    def __init__(self, core: Core, chat: str, outbox: ChatOutbox, prefix: str) -> None:
        self._core = core
        self._database = core.database
        self._chat = chat
        self._outbox = outbox
        self._prefix = prefix

    def open(self) -> list[Card]:
        columns = "id, approval, fingerprint, key, message"
        sql = f"SELECT {columns} FROM chat_cards WHERE chat = ? AND open"
        return self._database.records(Card, sql, self._chat)

    def show_new(self) -> None:
        shown = {card.fingerprint for card in self.open()}
        for request in pending(self._core):
            if request.fingerprint not in shown:
                self.show(request)

    def show(self, request: ApprovalView) -> None:
        core, number = self._core, request.approval.id
        approve, deny = (f"`{self._prefix}{word} {number}`" for word in ("approve", "deny"))
        refusal = why_not_here(core, request)
        how = (
            f"{refusal} {deny} works here."
            if refusal
            else f"You can also type {approve} or {deny}."
        )
        spans = [*_particulars(core, request), *from_sentences(f"\n{how}")]
        with self._database.transaction():
            self._database.insert(
                "chat_cards",
                at=core.clock.now(),
                chat=self._chat,
                approval=number,
                fingerprint=request.fingerprint,
                key=self._outbox.add(spans, buttons=(False,) if refusal else (True, False)),
            )

    def note_sent(self, key: str, message_id: str) -> None:
        sql = "UPDATE chat_cards SET message = ? WHERE chat = ? AND open AND key = ?"
        self._database.run(sql, message_id, self._chat, key)

    def pressed(self, press: Press) -> Card | None:
        """Find the card of a button, if its request still waits as it was shown."""
        outdated = self.outdated()
        for card in self.open():
            named = press.key == card.key or (press.message and press.message == card.message)
            if named and card not in outdated:
                return card
        return None

    def outdated(self) -> list[Card]:
        """List those whose request was decided anywhere, or has expired."""
        if not (cards := self.open()):
            return []
        waiting = {request.fingerprint for request in pending(self._core)}
        return [card for card in cards if card.fingerprint not in waiting]

    def close(self, card: Card) -> None:
        self._database.update("chat_cards", card.id, open=False)


def _particulars(core: Core, request: ApprovalView) -> list[Span]:
    approval, transfer = request.approval, request.transfer
    asks = f"asks to pay {transfer.amount}" if transfer else "asks for approval"
    spans = [
        Span(f"Request {approval.id}: {_line(request.asker)} {asks}", ("b",)),
        Span(f"\nAsked because {_line(approval.reason)}. "),
        Span(f"It expires at {core.zone.minute(approval.expires_at)}.\n"),
    ]
    terms = dict(approval.terms)
    if transfer:
        network, terms = transfer.network, {k: terms[k] for k in terms if k not in _SIGNED_TERMS}
        kind = "real money" if network.real_money else "play money"
        signed = {
            "Amount": f"{transfer.amount} in USDC, {kind}",
            "To": transfer.payee,
            "From": transfer.payer or "its wallet",
            "Network": f"{network.name} (chain {network.chain_id})",
            "Token": network.usdc,
        }
        spans += _section("What would be signed", [*signed.items()])
    else:
        spans += _section("What it would do", [("Action", approval.action)])
    if terms:
        spans += _section("What is pinned down", [*terms.items()])
    call = [("Tool", approval.tool), *approval.arguments.items()]
    return spans + _section("The call, in the agent's words", call)


def _section(heading: str, facts: list[tuple[str, object]]) -> list[Span]:
    lines = "\n".join(f"{_line(name)}: {_line(value)}" for name, value in facts)
    return [Span(f"\n{heading}\n", ("b",)), Span(lines, ("pre",)), Span("\n")]


def _line(value: object) -> str:
    """Keep a value to one line, so that none can pass for another fact."""
    text = exact(value).replace("\n", "\\n")
    more = len(text) - _LONGEST_VALUE
    return f"{text[:_LONGEST_VALUE]}… [{more:,} more characters]" if more > 0 else text
