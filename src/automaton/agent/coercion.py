"""Gives a tool's arguments the types that its JSON Schema asks for.

Many models send a list, an object or a number as JSON text. A value that the schema takes as it is
never changes, and one that cannot be made to fit is left for the tool to refuse.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

Schema = Mapping[str, Any]

# A schema may be a stranger's, with references that multiply or go round.
_MOST_ALTERNATIVES = 100
_TYPE_NAMES: dict[type, list[str]] = {
    str: ["string"],
    bool: ["boolean"],
    int: ["integer", "number"],
    float: ["number"],
    list: ["array"],
    dict: ["object"],
    type(None): ["null"],
}


def coerced_arguments(given: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Coerce each argument, and drop the nulls with which many models fill the optional ones."""
    whole, arguments = _alternatives([schema], schema), {}
    for name, sent in given.items():
        wanted = _of_property(whole, name, schema)
        value = _coerced(sent, wanted, schema)
        if value is not None or (name in required_names(schema) and _fits(None, wanted)):
            arguments[name] = value
    return arguments


def required_names(schema: Schema) -> list[Any]:
    return _list(schema.get("required"))


def _coerced(value: Any, wanted: list[Schema], root: Schema) -> Any:
    if not _fits(value, wanted):
        value = next((each for each in _other_readings(value) if _fits(each, wanted)), value)
    if isinstance(value, dict):
        return {k: _coerced(v, _of_property(wanted, k, root), root) for k, v in value.items()}
    if isinstance(value, list):
        places = next((found for each in wanted if (found := _list(each.get("prefixItems")))), [])
        first = [_alternatives([place], root) for place in places[: len(value)]]
        rest = _alternatives((each.get("items") for each in wanted), root)
        return [
            _coerced(v, first[n] if n < len(first) else rest, root) for n, v in enumerate(value)
        ]
    return value


def _other_readings(value: Any) -> list[Any]:
    if type(value) in (int, float):
        return [str(value)]
    if isinstance(value, str):
        with suppress(ValueError):
            parsed = from_json(value.lower() if value in ("True", "False") else value)
            return [] if isinstance(parsed, float) and not math.isfinite(parsed) else [parsed]
    return []


def _fits(value: Any, wanted: list[Schema]) -> bool:
    """Say whether any of the alternatives names the value, or its type."""
    whole_number = isinstance(value, float) and value.is_integer()
    names = _TYPE_NAMES[int if whole_number else type(value)]
    for each in wanted:
        if choices := [each["const"]] if "const" in each else _list(each.get("enum")):
            if value in choices:
                return True
        elif not each or any(
            name in (_list(each.get("type")) or [each.get("type")]) for name in names
        ):
            return True
    return False


def _of_property(wanted: list[Schema], name: str, root: Schema) -> list[Schema]:
    named = [_at(each, ["properties", name]) for each in wanted]
    others = [each.get("additionalProperties") for each in wanted]
    return _alternatives(named, root) or _alternatives(others, root)


def _alternatives(schemas: Iterable[object], root: Schema) -> list[Schema]:
    """List these schemas with all that they refer to or are combined from."""
    found, waiting = list[Schema](), list(schemas)
    while waiting and len(found) < _MOST_ALTERNATIVES:
        if isinstance(each := waiting.pop(), dict) and not any(each is seen for seen in found):
            found.append(each)
            for key in ("anyOf", "oneOf", "allOf"):
                waiting += _list(each.get(key))[:_MOST_ALTERNATIVES]
            if str(reference := each.get("$ref")).startswith("#"):
                steps = str(reference).split("/")[1:]
                waiting.append(_at(root, [s.replace("~1", "/").replace("~0", "~") for s in steps]))
    return found


def _at(node: object, steps: list[str]) -> object:
    for step in steps:
        if isinstance(node, list):
            node = {str(number): each for number, each in enumerate(node)}
        node = node.get(step) if isinstance(node, dict) else None
    return node


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
