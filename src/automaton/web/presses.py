"""Runs the command behind a button, with its fields and uploads, and only once for each press."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from automaton.agent.talk import MOST_FILES
from automaton.commands.declare import Command, Shown
from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home, scratch_folder
from automaton.core.serving import read_body
from automaton.core.text import json_object
from automaton.sandbox.files import MOST_FILE_BYTES

_MOST_BODY_BYTES = 2**18
_MOST_REMEMBERED = 1000
_FILES, _KEY = "files", "idempotency_key"


@dataclass(frozen=True)
class PostedForm:
    fields: dict[str, Any]
    uploads: list[UploadFile]
    key: str | None
    """The same for each try of one press."""


class Presses:
    """Remembers the answers, so that a press whose answer was lost can be sent again."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str], asyncio.Task[Shown[Any]]] = {}

    async def answer(self, request: Request, command: Command[Any], home: Home) -> Shown[Any]:
        async with _read(request) as press:
            if not press.key:
                return await run_in_threadpool(_run, command, home, press)
            if (name := (request.url.path, press.key)) in self._answers:
                first = await self._answers[name]
                return replace(first, text=f"That was done already. {first.text}".strip())
            if len(self._answers) >= _MOST_REMEMBERED:
                del self._answers[next(iter(self._answers))]
            self._answers[name] = asyncio.create_task(run_in_threadpool(_run, command, home, press))
            return await self._answers[name]


@asynccontextmanager
async def _read(request: Request) -> AsyncIterator[PostedForm]:
    """Read JSON, or a form with that JSON as `fields` beside its `files`."""
    key = request.headers.get("idempotency-key")
    if not request.headers.get("content-type", "").startswith("multipart/"):
        yield PostedForm(json_object(await read_body(request, _MOST_BODY_BYTES)), [], key)
        return
    most = MOST_FILES * MOST_FILE_BYTES + _MOST_BODY_BYTES
    if int(request.headers.get("content-length", most + 1)) > most:
        raise HTTPException(413, f"An upload must state its length, of at most {most:,} bytes.")
    async with request.form(max_files=MOST_FILES, max_fields=1) as form:
        uploads = [each for each in form.getlist(_FILES) if isinstance(each, UploadFile)]
        yield PostedForm(json_object(str(form.get("fields"))), uploads, key)


def _run(command: Command[Any], home: Home, press: PostedForm) -> Shown[Any]:
    """Run a command with the arguments that its button may send. Its `text` is for the page."""
    if _FILES in press.fields:
        raise InputError("Upload the files. A button cannot name one on this machine.")
    fields = dict(press.fields)
    if press.key and _KEY in (command.button or ()):
        fields[_KEY] = press.key  # The command stores it, so it outlasts this process.
    if not press.uploads:
        return _run_with(command, home, fields)
    with scratch_folder() as folder:
        saved = [_saved(upload, folder / str(n)) for n, upload in enumerate(press.uploads)]
        return _run_with(command, home, fields | {_FILES: saved})


def _run_with(command: Command[Any], home: Home, fields: dict[str, Any]) -> Shown[Any]:
    arguments = _button_fields(command).model_validate(fields)
    shown = Shown.of(command.run(home, **{name: getattr(arguments, name) for name in fields}))
    if shown.problem:
        raise AutomatonError(shown.problem)
    if command.on_page is not None:
        return replace(shown, text=command.on_page.format_map(fields))
    return shown if shown.on_page is None else replace(shown, text=shown.on_page)


def _saved(upload: UploadFile, folder: Path) -> Path:
    name = Path((upload.filename or "").replace("\0", "")).name
    if name in ("", ".."):
        raise InputError("A file has no name. Nothing was sent.")
    if (upload.size or 0) > MOST_FILE_BYTES:
        raise InputError(f"{name} is over the limit of {MOST_FILE_BYTES // 2**20} MB.")
    folder.mkdir()
    with (folder / name).open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return folder / name


def _button_fields(command: Command[Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in command.parameters
        if each.name in (command.button or ())
    }
    return create_model(command.name, __config__=ConfigDict(extra="forbid"), **fields)
