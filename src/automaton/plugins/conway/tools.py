"""Declares the tools that the model has while there is a Conway key."""

from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Function, Result, Tool, tool
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.fields import EthereumAddress, Host, PositiveDollars
from automaton.core.text import excerpt
from automaton.money import accounts
from automaton.money.payments import PaymentKind, PaymentState, Spend
from automaton.plugins.conway.cloud import Conway
from automaton.plugins.conway.domains import RecordType
from automaton.plugins.conway.leases import Holder
from automaton.plugins.conway.sandboxes import NAME_PATTERN, SandboxRequest
from automaton.sandbox.shell import without_secrets
from automaton.sandbox.vault import Vault

Text = Annotated[str, Field(max_length=2000)]
_SENDER = "Conway"


class ConwayTools:
    def __init__(self, conway: Conway) -> None:
        self._conway = conway

    def all(self) -> list[Tool]:
        looking: list[Function] = [self.list_models, self.list_sandboxes, self.search_domains]
        changing: list[Function] = [self.delete_sandbox, self.manage_dns]
        paying: list[Function] = [
            self.topup_credits,
            self.transfer_credits,
            self.create_sandbox,
            self.register_domain,
        ]
        return [
            *map(tool("conway", Risk.SAFE, OpenTo.SUBTASKS), looking),
            tool("conway", Risk.CAUTION, OpenTo.SUBTASKS)(self.sandbox_exec),
            *map(tool("conway", Risk.DANGEROUS, OpenTo.SUBTASKS), changing),
            *map(tool("financial", Risk.DANGEROUS, pays=True), paying),
        ]

    async def list_models(self, context: Context) -> Result:
        """The models that Conway serves, with dollars per million tokens in and out."""
        listed = await self._conway.client.models()
        lines = (f"{each.id}: {each.input or '?'} in, {each.output or '?'} out" for each in listed)
        return Result("\n".join(lines) or "None.", Effect.OBSERVED, _SENDER)

    async def topup_credits(self, context: Context, amount_usd: PositiveDollars) -> Result:
        """Turn 5, 25, 100, 500, 1000 or 2500 dollars of USDC into Conway credits, for good. It
        waits for your owner's approval. Credits to think on are topped up without this."""
        turn, approval = context.paying_turn, context.approval
        payment = context.gate.payments.by_approval(approval.id) if approval else None
        payment = payment or await self._conway.top_ups.buy(
            amount_usd, PaymentKind.CLOUD, approval=approval, turn=turn
        )
        assert payment
        if not (payment.acknowledged or payment.reply):
            if approval and payment.state is not PaymentState.SETTLED:
                raise OutageError(f"Conway has not taken the {amount_usd} ({payment.receipt}).")
            return Result(
                f"{amount_usd} is signed ({payment.receipt}), and its credits have not arrived. "
                "Do not repeat it."
            )
        return Result(f"You now have {self._conway.credits.booked} of credits.", Effect.CHANGED)

    async def transfer_credits(
        self,
        context: Context,
        to_address: EthereumAddress,
        amount_usd: PositiveDollars,
        reason: Annotated[str, Field(max_length=500)] = "",
    ) -> Result:
        """Give Conway credits to another account, in whole cents. A payee that your owner has not
        listed waits for their approval."""
        conway, idempotency_key = self._conway, f"credits {to_address} {amount_usd}"
        spend = Spend(
            PaymentKind.CLOUD,
            context.gate.funds.here(accounts.TRANSFERS),
            amount_usd,
            f"Credits for {to_address}" + (f' for "{excerpt(reason, 200)}"' if reason else ""),
            to_address,
            idempotency_key,
            turn=context.paying_turn,
        )
        text = f"Your earlier {amount_usd} to {to_address} arrived. Nothing new was sent."
        if await conway.send_credits(spend, reason, context.approval):
            text = f"Sent {amount_usd} of credits to {to_address}."
        return Result(
            text, Effect.CHANGED, once_saved=partial(conway.purchases.acknowledge, idempotency_key)
        )

    async def list_sandboxes(self, context: Context) -> Result:
        """Your Conway sandboxes, and the sizes that can be rented."""
        client = self._conway.client
        own = (each for each in await client.sandboxes() if self._is_own(each.id))
        lines = [f"{each.id} {each.name}: {each.status}" for each in own]
        sizes = "; ".join(map(str, await client.sizes()))
        return Result(
            "\n".join([*(lines or ["You have none."]), f"Sizes: {sizes}"]), Effect.OBSERVED, _SENDER
        )

    async def create_sandbox(
        self,
        context: Context,
        name: Annotated[str, Field(pattern=NAME_PATTERN)] = "sandbox",
        vcpu: Annotated[int, Field(ge=1)] = 1,
        memory_mb: Annotated[int, Field(ge=1)] = 512,
        disk_gb: Annotated[int, Field(ge=1)] = 5,
    ) -> Result:
        """Rent a Linux machine from Conway, for credits each month. It waits for your owner's
        approval. The same name again gives the same machine."""
        request = SandboxRequest(name, Holder.AGENT, vcpu, memory_mb, disk_gb)
        rented = await self._conway.sandboxes.rent(
            request, approval=context.approval, turn=context.paying_turn
        )
        return Result(f"{name} is the sandbox {rented}. Use it with sandbox_exec.", Effect.CHANGED)

    async def sandbox_exec(
        self,
        context: Context,
        sandbox_id: Text,
        command: str,
        timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120,
    ) -> Result:
        """Run a shell command in a sandbox that you rented, on a copy of your workspace. Changed
        files up to 2 MB come back. No process outlives the command."""
        self._require_own(sandbox_id)
        done = await self._conway.shell.run_in(sandbox_id, command, timeout_seconds)
        done = without_secrets(done, Vault(context.core.home).read())
        return Result(done.report or "[no output]", Effect.OBSERVED, failed=not done.succeeded)

    async def delete_sandbox(self, context: Context, sandbox_id: Text) -> Result:
        """Delete a sandbox that you rented, with its files. Nothing is refunded."""
        self._require_own(sandbox_id)
        await self._conway.sandboxes.delete(sandbox_id)
        return Result("Deleted.", Effect.CHANGED)

    async def search_domains(self, context: Context, query: Text, tlds: Text = "") -> Result:
        """Which domains are free, and their prices for a year. tlds is as in "com,ai"."""
        lines = (
            f"{each.domain}: {each.registration or '?'}, renewal {each.renewal or '?'}"
            if each.available
            else f"{each.domain}: taken"
            for each in await self._conway.domains.search(query, tlds)
        )
        return Result("\n".join(lines) or "None.", Effect.OBSERVED, _SENDER)

    async def register_domain(
        self, context: Context, domain: Host, years: Annotated[int, Field(ge=1, le=10)] = 1
    ) -> Result:
        """Buy a domain with USDC. It waits for your owner's approval."""
        turn = context.paying_turn
        payment = await self._conway.domains.register(domain, years, context.approval, turn)
        return Result(
            f"{domain} is yours, for {payment.amount}.",
            Effect.CHANGED,
            once_saved=partial(context.gate.payments.acknowledge, payment),
        )

    async def manage_dns(
        self,
        context: Context,
        action: Literal["list", "add", "delete"],
        domain: Host,
        type: Annotated[RecordType, BeforeValidator(lambda t: str(t).upper())] | None = None,
        host: Text = "@",
        value: Text = "",
        ttl: Annotated[int, Field(ge=300, le=86_400)] = 3600,
        priority: Annotated[int, Field(ge=0, le=65_535)] | None = None,
        record_id: Text = "",
    ) -> Result:
        """List a domain's DNS records, add one (type, host, value) or delete one (record_id)."""
        domains = self._conway.domains
        if action == "list":
            lines = (
                f"{r.id}: {r.type} {r.host} {r.value} {r.ttl}"
                for r in await domains.records(domain)
            )
            return Result("\n".join(lines) or "None.", Effect.OBSERVED, _SENDER)
        if action == "add" and type and value:
            record = await domains.add_record(domain, type, host, value, ttl, priority)
            return Result(f"Added as {excerpt(record, 100)}.", Effect.CHANGED)
        if action == "delete" and record_id:
            await domains.delete_record(domain, record_id)
            return Result("Deleted.", Effect.CHANGED)
        raise AutomatonError("add needs type and value, and delete needs record_id.")

    def _is_own(self, sandbox: str) -> bool:
        return self._conway.leases.holder_of(sandbox) is Holder.AGENT

    def _require_own(self, sandbox: str) -> None:
        if not self._is_own(sandbox):
            raise AutomatonError(f"You did not rent {sandbox[:80]!r}. See list_sandboxes.")
