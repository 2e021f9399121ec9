"""Shapes a request as its seller declares, and refuses one that plainly lacks what is required."""

import hashlib
import mimetypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from pydantic_core import from_json, to_json

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.features import Hook
from automaton.core.http import HttpRequest
from automaton.money.declaration import BODY_METHODS, METHODS, Declaration

LISTED_AS: Hook[Callable[[Core, str], Declaration | None]] = Hook("listed_as")
"""Gives what a listing that the agent has seen declares for a URL."""

_THE_FILE = "@file"
_FETCH_SECONDS = 120
# A shop's largest file, with room to spare.
_MOST_REPLY_BYTES = 24 * 2**20


@dataclass(frozen=True)
class RequestDraft:
    """Holds a request as the model gave it."""

    url: str
    method: str | None = None
    body: str = ""
    file_name: str = ""
    file: bytes = b""

    def __post_init__(self) -> None:
        if self.file_name and self.body and self._object is None:
            raise InputError("Beside `file`, `body` must be a JSON object of a form's fields.")

    def shaped(self, declared: Declaration | None) -> HttpRequest:
        """Build the request. A declaration for another method than the given one is ignored."""
        declared = self._applicable(declared)
        usual = "POST" if self.file_name else "GET"
        method = self.method or (declared.method if declared else usual)
        url, (content, kind) = self.url, self._content(declared)
        if declared and method not in BODY_METHODS and self._is_only_fields:
            parts = urlsplit(url)
            query = "&".join(filter(None, [parts.query, urlencode(self._pairs, quote_via=quote)]))
            url, content = parts._replace(query=query).geturl(), b""
        headers = {"content-type": kind} if content else {}
        return HttpRequest(method, url, content, headers, _FETCH_SECONDS, _MOST_REPLY_BYTES)

    def possible_shapes(self) -> Iterator[HttpRequest]:
        """Give each method, URL and body that any declaration could lead to."""
        yield self.shaped(None)
        for method in [self.method] if self.method else METHODS:
            for kind in ("json", "text", "form-data") if method in BODY_METHODS else (None,):
                yield self.shaped(Declaration(method=method, body_type=kind))

    def require_complete(self, declared: Declaration | None) -> None:
        if (declared := self._applicable(declared)) and (lack := self._lack(declared)):
            example = f" Its example: {declared.example}" if declared.example else ""
            if declared.body_type == "form-data":
                example += f' In `body`, the value "{_THE_FILE}" stands for `file`.'
            raise AutomatonError(
                f"Nothing was paid: the request {lack}. The seller declares {declared.method} "
                f"with {declared.input}.{example}"
            )

    def _applicable(self, declared: Declaration | None) -> Declaration | None:
        return declared if declared and self.method in (None, declared.method) else None

    def _lack(self, declared: Declaration) -> str | None:
        request = self.shaped(declared)
        parts = urlsplit(request.url)
        in_query = parse_qs(parts.query, keep_blank_values=True)
        missing = [f.name for f in declared.query if f.required and f.name not in in_query]
        missing += [f.name for f in declared.path if f":{f.name}" in parts.path.split("/")]
        if declared.body_type == "json":
            if not _is_json(request.body):
                return "has a body that is not JSON"
            given = from_json(request.body)
            names = given if isinstance(given, dict) else {}
            missing += [f.name for f in declared.body if f.required and f.name not in names]
        elif declared.body_type == "form-data":
            if self.body and self._object is None:
                return "has a body that is no JSON object of the form's fields"
            sent = {*dict(self._pairs), *([self._file_field] if self.file_name else [])}
            missing += [f.name for f in declared.body if f.required and f.name not in sent]
        elif declared.body_type == "text" and self.file_name and self.body:
            return "has both a body and a file"
        if missing:
            return f"lacks {', '.join(missing)}"
        # Whoever names the method may mean to send an empty text.
        takes_text = declared.body_type == "text" and not self.method and declared.example
        if (declared.needs_body or takes_text) and not request.body:
            return "has no body or file"
        if declared.method not in BODY_METHODS and request.body and not self.method:
            return "has a body that is no JSON object of parameters"
        return None

    def _content(self, declared: Declaration | None) -> tuple[bytes, str]:
        kind = declared.body_type if declared else None
        named = declared.media_type if declared else None
        # Only a form can carry both.
        if kind == "form-data" or (self.file_name and self.body):
            return self._form()
        if self.file_name:
            return self.file, "application/json" if kind == "json" else self._file_type(named)
        if kind == "json":
            return (self.body or "{}").encode(), named or "application/json"
        looks_like_json = kind is None and self.body.lstrip().startswith(("{", "["))
        usual = "application/json" if looks_like_json else "text/plain"
        return self.body.encode(), named or usual

    def _form(self) -> tuple[bytes, str]:
        texts = [pair for pair in self._pairs if not (self.file_name and pair[1] == _THE_FILE)]
        parts = [(f'name="{_escaped(name)}"', value.encode()) for name, value in texts]
        if self.file_name:
            names = f'name="{_escaped(self._file_field)}"; filename="{_escaped(self.file_name)}"'
            parts.append((f"{names}\r\nContent-Type: {self._file_type(None)}", self.file))
        # Not random, so that a repeat has the same bytes and is known for one.
        boundary = hashlib.sha256(self.body.encode() + self.file).hexdigest()[:40]
        content = b"".join(
            f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode()
            + value
            + b"\r\n"
            for head, value in parts
        )
        return content + f"--{boundary}--\r\n".encode(), f"multipart/form-data; boundary={boundary}"

    @property
    def _file_field(self) -> str:
        return next((name for name, value in self._pairs if value == _THE_FILE), "file")

    def _file_type(self, declared: str | None) -> str:
        return mimetypes.guess_type(self.file_name)[0] or declared or "application/octet-stream"

    @property
    def _is_only_fields(self) -> bool:
        return self._object is not None and not self.file_name

    @cached_property
    def _object(self) -> dict[str, Any] | None:
        value = from_json(self.body) if _is_json(self.body.encode()) else None
        return value if isinstance(value, dict) else None

    @property
    def _pairs(self) -> list[tuple[str, str]]:
        """Give the body's fields as text. A list repeats its name, and a null is left out."""
        return [
            (name, each if isinstance(each, str) else to_json(each).decode())
            for name, value in (self._object or {}).items()
            for each in (value if isinstance(value, list) else [value])
            if each is not None
        ]


def _escaped(name: str) -> str:
    """Escape a name in a form as browsers do."""
    return name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")


def _is_json(content: bytes) -> bool:
    try:
        from_json(content)
    except ValueError:
        return False
    return True
