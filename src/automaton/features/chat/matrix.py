"""Speaks Matrix's client-server API, in one room without end-to-end encryption."""

import json
import mimetypes
import re
from contextlib import suppress
from urllib.parse import quote, urlencode

from automaton.core.errors import AutomatonError
from automaton.core.http import HttpRequest, HttpResponse
from automaton.core.text import paragraphs
from automaton.features.chat.channel import (
    FILE_SECONDS,
    Arrivals,
    ChatChannel,
    ChatFile,
    ChatRefusalError,
    Incoming,
    Json,
    Outgoing,
    Press,
    forwarded_file,
)
from automaton.features.chat.formatting import html, plain

_PAGE = 50
_MOST_PAGES = 2000
_EVENTS = {"types": ["m.room.message", "m.reaction", "m.room.encrypted"]}
_NOTHING = {"not_types": ["*"]}
_BUTTONS = {True: "✅", False: "❌"}
_REACTIONS = {"✅": True, "👍": True, "❌": False, "👎": False}
_FILE_TYPES = ("m.file", "m.image", "m.audio", "m.video")
_PICTURES = ("image/jpeg", "image/png", "image/gif", "image/webp")
# The standard has no mark for a forward. These are the ones that some apps add.
_FORWARD_MARKS = {"m.forwarded", "com.famedly.app.forwarded"}
_MEDIA = re.compile(r"mxc://(\w[\w.:\[\]-]*|\[[\w:.\]]+)/([\w-]+)", re.ASCII)
_ENCRYPTED = "That message is encrypted, and cannot be read here. Send it without encryption."


class Matrix(ChatChannel):
    title = "Matrix"
    token_variable = "MATRIX_ACCESS_TOKEN"
    prefix = "!"  # Matrix apps keep the slash for commands of their own.
    most_bytes_in = most_bytes_out = 50 * 2**20
    knows_repeats = True

    async def identify(self) -> str:
        return await self._field("user_id", "GET", "account/whoami")

    async def open_room(self, name: str, invited: str) -> tuple[str, str]:
        """Create a room with the owner, and return it with a cursor from before its first event.

        The bot creates it, since an app would encrypt it. The owner can neither do that nor invite.
        """
        nothing = {"room": {"rooms": []}, "presence": _NOTHING, "account_data": _NOTHING}
        cursor = await self._field("next_batch", "GET", _query("sync", filter=json.dumps(nothing)))
        no_previews = {"type": "org.matrix.room.preview_urls", "content": {"disable": True}}
        room = {
            "name": name,
            "preset": "private_chat",
            "is_direct": True,
            "invite": [invited],
            "initial_state": [no_previews],
            "power_level_content_override": {"invite": 100},
        }
        return await self._field("room_id", "POST", "createRoom", room), cursor

    async def receive(self, room: str | None, cursor: str | None, seconds: int) -> Arrivals:
        assert room and cursor, "a first sync would bring history"
        parts = dict.fromkeys(("state", "ephemeral", "account_data"), _NOTHING)
        wanted = {"rooms": [room], "timeline": _EVENTS | {"limit": _PAGE}, **parts}
        only = json.dumps({"room": wanted, "presence": _NOTHING, "account_data": _NOTHING})
        path = _query("sync", since=cursor, timeout=seconds * 1000, filter=only)
        reply = await self._call("GET", path, seconds=seconds + self.slack_seconds)
        with self._reading():
            timeline = reply.get("rooms", {}).get("join", {}).get(room, {}).get("timeline", {})
            events, next_cursor = timeline.get("events", []), str(reply["next_batch"])
            if timeline.get("limited"):
                events = await self._gap(room, timeline["prev_batch"], cursor) + events
        read: list[Incoming] = []
        for event in events:
            # An event's content is whatever its sender chose.
            with suppress(AutomatonError), self._reading():
                read += filter(None, [_incoming(room, event)])
        return Arrivals(read, next_cursor)

    async def download(self, attachment: ChatFile) -> bytes:
        if not (media := _MEDIA.fullmatch(attachment.reference)):
            raise ChatRefusalError("It is encrypted, or not on a Matrix server.")
        url = f"{self._bot.url}/_matrix/client/v1/media/download/{_path(*media.groups())}"
        request = HttpRequest("GET", url, b"", self._headers, FILE_SECONDS, self.most_bytes_in)
        return (await self._request(request)).body

    async def send(self, room: str, message: Outgoing) -> str:
        content: Json = {
            "msgtype": "m.notice" if message.quiet else "m.text",
            "body": plain(message.spans),
            "m.mentions": {},  # Or `@room` in the text would call everyone.
        }
        rich = {"format": "org.matrix.custom.html", "formatted_body": html(message.spans, "<br>")}
        try:
            return await self._post(room, "m.room.message", message.key, content | rich)
        except ChatRefusalError:
            return await self._post(room, "m.room.message", message.key, content)

    async def add_buttons(self, room: str, message: Outgoing, message_id: str) -> None:
        for yes in message.buttons:
            relation = {"rel_type": "m.annotation", "event_id": message_id, "key": _BUTTONS[yes]}
            await self._post(room, "m.reaction", f"{message.key}-{yes}", {"m.relates_to": relation})

    async def send_file(self, room: str, message: Outgoing, name: str, content: bytes) -> None:
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        url = f"{self._bot.url}/_matrix/media/v3/{_query('upload', filename=name)}"
        headers = self._headers | {"content-type": kind}
        reply = await self._request(HttpRequest("POST", url, content, headers, FILE_SECONDS))
        with self._reading():
            address = reply.json_object()["content_uri"]
        event = {
            "msgtype": "m.image" if kind in _PICTURES else "m.file",
            "body": name,
            "url": address,
            "info": {"mimetype": kind, "size": len(content)},
            "m.mentions": {},
        }
        await self._post(room, "m.room.message", message.key, event)

    async def show_typing(self, room: str, own_name: str, *, typing: bool) -> None:
        state = {"typing": typing, "timeout": 5000}
        await self._call("PUT", _path("rooms", room, "typing", own_name), state)

    def _complaint(self, reply: HttpResponse) -> tuple[object, float]:
        body = reply.json_object()
        return body.get("error"), float(body.get("retry_after_ms", 1000)) / 1000

    async def _gap(self, room: str, start: str, cursor: str) -> list[Json]:
        """Page back through what a sync has left out, and return it oldest first."""
        events: list[Json] = []
        for _ in range(_MOST_PAGES):
            bounds = {"from": start, "to": cursor, "dir": "b", "limit": _PAGE}
            path = _query(_path("rooms", room, "messages"), **bounds, filter=json.dumps(_EVENTS))
            page = await self._call("GET", path)
            events += page["chunk"]
            if page.get("end", start) == start:
                break
            start = page["end"]
        return events[::-1]

    async def _post(self, room: str, kind: str, key: str, content: Json) -> str:
        """Send an event. The server takes the same key only once."""
        return await self._field(
            "event_id", "PUT", _path("rooms", room, "send", kind, key), content
        )

    async def _field(self, name: str, method: str, path: str, body: Json | None = None) -> str:
        reply = await self._call(method, path, body)
        with self._reading():
            return str(reply[name])

    async def _call(
        self, method: str, path: str, body: Json | None = None, *, seconds: float = 30
    ) -> Json:
        url = f"{self._bot.url}/_matrix/client/v3/{path}"
        content = b"" if body is None else json.dumps(body).encode()
        headers = self._headers | {"content-type": "application/json"}
        reply = await self._request(HttpRequest(method, url, content, headers, seconds))
        return reply.json_object()

    @property
    def _headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self._bot.token}"}


def _path(*steps: str) -> str:
    return "/".join(quote(step, safe="") for step in steps)


def _query(path: str, **values: object) -> str:
    return f"{path}?{urlencode(values)}"


def _incoming(room: str, event: Json) -> Incoming | None:
    """Read an event, unless it is an edit, was deleted, or is a reaction that means nothing."""
    key, sender, content = event["event_id"], event["sender"], event["content"]
    relation = content.get("m.relates_to", {})
    if not content or relation.get("rel_type") == "m.replace":
        return None
    if event["type"] == "m.room.encrypted":
        return Incoming(key, sender, room, unreadable=_ENCRYPTED)
    if event["type"] == "m.reaction":
        # A skin tone or a variation selector may follow.
        if (approve := _REACTIONS.get(relation["key"][:1])) is None:
            return None
        return Incoming(key, sender, room, press=Press(approve, message=str(relation["event_id"])))
    text, files = content["body"].strip(), []
    if content["msgtype"] in _FILE_TYPES:
        name, size = str(content.get("filename", text)), int(content.get("info", {}).get("size", 0))
        text, files = (
            "" if text == name else text,
            [ChatFile(str(content.get("url")), name, size)],
        )
    if _FORWARD_MARKS & content.keys():
        renamed = [forwarded_file(each) for each in files]
        quoted = paragraphs(text, *(line for _, line in renamed))
        return Incoming(key, sender, room, "", quoted, tuple(each for each, _ in renamed))
    own, quoted = _without_quotes(text)
    return Incoming(key, sender, room, own, quoted, tuple(files))


def _without_quotes(text: str) -> tuple[str, str]:
    """Part the sender's lines from those that start with `>`, except in a block of code."""
    own, quoted, in_code = [], [], False
    for line in text.split("\n"):
        in_code ^= line.startswith("```")
        if line.startswith(">") and not in_code:
            quoted.append(line[1:].removeprefix(" "))
        else:
            own.append(line)
    return "\n".join(own).strip(), "\n".join(quoted).strip()
