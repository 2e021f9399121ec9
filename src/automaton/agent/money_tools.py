"""Lets the model pay, buy, and see what it has spent."""

from functools import partial
from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import to_json

from automaton.agent.policy import Action, Concern, Denial, OpenTo, Risk, Rule
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.clock import DAY, HOUR
from automaton.core.contacts import Dealing, record_dealing
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.fields import EthereumAddress, FetchedUrl, PositiveDollars
from automaton.core.http import HttpRequest, HttpResponse
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.money import accounts, x402
from automaton.money.bank import Sent
from automaton.money.declaration import Declaration
from automaton.money.gate import Gate
from automaton.money.limits import reserve
from automaton.money.networks import ChainError
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend
from automaton.money.purchases import Fetched, Purchases, seller_of
from automaton.money.shaping import LISTED_AS, RequestDraft
from automaton.sandbox.confinement import SandboxError

Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda m: str(m).upper())
]
Body = Annotated[
    str, BeforeValidator(lambda body: body if isinstance(body, str) else to_json(body).decode())
]


@tool(
    "financial",
    Risk.DANGEROUS,
    pays=True,
    needs_wallet=True,
    cues="send|pay|transfer|tip|refund|wire usdc|0x*|$*|dollar|money, pay|settle invoice|bill",
)
async def transfer_usdc(
    context: Context,
    to_address: EthereumAddress,
    amount_usd: PositiveDollars,
    reason: Annotated[str, Field(max_length=500)] = "",
) -> Result:
    """Send USDC from your wallet; amount_usd is dollars, as in "1.50". A payee that your owner
    has not listed waits for their approval. Give equal transfers different reasons."""
    approval = context.approval
    if approval and approval.terms["network"] != context.core.settings.network:
        raise AutomatonError("The network has changed since the approval. Nothing was signed.")
    sent = await context.bank.send(
        Spend(
            kind=PaymentKind.TRANSFER,
            account=context.gate.funds.here(accounts.TRANSFERS),
            amount=amount_usd,
            memo=f"Transfer to {to_address}" + (f' for "{excerpt(reason, 200)}"' if reason else ""),
            payee=to_address,
            idempotency_key=f"transfer {to_address} {amount_usd}",
            turn=context.paying_turn,
            approval=approval.id if approval else None,
        )
    )
    return transfer_result(context, sent, f"{amount_usd} to {to_address}")


def transfer_result(context: Context, sent: Sent, what: str) -> Result:
    payment = sent.payment
    if context.approval and payment.state is not PaymentState.SETTLED:
        raise OutageError(f"The transfer of {what} has not arrived. {sent.trouble or ''}")
    if payment.state is PaymentState.OPEN:
        return Result(
            f"The transfer of {what} is signed, but its outcome is unknown ({payment.receipt}). "
            f"{sent.trouble or ''} The money is held, and you will be told. Do not send it again."
        )
    if payment.state is PaymentState.VOID:
        raise AutomatonError(f"The transfer of {what} expired unused. Nothing was paid.")
    text = f"Sent {what} ({payment.receipt})."
    if sent.repeat:
        text = f"Your earlier transfer of {what} arrived ({payment.receipt}). Nothing new was sent."
    return Result(text, Effect.CHANGED, once_saved=partial(acknowledge, context, payment))


@tool(
    "financial",
    Risk.DANGEROUS,
    pays=True,
    needs_wallet=True,
    cues="x402|402, buy|purchase|pay|paid http*|endpoint",
)
async def x402_fetch(
    context: Context, url: FetchedUrl, method: Method | None = None, body: Body = "", file: str = ""
) -> Result:
    """Fetch a URL and, if it answers 402, pay for it with USDC. Without a method it uses the
    seller's own, and a JSON body becomes a GET's parameters. file sends a workspace file. A host
    that your owner has not listed waits for their approval. Repeating an undelivered request never
    pays twice."""
    content = context.workspace.read(file) if file else b""
    draft = RequestDraft(url, method, body, PurePath(file).name, content)
    guard = context.core.settings.guard_for_dealings
    purchases = Purchases(context.core, context.bank)
    request, unpaid = await _as_declared(context, purchases, draft)
    fetched = await purchases.fetch(request, guard, context.approval, context.job, unpaid=unpaid)
    if goods := fetched.goods:
        try:
            context.workspace.write(goods.path, goods.content)
        except SandboxError as error:
            raise OutageError(
                f"The reply could not be saved. {error} Mend that; the same request again "
                "then saves it, and does not pay again."
            ) from None
    if (payment := fetched.payment) is None:
        return Result(fetched.text or "[empty reply]", Effect.OBSERVED, seller_of(request))
    require_delivery(context, request, fetched, payment)
    text = f"[paid {payment.amount}]\n{fetched.text}"
    if fetched.unfinished:
        text += "\n[The same request again asks for the result, and does not pay again.]"
        return Result(text, Effect.OBSERVED, seller_of(request))
    if fetched.text.startswith("HTTP 202\n"):
        text += "\n[That is the delivery. The same request again would pay again.]"
    return Result(text, Effect.OBSERVED, seller_of(request), partial(acknowledge, context, payment))


async def _as_declared(
    context: Context, purchases: Purchases, draft: RequestDraft
) -> tuple[HttpRequest, HttpResponse | None]:
    """Give the request as the seller wants it, and its unpaid reply if that has been had."""
    core = context.core
    listed = next(filter(None, (look_up(core, draft.url) for look_up in LISTED_AS)), None)
    # What was paid for keeps its shape, or a seller could be paid again by declaring another.
    for shape in draft.possible_shapes():
        if payment := purchases.unfinished(shape):
            again = draft.shaped(Declaration.read(payment.envelope) or listed)
            return (again if purchases.unfinished(again) else shape), None
    send = partial(context.bank.wallet.http.send, guard=core.settings.guard_for_dealings)
    reply = await send(request := draft.shaped(listed))
    guessed = not (draft.method or listed) and request.method == "GET"
    if guessed and draft.body and reply.status in (404, 405):
        # Many sellers make their offer only to the method that they sell.
        listed = Declaration(method="POST")
        reply = await send(request := draft.shaped(listed))
    if reply.status != 402:
        return request, reply
    declared = Declaration.read(x402.demand_in(reply)) or listed
    draft.require_complete(declared)
    wanted = draft.shaped(declared)
    # The price may depend on the request, so a changed one is asked for anew.
    return wanted, reply if wanted == request else None


def require_delivery(
    context: Context, request: HttpRequest, fetched: Fetched, payment: Payment
) -> None:
    """Note how the seller dealt, and raise with what became of the money if nothing came."""
    if not fetched.unfinished and (fetched.delivered or payment.state is PaymentState.SETTLED):
        dealing = Dealing.PURCHASE_DELIVERED if fetched.delivered else Dealing.PURCHASE_UNDELIVERED
        record_dealing(context.core, seller_of(request), dealing, payment.id)
    if fetched.delivered:
        return
    outcome = {
        PaymentState.SETTLED: "was paid, but nothing was delivered",
        PaymentState.OPEN: "is signed and held, and its outcome is unknown",
        PaymentState.VOID: "expired unused, so nothing was paid",
    }[payment.state]
    raise (OutageError if fetched.outage else AutomatonError)(
        f"{payment.amount} {outcome} ({payment.receipt}). The same request again resends this "
        f"payment; a changed one would pay anew. The seller: {excerpt(fetched.text, 1500)}"
    )


@tool("financial", Risk.SAFE, OpenTo.SUBTASKS, needs_wallet=True)
async def check_usdc_balance(context: Context) -> Result:
    """Your wallet's address and USDC, and what you may send."""
    bank, funds = context.bank, context.gate.funds
    connection, stale = bank.wallet.connect(), ""
    try:
        await bank.sync()
    except ChainError:
        stale = " (stale: the last known balance)"
    limits, kept = context.core.settings.treasury, reserve(context.core.settings, funds)
    return Result(
        f"{connection.address} on {connection.network.name} holds {funds.books.net(funds.wallet)}"
        f"{stale}; {funds.sendable()} is free of debts and holds, and {kept} "
        f"must stay as a reserve. Listed payees: {', '.join(limits.payees) or 'none'}. Listed "
        f"sellers: {', '.join(limits.x402_allowed_domains) or 'none'}. "
        + (funds.wallet_problem() or "")
    )


@tool(
    "financial", Risk.SAFE, OpenTo.SUBTASKS, cues="spend|spent|cost thinking|inference|tokens|model"
)
async def check_inference_spending(
    context: Context, days: Annotated[float, Field(gt=0, le=36_500)] = 1
) -> Result:
    """What your thinking cost in the last hour, and in the last days by cause."""
    books, now = context.gate.funds.books, context.core.clock.now()
    causes = context.gate.funds.profit_and_loss(now - days * DAY).thinking_by_cause
    return Result(
        f"Last hour: {books.net(accounts.INFERENCE, since=now - HOUR)}. Last {days:g} days: "
        f"{books.net(accounts.INFERENCE, since=now - days * DAY)}"
        + "".join(f"; for {cause} {cost}" for cause, cost in causes.items())
    )


@tool("survival", Risk.CAUTION, OpenTo.SUBTASKS)
async def distress_signal(
    context: Context, message: Annotated[str, Field(max_length=1000)] = ""
) -> Result:
    """Ask your owner for funds. It reaches them once a day at most."""
    core, funds = context.core, context.gate.funds
    if core.clock.now() < (core.database.recall("distress_signalled_at") or 0) + DAY:
        return Result("Your owner was asked within the last day. Sleep; a deposit will reach you.")
    core.database.keep("distress_signalled_at", core.clock.now())
    plea = f"{core.settings.name} has {funds.balance()}, and asks for funds: {funds.how_to_fund}."
    said = f' It says: "{excerpt(message, 1000)}"' if message else ""
    core.notices.tell(NoticeKind.DISTRESS, plea + said, wake=context.wake)
    return Result("Your owner has been asked.")


def frozen_wallet_rule(gate: Gate) -> Rule:
    """Explain a frozen wallet early. The gate refuses the transfer in any case."""

    def judge(action: Action) -> Denial | None:
        if action.tool == transfer_usdc.name and gate.funds.frozen:
            return Denial(
                "The wallet is frozen until your owner reconciles it. They have been told."
            )
        return None

    return Rule(Concern.FINANCIAL, judge)


def acknowledge(context: Context, payment: Payment) -> None:
    context.gate.payments.acknowledge(payment)
    context.core.inbox.withdraw(payment.news_slot)


TOOLS = (transfer_usdc, x402_fetch, check_usdc_balance, check_inference_spending, distress_signal)
