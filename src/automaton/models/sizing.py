"""Sizes a try: what the model can read, and the output that the window and the money allow."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd
from automaton.models.messages import ModelResponse
from automaton.models.prices import Tariff, listed_window
from automaton.models.request import InferenceRequest
from automaton.models.selection import Model
from automaton.money.limits import OWN_LIMITS, Headroom, Limit, OverLimitError

_LIKELY_TOKEN = re.compile(r"\w+|[^\w\s]+")
_MOST_BYTES_PER_TOKEN = 5
# A count up to this is no sign of a full window: no server that drops text has one so small.
_LEAST_TELLING_COUNT = 1024
_ADVISED_TOKENS = 64_000

LEAST_OUTPUT_TOKENS = 512
MOST_OUTPUT_TOKENS = 32_000
MODEST_OUTPUT_TOKENS = 4096
"""Enough for most replies. A first try gets at least this, if the money covers it."""
GATEWAY_MARKUP, GATEWAY_FEE = Decimal("1.5"), Usd.parse("0.002")

_FIRST_SHARE = Decimal(1) / 3
# No other call draws on these while this one runs.
_UNSHARED = (*OWN_LIMITS, Limit.PACE)
_GATEWAY_GROWTH = 4


class ContextWindows:
    """Knows each model's context window, from the settings, the price list or its server."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def of(self, model: Model) -> int | None:
        given = self._core.settings.models.context_tokens or listed_window(
            model, self._core.clock.now()
        )
        return min(filter(None, (given, self._learned(model))), default=None)

    def learn(self, model: Model, tokens: int) -> None:
        """Remember a window for a day, or until the owner sets another: the server may change."""
        lesson = {
            "tokens": tokens,
            "until": self._core.clock.now() + DAY,
            "setting": self._core.settings.models.context_tokens,
        }
        self._core.database.keep(_key(model), lesson)

    def check(self, model: Model, request: InferenceRequest, counted: int) -> None:
        """Notice from the count of input tokens that a server dropped a part of the request."""
        if not (model.local or model.provider == "ollama") or counted <= _LEAST_TELLING_COUNT:
            return
        lesson = self._core.database.recall(_key(model))
        if lesson and counted > lesson["tokens"]:
            self._core.database.keep(_key(model), None)
            self._core.notices.clear(_key(model))
        earlier = (m.usage.input_tokens for m in request.messages if isinstance(m, ModelResponse))
        window = 1 << (max(counted, *earlier, 0) - 1).bit_length()
        if sent := _tokens_if_over(request, max(window, counted * 5 // 4)):
            self.learn(model, window)
            self._core.notices.tell(
                NoticeKind.FAULT,
                f"{model.name} read only {counted:,} tokens of a request of at least {sent:,}. Its "
                f"server's context window seems to be {window:,} tokens, and it drops the start "
                "of the conversation without saying so. Give it a larger one (for Ollama, start "
                f"it with OLLAMA_CONTEXT_LENGTH={_ADVISED_TOKENS}), then run "
                f"`automaton config set models.context_tokens {_ADVISED_TOKENS}`.",
                dedupe_key=_key(model),
            )

    def _learned(self, model: Model) -> int | None:
        lesson = self._core.database.recall(_key(model))
        if not lesson or lesson["setting"] != self._core.settings.models.context_tokens:
            return None
        return int(lesson["tokens"]) if self._core.clock.now() < lesson["until"] else None


def _key(model: Model) -> str:
    return f"window {model.name} {model.base_url or ''}"


def _tokens_if_over(request: InferenceRequest, bound: int) -> int | None:
    """Count the request's tokens, erring low, so that no tokenizer sets off a false alarm."""
    text = "\n".join(_texts(request))
    by_size = len(text.encode()) // _MOST_BYTES_PER_TOKEN
    if by_size <= bound:
        return None
    tokens = min(by_size, len(_LIKELY_TOKEN.findall(text)))
    return tokens if tokens > bound else None


def _texts(request: InferenceRequest) -> Iterator[str]:
    """Leave out reasoning, which chat templates drop, and all that is not text."""
    for tool in request.tools:
        yield f"{tool['name']} {tool['description']} {json.dumps(tool['parameters'])}"
    yield request.instructions
    for message in request.messages:
        if isinstance(message, ModelResponse):
            yield from (message.text, *(call.arguments for call in message.tool_calls))
        else:
            yield from (part.content for part in message.parts if isinstance(part.content, str))


@dataclass(frozen=True)
class Sizing:
    """Chooses the output limit of a try."""

    tariff: Tariff
    request: InferenceRequest
    ceiling: int
    """The most that the owner and the server allow."""
    window: int | None
    paid_by_limit: bool
    """Whether the limit is charged for, used or not."""

    def limit(self, rooms: list[Headroom], cut_at: int | None) -> int:
        """Size a first try, or one that follows a reply that was cut at `cut_at` tokens."""
        least, tightest = min(self.ceiling, LEAST_OUTPUT_TOKENS), min(rooms)
        if (shortest := self.tariff.worst(self.request.most_tokens, least)) > tightest.left:
            raise OverLimitError(shortest, tightest)
        wanted = min(self.ceiling, self._left_in_window())
        if self.paid_by_limit:
            wanted = min(wanted, cut_at * _GATEWAY_GROWTH if cut_at else MODEST_OUTPUT_TOKENS)
        elif not cut_at and (shared := [r.left for r in rooms if r.limit not in _UNSHARED]):
            # Most of a hold comes back, but meanwhile other work could not pay for its calls.
            fair = self._covered(wanted, min(shared).scaled(_FIRST_SHARE))
            wanted = min(wanted, max(fair, MODEST_OUTPUT_TOKENS))
        return max(self._covered(wanted, tightest.left), least)

    def _left_in_window(self) -> int:
        if self.window is None:
            return self.ceiling
        # Some servers refuse a request whose input and limit together exceed the window.
        read = min(self.request.most_tokens, self.request.likely_tokens * 6 // 5)
        return max(self.window - read, 0)

    def _covered(self, wanted: int, money: Usd) -> int:
        if self.paid_by_limit:
            money = max(money - GATEWAY_FEE, ZERO).scaled(1 / GATEWAY_MARKUP)
        return self.tariff.affordable_output(self.request.most_tokens, wanted, money)
