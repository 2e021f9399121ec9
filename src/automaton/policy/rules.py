"""The rules that need no other feature."""

from automaton.policy.engine import Action, Denial, Risk, Rule

MOST_CALLS_PER_TURN = 10


def calls_per_turn(action: Action) -> Denial | None:
    if action.position >= MOST_CALLS_PER_TURN:
        return Denial(f"Only {MOST_CALLS_PER_TURN} calls run in a turn. Make this one again.")
    return None


def forbidden_tools(action: Action) -> Denial | None:
    if action.risk is Risk.FORBIDDEN:
        return Denial(f"{action.tool} is forbidden. If the job needs it, tell your owner.")
    return None


BASIC_RULES: tuple[Rule, ...] = (calls_per_turn, forbidden_tools)
