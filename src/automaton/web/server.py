"""Serves the dashboard. Without the token there is only a frame, which fetches pages with it."""

import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from urllib.parse import parse_qsl

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from automaton.commands.declare import buttons
from automaton.core.errors import AutomatonError, InputError, explain
from automaton.core.fields import first_problem
from automaton.core.home import Home
from automaton.core.serving import listen, serving
from automaton.core.settings_file import SettingsFile
from automaton.core.text import storable
from automaton.web import files, pages
from automaton.web.advice import in_words
from automaton.web.auth import HEADERS, DashboardAuth, shop_conflict
from automaton.web.page import CHILD_HOME
from automaton.web.presses import Presses
from automaton.web.rendering import compile_templates, render

log = logging.getLogger(__name__)

_STATIC = {file.name: file for file in (Path(__file__).parent / "static").iterdir()}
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
        # Not `guarded`, which would cut off a large download through a slow tunnel.
        async with serving(_application(home, auth), listener):
            yield auth


def _application(home: Home, auth: DashboardAuth) -> Starlette:
    commands, presses = buttons(), Presses()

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
        base = ""
        try:
            shown, name, base = await run_in_threadpool(_locate, home, request)
            if (name := name or "overview") not in pages.every_page():
                return _trouble(404, "There is no such page.", base)
            html = await run_in_threadpool(pages.show, shown, name, _query(request), base)
        except Exception as error:
            return _trouble(*_refusal(error), base)
        return HTMLResponse(html)

    async def press(request: Request) -> Response:
        auth.check_token(request)
        with _refusing():
            shown, name, _ = await run_in_threadpool(_locate, home, request)
            if name not in commands:
                raise HTTPException(404)
            answer = await presses.answer(request, commands[name], shown)
        headers = {"x-next-page": answer.next_page} if answer.next_page else None
        return PlainTextResponse(storable(in_words(answer.text)), headers=headers)

    async def download(request: Request) -> Response:
        auth.check_token(request)
        with _refusing():
            shown, _, _ = await run_in_threadpool(_locate, home, request)
            return files.download(shown, _query(request).get("path", ""))

    def route(path: str, handler: Handler, method: str = "GET") -> Route:
        async def guarded(request: Request) -> Response:
            try:
                auth.check_address(request)
                response = await handler(request)
            except HTTPException as refusal:
                response = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
            for name, value in HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return Route(path, guarded, methods=[method])

    return Starlette(
        routes=[
            route("/static/{name}", static),
            route("/token", token, "POST"),
            route("/view/{name:path}", view),
            route("/do/{name:path}", press, "POST"),
            route("/download/{name:path}", download),
            route("/{page:path}", frame),
        ]
    )


def _locate(home: Home, request: Request) -> tuple[Home, str, str]:
    """Give the home that a request is about, the rest of its path, and the base of its pages."""
    name: str = request.path_params["name"]
    if child := re.fullmatch(r"child/([a-z0-9-]+)/(.*)", name):
        for home_of in CHILD_HOME:
            return home_of(home, child[1]), child[2], f"/child/{child[1]}"
    return home, name, ""


def _query(request: Request) -> dict[str, str]:
    """Read the query so that a file's name can be any bytes."""
    return dict(parse_qsl(request.url.query, errors="surrogateescape"))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except HTTPException:
        raise
    except Exception as error:
        status, problem = _refusal(error)
        raise HTTPException(status, in_words(problem)) from None


def _refusal(error: Exception) -> tuple[int, str]:
    if isinstance(error, ValidationError):
        return 400, storable(first_problem(error))
    level = logging.ERROR if os.environ.get("AUTOMATON_TRACEBACK") else logging.DEBUG
    log.log(level, "The dashboard refused a request.", exc_info=error)
    expected = 400 if isinstance(error, InputError) else 409
    return expected if isinstance(error, AutomatonError) else 500, storable(explain(error))


def _trouble(status: int, problem: str, base: str) -> Response:
    return HTMLResponse(render("trouble", problem=problem, base=base), status)
