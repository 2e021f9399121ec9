"""Messages at the front door."""

from typing import TYPE_CHECKING

from automaton.core.text import json_object
from automaton.shop.endpoint import Endpoint, RefusedError
from automaton.social.messages.intake import Intake
from automaton.social.messages.mail import Mail
from automaton.social.messages.wire import PATH, Envelope

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

_MOST_REQUEST_BYTES = 256 * 1024


def endpoints(intake: Intake, mail: Mail) -> list[Endpoint]:
    """The web server's libraries load only once there is a door."""

    async def take(request: "Request") -> "Response":
        from automaton.core.serving import read_body

        body = await read_body(request, _MOST_REQUEST_BYTES)
        return _json(id=intake.from_door(Envelope.read(json_object(body))).token)

    async def look_up(request: "Request") -> "Response":
        if (piece := mail.by_token(request.path_params["id"])) is None:
            raise RefusedError(404, "There is no such message.")
        answer = mail.answer_to(piece)
        return _json(status=piece.status, answer=answer and answer.text)

    return [Endpoint("POST", PATH, take), Endpoint("GET", f"{PATH}/{{id}}", look_up)]


def _json(**fields: object) -> "Response":
    from starlette.responses import JSONResponse

    return JSONResponse(fields)
