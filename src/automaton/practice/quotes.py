"""The gateway's price for a request, fixed before the answer is known."""

from typing import Any

from genai_prices import Usage, calc_price
from pydantic import BaseModel, Field

from automaton.core.clock import utc
from automaton.core.errors import InputError
from automaton.core.money import Usd
from automaton.practice.answers import estimate_tokens
from automaton.practice.http import parse_as

_FLOOR = Usd.parse("0.001")
_USUAL_MAX_TOKENS = 1024


class _Chat(BaseModel, strict=True):
    model: str = Field(min_length=1, max_length=200)
    messages: list[dict[str, Any]] = Field(min_length=1)
    tools: list[Any] | None = None
    max_tokens: int | None = Field(None, gt=0, le=10**7)
    max_completion_tokens: int | None = Field(None, gt=0, le=10**7)
    stream: bool | None = None


def quote(request: dict[str, Any], priced_at: float) -> Usd:
    """The input and a tenth of the longest output, at list price."""
    chat = parse_as(_Chat, request, "request")
    if chat.stream:
        raise InputError("The practice gateway does not stream. Leave out `stream`.")
    longest = chat.max_completion_tokens or chat.max_tokens or _USUAL_MAX_TOKENS
    usage = Usage(
        input_tokens=estimate_tokens([chat.messages, chat.tools or []]), output_tokens=longest // 10
    )
    vendor, _, name = chat.model.rpartition("/")
    for provider in (vendor, None) if vendor else (None,):
        try:
            listed = calc_price(
                usage, name, provider_id=provider, genai_request_timestamp=utc(priced_at)
            )
        except LookupError:
            continue
        return max(_FLOOR, Usd.nearest(listed.total_price))
    return _FLOOR
