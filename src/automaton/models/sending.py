"""Sends one request, once, and watches its reply arrive."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace

from automaton.core.base import Core
from automaton.core.text import excerpt, mask_secrets, storable
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.http_transport import Traffic
from automaton.models.messages import Completion, ModelResponse
from automaton.models.providers import Client, effort_of, lower_effort, request_settings
from automaton.models.records import Attempt
from automaton.models.sdk import host
from automaton.models.sdk.calls import Failure, Outcome, SdkCall
from automaton.models.sdk.link import LinkError
from automaton.models.wire import ModelWire

_LOOK_SECONDS = 0.05
_LAST_REPORT_SECONDS = 1
_READING_SECONDS = 60


class FlexAbandonedError(ModelFaultError):
    """Gives up a flex request before its first token, to ask again at the standard tier."""

    def __init__(self, why: str) -> None:
        super().__init__(Fault.LOST, why)


class SdkLostError(ModelFaultError):
    """Says that the SDKs' process failed during a try, for which no server is to blame."""

    def __init__(self, cause: Exception, traffic: Traffic) -> None:
        fault = Fault.LOST if traffic.sent else Fault.OUTAGE
        super().__init__(fault, f"its SDK failed: {cause}", midway=traffic.started)


class Transmission:
    """Runs one try through the SDK, shows its text as it comes, and ends it if it stalls."""

    def __init__(self, core: Core, client: Client, attempt: Attempt) -> None:
        self.attempt = attempt
        self.traffic = Traffic(attempt.quirks, attempt.model.wire_name, attempt.quirks.streams)
        self._core = core
        self._client = client
        self._settings = core.settings.models
        self._effort = effort_of(attempt, client.reasoning, self._settings)
        self._wire = ModelWire(client.send, self.traffic)

    async def run(self) -> Completion:
        """Send the request and return its reply. Raise ModelFaultError unless it arrives whole."""
        self.attempt.thought.show("")
        reading = asyncio.create_task(self._read())
        try:
            await self._watch(reading)
        finally:
            if not reading.done():
                await self._break_off(reading)
        result = reading.result()
        if isinstance(result, Failure):
            self._show()
            raise self._fault(result)
        return replace(result, lower_effort=lower_effort(self._effort, self._client.reasoning))

    def so_far(self) -> ModelResponse:
        return self._wire.progress.response

    async def _watch(self, reading: asyncio.Task[Completion | Failure]) -> None:
        traffic, settings, budget = self.traffic, self._settings, self.attempt.thought.budget
        waited_for = self.attempt.flex and budget.hurried()
        while not (await asyncio.wait([reading], timeout=_LOOK_SECONDS))[0]:
            self._show()
            now = time.monotonic()
            idle, silent = now - traffic.progressed_at, now - traffic.heard_at
            if self.attempt.flex and not traffic.started:
                if not waited_for and budget.hurried():
                    raise FlexAbandonedError("someone has begun to wait")
                if idle > settings.timeout_seconds / 2:
                    raise FlexAbandonedError("flex was too slow")
            if traffic.mid_passage and not traffic.finished and silent > settings.stall_seconds:
                why = f"its stream stalled for {settings.stall_seconds:g} s"
                raise ModelFaultError(Fault.LOST, why, midway=True)
            # A whole reply is paid for, so it gets longer to be read.
            if idle > settings.timeout_seconds + _READING_SECONDS * traffic.finished:
                why = f"nothing came for {settings.timeout_seconds:g} s"
                raise ModelFaultError(Fault.LOST, why, midway=traffic.started)

    async def _break_off(self, reading: asyncio.Task[Completion | Failure]) -> None:
        """Break the wire, at which the SDK says how far the reply had come."""
        self._wire.cut()
        try:
            if not (await asyncio.wait([reading], timeout=_LAST_REPORT_SECONDS))[0]:
                host.give_up()
        finally:
            if not reading.cancel() and not reading.cancelled():
                reading.exception()  # Why it was broken off is what the caller hears.

    async def _read(self) -> Completion | Failure:
        async with aclosing(self._wire):
            try:
                outcome = await self._ask()
                if self.traffic.buffered:
                    # The reply is here already, in the other form. Nothing is sent again.
                    outcome = await self._ask()
            except (LinkError, OSError) as error:
                raise SdkLostError(error, self.traffic) from None
        self._wire.progress = outcome.progress
        if isinstance(outcome.result, Failure):
            return outcome.result
        if not self.traffic.finished:
            return Failure("LOST", "its stream ended early", None)
        self.attempt.quirks.omits_think_tag = outcome.omits_think_tag
        return outcome.result

    async def _ask(self) -> Outcome:
        attempt, client, request = self.attempt, self._client, self.attempt.thought.request
        call = SdkCall(
            client.endpoint,
            request.without_pictures() if attempt.quirks.blind else request,
            request_settings(attempt, self._effort, client.reasoning, self._settings),
            attempt.max_tokens,
            self.traffic.streaming,
            attempt.quirks.omits_think_tag,
        )
        return await host.ask(call, self._wire)

    def _show(self) -> None:
        self.attempt.thought.show(self._wire.progress.visible_text)

    def _fault(self, failure: Failure) -> ModelFaultError:
        complaint, midway = self.traffic.complaint, self.traffic.started
        fault = Fault[failure.fault]
        if complaint and fault not in (Fault.QUOTA, Fault.TOO_LONG):
            fault = complaint.fault
        if midway and fault in (Fault.OUTAGE, Fault.REJECTED):
            fault = Fault.LOST
        # Providers quote the key that they reject.
        key = self._core.home.secret(self.attempt.model.key_variable)
        labels = {key: "[key]"} if key else {}
        detail = storable(str(complaint or self._wire.own_cause or failure.detail))
        words = mask_secrets(complaint.words, labels) if complaint else ""
        return ModelFaultError(
            fault,
            excerpt(mask_secrets(detail, labels), 240),
            failure.retry_after,
            complaint=complaint,
            server_words=excerpt(words, 230),
            sent=self.traffic.sent,
            midway=midway,
        )
