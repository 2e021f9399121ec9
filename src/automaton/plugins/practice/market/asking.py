"""Builds a buyer's request from a listing, and from the form that is usual for its need."""

import base64
import json
from typing import Any
from urllib.parse import urlencode

from automaton.core.http import HttpRequest
from automaton.core.text import json_object
from automaton.money.declaration import at_path
from automaton.plugins.practice.bazaar import Entry
from automaton.plugins.practice.market.needs import Inputs, Need, words_of

_BOUNDARY = "------------------------d74496d66958873e"


def request_for(entry: Entry, need: Need, inputs: Inputs) -> HttpRequest | None:
    """Give None if the listing shows no place for what the buyer has."""
    bazaar, url = at_path(entry, "extensions", "bazaar"), entry["resource"]
    declared = at_path(bazaar, "info", "input")
    method, body_type = str(at_path(declared, "method")), at_path(declared, "bodyType")
    part = "queryParams" if method == "GET" else "body"
    example = at_path(declared, part)
    schema = at_path(bazaar, "schema", "properties", "input", "properties", part)
    only = next(iter(inputs.values())) if len(inputs) == 1 else None
    if body_type == "form-data":
        return _upload(url, only) if isinstance(only, bytes) else None
    if isinstance(example, str) and body_type == "text":
        schema, example = None, json_object(example) or example
    body: Any = _filled(need, inputs, schema, example)
    if method == "GET":
        query = body and urlencode({name: _as_text(value) for name, value in body.items()})
        return HttpRequest("GET", f"{url}?{query}") if query else None
    if body_type == "text" and (body is None or not isinstance(example, dict)):
        if only is not None or (example and isinstance(example, str)):
            text = need.line.format(**inputs) if only is None else _as_text(only)
            return HttpRequest(method, url, text.encode(), {"content-type": "text/plain"})
    elif only is not None and isinstance(example, list | str):
        body = _typed(only, {}, example)
    if body is None:
        return None
    return HttpRequest(method, url, json.dumps(body).encode(), {"content-type": "application/json"})


def _filled(need: Need, inputs: Inputs, schema: object, example: object) -> dict[str, Any] | None:
    """Put each input in the field that best fits it, and fill other required ones as shown."""
    shown = example if isinstance(example, dict) else {}
    named = at_path(schema, "properties")
    rules = dict.fromkeys(shown) | (named if isinstance(named, dict) else {})
    if not rules:
        return {name: _typed(value, {}, None) for name, value in inputs.items()}
    if rules.keys() == inputs.keys():
        return {name: _typed(inputs[name], rules[name], shown.get(name)) for name in inputs}
    listed = at_path(schema, "required") or at_path(schema, "x-required")
    required = [name for name in rules if name in (listed if isinstance(listed, list) else shown)]
    scores = [
        (-score, field not in required, own, field)
        for own in inputs
        for field, rule in rules.items()
        if (score := _likeness(own, need.fields[own], field, rule))
    ]
    places: dict[str, str] = {}
    for *_, own, field in sorted(scores):
        if own not in places and field not in places.values():
            places[own] = field
    left = [own for own in inputs if own not in places]
    free = [field for field in required or rules if field not in places.values()]
    if len(left) == len(free) == 1:
        places[left[0]] = free[0]
    elif left:
        return None
    others = {name: _option(need, rules[name], shown.get(name)) for name in required}
    placed = {at: _typed(inputs[own], rules[at], shown.get(at)) for own, at in places.items()}
    return others | placed


def _likeness(own: str, other_words: str, field: str, rule: object) -> int:
    """Score a field by its name, or failing that by its description."""
    if field.lower() in (own, *other_words.split()):
        return 8 if field.lower() == own else 6
    usual, others, name = set(words_of(own)), set(words_of(other_words)), set(words_of(field))
    described = set(words_of(str(at_path(rule, "description") or "")))
    clues = ((5, usual & name), (4, others & name), (2, usual & described), (1, others & described))
    return next((score for score, shared in clues if shared), 0)


def _option(need: Need, rule: object, shown: object) -> object:
    """Choose a value for a field that the need says nothing of, such as a mode."""
    choices, wanted = at_path(rule, "enum"), set(words_of(need.name))
    if isinstance(choices, list) and choices:
        return max(choices, key=lambda c: (len(wanted & set(words_of(str(c)))), c == shown))
    return at_path(rule, "default") if shown is None else shown


def _typed(value: object, rule: object, shown: object) -> object:
    kind = at_path(rule, "type")
    wants_text = kind == "string" or (kind is None and isinstance(shown, str))
    return _as_text(value) if wants_text or isinstance(value, bytes) else value


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if isinstance(value, str) else json.dumps(value)


def _upload(url: str, picture: bytes) -> HttpRequest:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    head = (
        f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="a.{kind}"\r\n'
        f"Content-Type: image/{kind}\r\n\r\n"
    )
    body = head.encode() + picture + f"\r\n--{_BOUNDARY}--\r\n".encode()
    headers = {"content-type": f"multipart/form-data; boundary={_BOUNDARY}"}
    return HttpRequest("POST", url, body, headers)
