"""Runs every tool call: checks its arguments and the policy, audits it, bounds its result."""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from automaton.agent.catalogue import Catalogue
from automaton.agent.coercion import coerced_arguments
from automaton.agent.outputs import STUB, clipped
from automaton.agent.pictures import MOST_PICTURES_AT_ONCE, Picture
from automaton.agent.policy import (
    CALL_TERM,
    DISPATCHER,
    Action,
    AskOwner,
    Concern,
    Denial,
    Rule,
    decide,
    not_for_strangers,
)
from automaton.agent.screening import screened, warned
from automaton.agent.tool import Context, Effect, Result, Tool
from automaton.core.approvals import ApprovalNeededError
from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem
from automaton.core.text import Exposure, Origin, excerpt, storable
from automaton.money.limits import OverLimitError

log = logging.getLogger(__name__)

_MOST_ARGUMENT_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class ToolOutcome:
    text: str
    effect: Effect
    fingerprint: str
    """Equal for calls that did, saw or were refused the same thing."""
    exposure: Exposure = Exposure.NONE
    once_saved: Callable[[], None] = lambda: None
    failed: bool = False
    error: AutomatonError | None = None
    """What the tool raised."""
    pictures: tuple[Picture, ...] = ()

    @property
    def refused(self) -> bool:
        return self.effect is Effect.REFUSED


class _DeniedError(AutomatonError):
    """Refuses a call in our own words alone, which need no screening."""


class Executor:
    def __init__(self, catalogue: Catalogue, rules: Sequence[Rule]) -> None:
        self._catalogue = catalogue
        self._rules = rules

    async def run(self, context: Context, name: str, arguments: str, position: int) -> ToolOutcome:
        raised = None
        try:
            result = await self._dispatch(context, name, _parse(arguments), position)
        except _DeniedError as error:
            result = Result(f"Error: {error}", Effect.REFUSED, quoted="")
        except AutomatonError as error:
            result, raised = Result(f"Error: {error}", Effect.REFUSED), error
        except sqlite3.Error:
            raise
        except Exception as error:
            log.debug("%s failed", name, exc_info=True)
            result = Result(f"Error: {name} failed: {error!r}", Effect.REFUSED)
        text = storable(result.text)
        asked = f"{name}\0" if result.effect is Effect.REFUSED else f"{name}\0{arguments}\0"
        evidence = hashlib.sha256(asked.encode())
        evidence.update(text.encode())  # Apart, since the text may be many megabytes.
        evidence.update(repr(result.pictures).encode() if result.pictures else b"")
        fingerprint = evidence.hexdigest()[:32]
        text, exposure = screened(
            context.core,
            clipped(text, context.workspace, _file_name(context, position)),
            f"the result of {excerpt(name, 40)}",
            # An error can quote a seller or a file.
            outside=result.effect in (Effect.OBSERVED, Effect.REFUSED) and result.quoted != "",
            sender=result.sender,
            quoted=result.quoted,
        )
        failed = result.failed or result.effect is Effect.REFUSED
        if result.exposure is Exposure.SUSPECT and exposure is not Exposure.SUSPECT:
            text = warned(text, "its writer read such text")
        exposure = max(exposure, result.exposure)
        pictures = result.pictures[:MOST_PICTURES_AT_ONCE]
        return ToolOutcome(
            text, result.effect, fingerprint, exposure, result.once_saved, failed, raised, pictures
        )

    async def _dispatch(
        self, context: Context, name: str, given: dict[str, Any], position: int
    ) -> Result:
        if context.origin is Origin.STRANGER:
            self._require_built_in(context, name, given)
        if name != DISPATCHER:
            return await self._call(context, self._catalogue.find(name), given, position)
        if "name" not in given:
            names = ", ".join(self._catalogue.other_names())
            raise AutomatonError(f"{DISPATCHER} needs the name of a tool: {names}.")
        tool, inner = self._catalogue.find(str(given["name"])), given.get("arguments")
        # Many models put the arguments beside the name.
        beside = {
            k: v for k, v in given.items() if k not in ("name", "arguments") and v is not None
        }
        if inner is None and not beside and tool.arguments.model_fields:
            own = tool in self._catalogue.built_in
            return Result(tool.usage, Effect.OBSERVED, quoted="" if own else None)
        inner = _parse(inner if isinstance(inner, str) else json.dumps(inner or {}))
        return await self._call(context, tool, beside | inner, position)

    def _require_built_in(self, context: Context, name: str, given: dict[str, Any]) -> None:
        """Refuse any other tool before a list, a usage or a hint could describe it."""
        wanted = str(given.get("name", name)) if name == DISPATCHER else name
        if all(tool.name != wanted for tool in self._catalogue.built_in):
            reason = not_for_strangers(excerpt(wanted, 64)).reason
            _record(context, f"deny ({Concern.AUTHORITY}: {reason})", name, given, denial=True)
            raise AutomatonError(reason)

    async def _call(
        self, context: Context, tool: Tool, given: dict[str, Any], position: int
    ) -> Result:
        def record(verdict: str) -> None:
            _record(context, verdict, tool.name, given)

        def deny(concern: Concern, reason: object) -> None:
            _record(context, f"deny ({concern}: {reason})", tool.name, given, denial=True)

        try:
            checked = tool.arguments(**coerced_arguments(given, tool.full_schema))
        except ValidationError as error:
            deny(Concern.VALIDATION, first_problem(error))
            refusal = _DeniedError if tool in self._catalogue.built_in else AutomatonError
            raise refusal(f"{first_problem(error)} Usage: {tool.usage}") from None
        arguments = dict(iter(checked))  # Or a parameter named `keys` makes it pass for a mapping.
        action = Action(
            tool.name,
            tool.risk,
            tool.traits,
            arguments,
            context.origin,
            context.exposure,
            context.delegated,
            position,
        )
        try:
            match decide(action, self._rules):
                case concern, Denial(reason):
                    deny(concern, reason)
                    raise _DeniedError(reason)
                case _, AskOwner(reason) if context.approved_request is None:
                    shown = json.dumps(given, ensure_ascii=False)
                    terms = {CALL_TERM: hashlib.sha256(shown.encode()).hexdigest()[:32]}
                    raise ApprovalNeededError(f"Run {tool.name} {shown}", reason, terms)
            record("allow")
            return await tool.function(context, **arguments)
        except OverLimitError as error:
            deny(Concern.FINANCIAL, error)
            raise _DeniedError(str(error)) from None
        except ApprovalNeededError as need:
            try:
                request = context.approvals.ask(tool.name, given, need, context.job)
            except AutomatonError as error:
                raise _DeniedError(str(error)) from None
            record(f"ask the owner ({need.reason})")
            return Result(
                f"{need} It waits as request {request.id}, and is carried out if approved. "
                "You will be woken with the outcome; do not repeat it.",
                Effect.CHANGED,
                quoted="",
            )


def _record(
    context: Context, verdict: str, name: str, given: dict[str, Any], *, denial: bool = False
) -> None:
    shown = excerpt(json.dumps(given, ensure_ascii=False), 300)
    context.core.audit.record("policy", f"{verdict}: {excerpt(name, 64)} {shown}", denial=denial)


def _file_name(context: Context, position: int) -> str:
    request = context.approved_request
    return f"request-{request.id}" if request else f"{context.turn}-{position + 1}"


def _parse(arguments: str) -> dict[str, Any]:
    if len(arguments) > _MOST_ARGUMENT_CHARACTERS:
        raise AutomatonError(f"Arguments are limited to {_MOST_ARGUMENT_CHARACTERS:,} characters.")
    if STUB.search(arguments):
        raise _DeniedError(
            "These arguments hold a stub, which only stands for text that left the conversation. "
            "Read its file, and give the text itself."
        )
    try:
        parsed = from_json(arguments.strip() or "{}")
    except ValueError as error:
        raise AutomatonError(f"The arguments are not valid JSON ({error}).") from None
    if not isinstance(parsed, dict):
        raise AutomatonError("The arguments must be a JSON object.")
    return parsed
