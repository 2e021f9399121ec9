"""Serves the dashboard. Without the token there is only a frame, which fetches pages with it."""

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from automaton.commands.declare import Command, Shown, buttons
from automaton.core.errors import AutomatonError, InputError, explain
from automaton.core.fields import first_problem
from automaton.core.home import Home
from automaton.core.serving import listen, read_body, serving
from automaton.core.settings_file import SettingsFile
from automaton.core.text import json_object, storable
from automaton.web import pages
from automaton.web.auth import HEADERS, DashboardAuth, shop_conflict
from automaton.web.rendering import compile_templates, render

log = logging.getLogger(__name__)

_STATIC = {file.name: file for file in (Path(__file__).parent / "static").iterdir()}
_MOST_BODY_BYTES = 2**18
Handler = Callable[[Request], Awaitable[Response]]


@asynccontextmanager
async def dashboard(home: Home, port: int) -> AsyncIterator[DashboardAuth]:
    home.require_agent()
    settings_file = SettingsFile(home.settings)
    if problem := shop_conflict(settings_file, port):
        raise AutomatonError(problem)
    try:
        listener = listen(port)
    except AutomatonError as error:
        raise AutomatonError(f"{error} Choose another with --port.") from None
    auth = DashboardAuth(listener.getsockname()[1], settings_file)
    with listener:
        compile_templates()
        async with serving(_application(home, auth), listener, guarded=True):
            yield auth


def _application(home: Home, auth: DashboardAuth) -> Starlette:
    commands = buttons()

    async def frame(request: Request) -> Response:
        return FileResponse(_STATIC["frame.html"])

    async def static(request: Request) -> Response:
        if file := _STATIC.get(request.path_params["name"]):
            return FileResponse(file)
        raise HTTPException(404)

    async def token(request: Request) -> Response:
        return PlainTextResponse(auth.redeem_ticket(request))

    async def view(request: Request) -> Response:
        auth.check_token(request)
        name = request.path_params["name"] or "overview"
        if name not in pages.every_page():
            return _trouble(404, "There is no such page.")
        try:
            html = await run_in_threadpool(pages.show, home, name, dict(request.query_params))
        except Exception as error:
            return _trouble(*_refusal(error))
        return HTMLResponse(html)

    async def press(request: Request) -> Response:
        auth.check_token(request)
        if (command := commands.get(request.path_params["name"])) is None:
            raise HTTPException(404)
        fields = json_object(await read_body(request, _MOST_BODY_BYTES))
        try:
            said = await run_in_threadpool(_press, command, home, fields)
        except Exception as error:
            raise HTTPException(*_refusal(error)) from None
        return PlainTextResponse(storable(said))

    def route(path: str, handler: Handler, method: str = "GET") -> Route:
        async def guarded(request: Request) -> Response:
            try:
                auth.check_address(request)
                response = await handler(request)
            except HTTPException as refusal:
                response = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
            response.headers.update(HEADERS)
            return response

        return Route(path, guarded, methods=[method])

    return Starlette(
        routes=[
            route("/static/{name}", static),
            route("/token", token, "POST"),
            route("/view/{name:path}", view),
            route("/do/{name}", press, "POST"),
            route("/{page:path}", frame),
        ]
    )


def _press(command: Command[Any], home: Home, fields: dict[str, Any]) -> str:
    """Run a command with the arguments that its button may send, and give its sentence."""
    arguments = _button_fields(command).model_validate(fields)
    shown = Shown.of(command.run(home, **{name: getattr(arguments, name) for name in fields}))
    if shown.problem:
        raise AutomatonError(shown.problem)
    if command.on_page is not None:
        return command.on_page.format_map(fields)
    return shown.text if shown.on_page is None else shown.on_page


def _button_fields(command: Command[Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in command.parameters
        if each.name in (command.button or ())
    }
    return create_model(command.name, __config__=ConfigDict(extra="forbid"), **fields)


def _refusal(error: Exception) -> tuple[int, str]:
    if isinstance(error, ValidationError):
        return 400, storable(first_problem(error))
    level = logging.ERROR if os.environ.get("AUTOMATON_TRACEBACK") else logging.DEBUG
    log.log(level, "The dashboard refused a request.", exc_info=error)
    expected = 400 if isinstance(error, InputError) else 409
    return expected if isinstance(error, AutomatonError) else 500, storable(explain(error))


def _trouble(status: int, problem: str) -> Response:
    return HTMLResponse(render("trouble", problem=problem), status)
