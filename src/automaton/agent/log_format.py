"""Describes a turn and a tool call, in a line each."""

from pydantic_core import from_json

from automaton.agent.journal import Call, Turn
from automaton.core.text import excerpt


def describe_turn(turn: Turn) -> str:
    line = f"turn {turn.id} ({turn.cause}) {turn.model} ${turn.cost.decimal}"
    line += " (flex)" if turn.service_tier == "flex" else ""
    return f"{line}  {excerpt(turn.text, 200)}".rstrip()


def turn_facts(turn: Turn) -> dict[str, object]:
    named = (
        "wake",
        "job",
        "cause",
        "model",
        "tier",
        "service_tier",
        "stop",
        "input_tokens",
        "cached_tokens",
        "output_tokens",
    )
    facts = {name: getattr(turn, name) for name in named}
    return {"event": "turn", "turn": turn.id, **facts, "cost": turn.cost.decimal}


def call_facts(turn: Turn, call: Call) -> dict[str, object]:
    return {"event": "call", "turn": turn.id, "tool": excerpt(call.name, 40), "effect": call.effect}


def describe_call(call: Call) -> str:
    result = "…" if call.result is None else excerpt(call.result, 80)
    return f"  {excerpt(call.name, 40)} {excerpt(argument_values(call.arguments), 80)} → {result}"


def describe_step(call: Call, most_arguments: int, most_result: int) -> str:
    """Describe a call to the model, which knows it by its arguments as it wrote them."""
    asked = f"{excerpt(call.name, 40)} {excerpt(call.arguments, most_arguments)}"
    result = "[flagged text]" if call.flagged else call.result or ""
    return f"{asked} -> {excerpt(result, most_result)}"


def argument_values(arguments: str) -> str:
    try:
        return " ".join(str(value) for value in from_json(arguments).values())
    except (ValueError, AttributeError):
        return arguments
