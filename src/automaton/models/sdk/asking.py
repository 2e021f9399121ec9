"""Runs one try through pydantic-ai, and reports the reply as it arrives."""

import asyncio
import warnings
from functools import lru_cache
from typing import Any

from pydantic_ai import exceptions, messages, models
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.tools import ToolDefinition

from automaton.core.text import storable
from automaton.models.messages import (
    Content,
    Image,
    ModelResponse,
    ToolResult,
    UserMessage,
)
from automaton.models.request import InferenceRequest
from automaton.models.sdk.calls import Failure, FaultName, Outcome, PartialReply, SdkCall, SdkWire
from automaton.models.sdk.clients import client_of, current_wire
from automaton.models.sdk.replies import ReplyReader

# The owner hears of both in plainer words: as an unknown model, and as an estimate in the books.
warnings.filterwarnings("ignore", category=exceptions.DeprecatedModelWarning)
warnings.filterwarnings("ignore", category=exceptions.UsageExtractionFailedWarning)
warnings.filterwarnings("ignore", message="Handling of this .* is not yet implemented")

_REPORT_SECONDS = 0.05


async def ask(call: SdkCall, wire: SdkWire) -> Outcome:
    """Give the reply, or why there is none. To end it early, break the wire."""
    current_wire.set(wire)
    attempt = _Try(call)
    reporting = asyncio.create_task(attempt.report_to(wire))
    try:
        history = _history(call.request)
        response = await attempt.response(history)
        # Before it is tidied: if the stream turns out to have ended early, all of it is paid for.
        arrived = attempt.reader.progress(response)
        completion = attempt.reader.completion(response, history)
        return Outcome(completion, arrived, attempt.reader.omits_think_tag)
    except Exception as error:
        failure = Failure(_fault(error), storable(str(error)), getattr(error, "retry_after", None))
        return Outcome(failure, attempt.progress(), call.omits_think_tag)
    finally:
        reporting.cancel()


class _Try:
    def __init__(self, call: SdkCall) -> None:
        self.reader = ReplyReader(call)
        self._call = call
        self._stream: models.StreamedResponse | None = None
        self._unreported = False

    async def response(self, history: list[messages.ModelMessage]) -> messages.ModelResponse:
        call = self._call
        tools = [_definition(tool) for tool in call.request.tools]
        arguments: dict[str, Any] = {
            "model": client_of(call.endpoint),
            "messages": history,
            "model_settings": call.settings,
            "model_request_parameters": models.ModelRequestParameters(function_tools=tools),
        }
        if call.streaming:
            async with model_request_stream(**arguments) as stream:
                self._stream = stream
                async for _ in stream:
                    self._unreported = True
            response = stream.get()
        else:
            response = await model_request(**arguments)
        details = response.provider_details or {}
        if "error" in (response.finish_reason, details.get("finish_reason")):
            raise ValueError("its server ended it with an error")
        response.state = "complete"
        return response

    async def report_to(self, wire: SdkWire) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if self._unreported:
                self._unreported = False
                await wire.note(self.progress())

    def progress(self) -> PartialReply:
        if self._stream is None:
            return PartialReply(ModelResponse.of(""), "")
        return self.reader.progress(self._stream.get())


def _fault(error: Exception) -> FaultName:
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return "QUOTA"
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return "TOO_LONG"
    if isinstance(error, exceptions.ModelConnectionError) and error.phase in ("pool", "connect"):
        return "OUTAGE"
    if isinstance(error, exceptions.ModelEmptyResponseError):
        return "EMPTY"
    if isinstance(error, exceptions.UserError | exceptions.ModelRequestRejectedError):
        return "REJECTED"
    # Whatever else happened, the request may have arrived and been charged for.
    return "LOST"


def _definition(tool: dict[str, Any]) -> ToolDefinition:
    return ToolDefinition(
        name=tool["name"],
        description=tool["description"],
        parameters_json_schema=tool["parameters"],
        strict=False,
    )


def _history(request: InferenceRequest) -> list[messages.ModelMessage]:
    *earlier, last = request.messages
    assert isinstance(last, UserMessage)
    history = [_request(m) if isinstance(m, UserMessage) else _parsed(m.stored) for m in earlier]
    return [*history, _request(last, request.instructions)]


def _request(message: UserMessage, instructions: str | None = None) -> messages.ModelRequest:
    parts = [
        messages.ToolReturnPart(part.name, _content(part.content), part.call_id)
        if isinstance(part, ToolResult)
        else messages.UserPromptPart(_content(part.content))
        for part in message.parts
    ]
    return messages.ModelRequest(parts, instructions=instructions)


def _content(content: Content) -> str | list[messages.UserContent]:
    if isinstance(content, str):
        return content
    return [
        messages.BinaryContent(each.content, media_type=each.media_type)
        if isinstance(each, Image)
        else each
        for each in content
    ]


@lru_cache(maxsize=1024)
def _parsed(stored: bytes | str) -> messages.ModelMessage:
    """Read a response once, though each later turn sends it again."""
    return messages.ModelMessagesTypeAdapter.validate_json(stored)[0]
