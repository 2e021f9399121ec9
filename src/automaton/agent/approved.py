"""Carries out what the owner approved, with no model call."""

import asyncio
import json
import logging

from automaton.agent.executor import Executor, ToolOutcome
from automaton.agent.tool import Context, Resources
from automaton.core.approvals import Approval
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.text import Origin, excerpt
from automaton.money.limits import Budget, Cause
from automaton.money.networks import ChainError, RevertedError
from automaton.money.payments import PaymentKind

log = logging.getLogger(__name__)


class ApprovedActions:
    def __init__(self, resources: Resources, executor: Executor) -> None:
        self._resources = resources
        self._executor = executor
        self._one_at_a_time = asyncio.Lock()

    async def carry_out(self) -> bool:
        """Run those that are due, and say whether any was finished.

        One that a crash or an outage cuts off runs again, and finds the payment that it made.
        """
        done = False
        core, approvals = self._resources.core, self._resources.approvals
        async with self._one_at_a_time:
            approvals.expire()
            self._review_postponed()
            while core.switch.position is Control.ACTIVE:
                if (approval := approvals.begin_next()) is None:
                    break
                outcome = await self._run(approval)
                if core.switch.position is not Control.ACTIVE and outcome.refused:
                    break
                if outcome.error and _is_outage(outcome.error, approval):
                    approvals.postpone(approval, str(outcome.error))
                    self._review_postponed()
                else:
                    self._finish(approval, outcome)
                    done = True
                log.info("request %s: %s", approval.id, excerpt(outcome.text, 300))
        return done

    async def _run(self, approval: Approval) -> ToolOutcome:
        core = self._resources.core
        account = Cause.SELF.account_in(core.jobs.get(approval.job))
        most = core.settings.pace.max_per_wake
        budget = Budget(account, most, hurried=lambda: False, job=approval.job)
        context = Context(
            **vars(self._resources), origin=Origin.SELF, budget=budget, approved_request=approval
        )
        return await self._executor.run(context, approval.tool, json.dumps(approval.arguments), 0)

    def _finish(self, approval: Approval, outcome: ToolOutcome) -> None:
        core = self._resources.core
        with core.database.transaction():
            self._resources.approvals.finish(approval, outcome.text, outcome.exposure)
            outcome.once_saved()
            if outcome.refused:
                text = f"Request {approval.id} was approved, and then failed. {outcome.text}"
                core.notices.tell(NoticeKind.FAULT, excerpt(text, 600))

    def _review_postponed(self) -> None:
        approvals, payments = self._resources.approvals, self._resources.gate.payments
        for approval in approvals.postponed():
            if (payment := payments.by_approval(approval.id)) is None:
                approvals.allow_denial(approval)
            elif payment.acknowledged and payment.kind is not PaymentKind.CLOUD:
                # The agent has asked for the same again, and has seen the outcome.
                approvals.withdraw(approval)


def _is_outage(error: AutomatonError, approval: Approval) -> bool:
    if isinstance(error, ChainError):
        return not isinstance(error, RevertedError)
    # Only a payment is sure to happen once, however often its request is sent.
    return error.passing and "amount" in approval.terms
