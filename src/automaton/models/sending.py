"""Sends one request, once, and watches its reply arrive."""

import asyncio
import time
import warnings
from dataclasses import replace
from typing import Any

from pydantic_ai import exceptions, models
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt, mask_secrets, storable
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.http_transport import Traffic, UnreadableReplyError, current_traffic
from automaton.models.providers import effort_of, lower_effort, request_settings
from automaton.models.records import Attempt, Completion
from automaton.models.replies import completion_of, make_storable, visible_text

# The owner hears of both in plainer words: as an unknown model, and as an estimate in the books.
warnings.filterwarnings("ignore", category=exceptions.DeprecatedModelWarning)
warnings.filterwarnings("ignore", category=exceptions.UsageExtractionFailedWarning)
warnings.filterwarnings("ignore", message="Handling of this .* is not yet implemented")

_LOOK_SECONDS = 0.05


class FlexAbandonedError(ModelFaultError):
    """Gives up a flex request before its first token, to ask again at the standard tier."""

    def __init__(self, why: str) -> None:
        super().__init__(Fault.LOST, why)


class Transmission:
    """Runs one try through the SDK, shows its text as it comes, and ends it if it stalls."""

    def __init__(self, core: Core, client: models.Model, attempt: Attempt) -> None:
        self.attempt = attempt
        self.traffic = Traffic(attempt.quirks, attempt.model.wire_name, attempt.quirks.streams)
        self._core = core
        self._client = client
        self._settings = core.settings.models
        self._effort = effort_of(attempt, client.profile, self._settings)
        self._stream: models.StreamedResponse | None = None
        self._unshown = False

    async def run(self) -> Completion:
        """Send the request and return its reply. Raise ModelFaultError unless it arrives whole."""
        self.attempt.thought.show("")
        reading = asyncio.create_task(self._read())
        try:
            await self._watch(reading)
        finally:
            reading.cancel()
            await asyncio.wait([reading])
            failure = None if reading.cancelled() else reading.exception()
        if failure:
            self._show()
            raise self._fault(failure) from failure
        completion = completion_of(reading.result(), self.attempt)
        return replace(completion, lower_effort=lower_effort(self._effort, self._client.profile))

    def so_far(self) -> ModelResponse:
        response = self._stream.get() if self._stream else ModelResponse([])
        make_storable(response)
        return response

    async def _watch(self, reading: asyncio.Task[ModelResponse]) -> None:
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
            if traffic.finished:
                continue
            if traffic.mid_passage and silent > settings.stall_seconds:
                why = f"its stream stalled for {settings.stall_seconds:g} s"
                raise ModelFaultError(Fault.LOST, why, midway=True)
            if idle > settings.timeout_seconds:
                why = f"nothing came for {settings.timeout_seconds:g} s"
                raise ModelFaultError(Fault.LOST, why, midway=traffic.started)

    async def _read(self) -> ModelResponse:
        current_traffic.set(self.traffic)
        try:
            return await self._ask()
        except Exception:
            if self.traffic.buffered is None:
                raise
        # The reply is here already, in the other form. Nothing is sent again.
        return await self._ask()

    async def _ask(self) -> ModelResponse:
        request = self.attempt.thought.request
        settings = request_settings(self.attempt, self._effort, self._client, self._settings)
        tools = models.ModelRequestParameters(function_tools=request.tools)
        arguments: dict[str, Any] = {"model_settings": settings, "model_request_parameters": tools}
        blind = self.attempt.quirks.blind
        messages = request.messages_without_pictures() if blind else request.messages
        if self.traffic.streaming:
            async with model_request_stream(self._client, messages, **arguments) as stream:
                self._stream = stream
                async for _ in stream:
                    self._unshown = True
            response = stream.get()
        else:
            response = await model_request(self._client, messages, **arguments)
        if not self.traffic.finished:
            raise UnreadableReplyError("its stream ended early")
        details = response.provider_details or {}
        if "error" in (response.finish_reason, details.get("finish_reason")):
            raise UnreadableReplyError("its server ended it with an error")
        response.state = "complete"
        return response

    def _show(self) -> None:
        if self._unshown and self._stream and self.attempt.thought.on_text:
            self._unshown = False
            self.attempt.thought.show(storable(visible_text(self._stream.get(), self.attempt)))

    def _fault(self, error: BaseException) -> ModelFaultError:
        complaint, midway = self.traffic.complaint, self.traffic.started
        fault = complaint.fault if complaint else _fault_without_words(error)
        if isinstance(error, exceptions.ModelQuotaExceededError):
            fault = Fault.QUOTA
        elif isinstance(error, exceptions.ModelContextWindowExceededError):
            fault = Fault.TOO_LONG
        elif midway and fault in (Fault.OUTAGE, Fault.REJECTED):
            fault = Fault.LOST
        # Providers quote the key that they reject.
        key = self._core.home.secret(self.attempt.model.key_variable)
        labels = {key: "[key]"} if key else {}
        detail = mask_secrets(storable(str(complaint or _own_cause(error))), labels)
        words = mask_secrets(complaint.words, labels) if complaint else ""
        return ModelFaultError(
            fault,
            excerpt(detail, 240),
            getattr(error, "retry_after", None),
            complaint=complaint,
            server_words=excerpt(words, 230),
            sent=self.traffic.sent,
            midway=midway,
        )


def _fault_without_words(error: BaseException) -> Fault:
    if isinstance(error, exceptions.ModelConnectionError) and error.phase in ("pool", "connect"):
        return Fault.OUTAGE
    if isinstance(error, exceptions.ModelEmptyResponseError):
        return Fault.EMPTY
    if isinstance(error, exceptions.UserError | exceptions.ModelRequestRejectedError):
        return Fault.REJECTED
    # Whatever else happened, the request may have arrived and been charged for.
    return Fault.LOST


def _own_cause(error: BaseException) -> BaseException:
    """Dig out our own error, which the SDKs report as a failed connection."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, UnreadableReplyError | AutomatonError):
        cause = cause.__cause__
    return cause or error
