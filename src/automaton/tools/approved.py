"""Carries out what the owner approved, with no model call."""

import asyncio
import json
import logging

from automaton.core.control import Control
from automaton.core.notices import NoticeKind
from automaton.core.origin import Origin
from automaton.core.text import excerpt
from automaton.tools.executor import Executor
from automaton.tools.tool import Context, Facilities
from automaton.treasury.limits import Cause
from automaton.treasury.tab import Tab

log = logging.getLogger(__name__)


class ApprovedActions:
    def __init__(self, facilities: Facilities, executor: Executor) -> None:
        self._facilities = facilities
        self._executor = executor
        self._one_at_a_time = asyncio.Lock()

    async def carry_out(self) -> bool:
        """Says whether it did anything.

        One that a crash cuts off runs again, and finds the payment that it already made.
        """
        done = False
        core, approvals = self._facilities.core, self._facilities.approvals
        async with self._one_at_a_time:
            approvals.expire()
            while core.switch.position is Control.ACTIVE:
                if (approval := approvals.begin_next()) is None:
                    break
                tab = Tab(
                    Cause.SELF.account,
                    core.settings.pace.max_per_wake,
                    hurried=lambda: False,
                    job=approval.job,
                )
                context = Context(
                    **vars(self._facilities), origin=Origin.SELF, tab=tab, approval=approval
                )
                arguments = json.dumps(approval.arguments)
                outcome = await self._executor.run(context, approval.tool, arguments, 0)
                if core.switch.position is not Control.ACTIVE and outcome.refused:
                    break
                with core.database.transaction():
                    approvals.finish(approval, outcome.text, outcome.exposure)
                    outcome.once_saved()
                    if outcome.refused:
                        text = (
                            f"Request {approval.id} was approved, and then failed. {outcome.text}"
                        )
                        core.notices.tell(NoticeKind.FAULT, excerpt(text, 600))
                log.info("request %s: %s", approval.id, excerpt(outcome.text, 300))
                done = True
        return done
