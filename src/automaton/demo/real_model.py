"""Puts a real model behind the demo's gateway.

Its bill is real although the agent's money is not, so it goes through the gate of a second home,
whose whole allowance is the cap.
"""

from collections.abc import Callable
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.money import Usd
from automaton.demo import stand_in
from automaton.inference.metered import Inference
from automaton.inference.request import Request
from automaton.owner.creation import Blueprint, create, unmet_needs
from automaton.owner.wallet import open_bank
from automaton.practice.answers import completion
from automaton.treasury.limits import Cause
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier


class RealModel:
    def __init__(self, home: Home, name: str, cap: Usd, narrate: Callable[[str], None]) -> None:
        core = create(home, Blueprint("Meter", "Pays the real bill.", name, cap, name, name))
        if needs := unmet_needs(core):
            raise AutomatonError(
                f"The demo needs {name} to have a list price, and its key in the environment. "
                + needs[0].partition(":")[0]
            )
        self._inference = Inference(core, open_bank(core))
        self._narrate = narrate
        self._replaced = False
        self.tab = Tab(Cause.OWNER.account, cap)

    async def answer(self, chat: dict[str, Any]) -> dict[str, Any]:
        if not self._replaced:
            try:
                reply = await self._inference.think(_request(chat), Tier.CRITICAL, self.tab)
            except AutomatonError as error:
                self._narrate(f"From here on the stand-in answers. {error}")
                self._replaced = True
            else:
                said = reply.response
                calls = [(c.tool_call_id, c.tool_name, str(c.args)) for c in said.tool_calls]
                return completion(chat, said.text, calls)
        return await stand_in.answer(chat)


def _request(chat: dict[str, Any]) -> Request:
    instructions, *messages = chat["messages"]
    tools = [tool["function"] for tool in chat["tools"]]
    return Request.of(instructions["content"], tools, _converted(messages))


def _converted(messages: list[dict[str, Any]]) -> list[ModelMessage]:
    converted: list[ModelMessage] = []
    names: dict[str, str] = {}
    for message in messages:
        text = message.get("content") or ""
        if message["role"] == "assistant":
            calls = [
                ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
                for call in message.get("tool_calls", [])
            ]
            names |= {call.tool_call_id: call.tool_name for call in calls}
            converted.append(ModelResponse([TextPart(text), *calls] if text else calls))
        elif call_id := message.get("tool_call_id"):
            converted.append(ModelRequest([ToolReturnPart(names[call_id], text, call_id)]))
        else:
            converted.append(ModelRequest([UserPromptPart(text)]))
    return converted
