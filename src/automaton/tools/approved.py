"""Carries out what the owner approved, with no model call."""

import asyncio
import json
import logging

from automaton.core.control import Control
from automaton.core.origin import Origin
from automaton.core.text import excerpt
from automaton.tools.executor import Executor
from automaton.tools.tool import Context, Facilities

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
                context = Context(
                    **vars(self._facilities), origin=Origin.SELF, wake=0, turn=0, approval=approval
                )
                arguments = json.dumps(approval.arguments)
                outcome = await self._executor.run(context, approval.tool, arguments, 0)
                if core.switch.position is not Control.ACTIVE and outcome.refused:
                    break
                with core.database.transaction():
                    approvals.finish(approval, outcome.text)
                    outcome.once_saved()
                log.info("request %s: %s", approval.id, excerpt(outcome.text, 300))
                done = True
        return done
