"""Speaks Telegram's Bot API."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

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

_PAGE = 100
_MOST_PHOTO_BYTES = 10 * 10**6
_PHOTO_STARTS = (b"\xff\xd8\xff", b"\x89PNG")
_BUTTONS = {True: "Approve", False: "Deny"}
# By the field that holds it, the name of a file that brings none.
_FILE_NAMES = {
    "document": "file",
    "audio": "audio.mp3",
    "voice": "voice.ogg",
    "video": "video.mp4",
    "video_note": "video.mp4",
}
_SETUP_PROBLEMS = {
    403: "The paired account has blocked the bot. Unblock it in Telegram.",
    409: "Another program reads this bot's messages, or it has a webhook. "
    "Each agent needs a bot of its own.",
}


class Telegram(ChatChannel):
    title = "Telegram"
    token_variable = "TELEGRAM_BOT_TOKEN"
    most_bytes_in = 20 * 2**20
    most_bytes_out = 50 * 10**6

    _offset: int | None = None

    async def identify(self) -> str:
        account = await self._call("getMe")
        with self._reading():
            return str(account["username"])

    async def prepare(self, commands: Mapping[str, str]) -> None:
        """Let the bot be polled, and fill its menu. Polling complains if the first has failed."""
        menu = [{"command": word, "description": text} for word, text in commands.items()]
        with suppress(AutomatonError):
            await self._call("deleteWebhook")
        with suppress(AutomatonError):
            await self._call("setMyCommands", commands=menu)

    async def receive(self, room: str | None, cursor: str | None, seconds: int) -> Arrivals:
        # An offset discards all below it, and ids start anywhere after a silent week or with
        # another bot. So it is used once, at once, and never stored. The inbox knows repeats.
        offset, self._offset = self._offset, None
        updates = await self._call(
            "getUpdates",
            offset=offset,
            limit=_PAGE,
            timeout=seconds,
            allowed_updates=["message", "callback_query"],
        )
        with self._reading():
            self._offset = max((update["update_id"] + 1 for update in updates), default=None)
        events: list[Incoming] = []
        for update in updates:
            # One odd update must not deafen the bot to all behind it.
            with suppress(AutomatonError), self._reading():
                events += filter(None, [_incoming(update)])
        return Arrivals(events, more=len(updates) >= _PAGE)

    def forget_unstored(self) -> None:
        self._offset = None

    async def download(self, attachment: ChatFile) -> bytes:
        file = await self._call("getFile", file_id=attachment.reference)
        with self._reading():
            url = f"{self._bot.url}/file/bot{self._bot.token}/{quote(file['file_path'])}"
        request = HttpRequest("GET", url, b"", {}, FILE_SECONDS, self.most_bytes_in)
        return (await self._request(request)).body

    async def send(self, room: str, message: Outgoing) -> str:
        row = [
            {"text": _BUTTONS[yes], "callback_data": f"{_BUTTONS[yes]} {message.key}"}
            for yes in message.buttons
        ]
        common: Json = {
            "chat_id": int(room),
            # Or Telegram would fetch a link of the model's that nobody has clicked.
            "link_preview_options": {"is_disabled": True},
            "disable_notification": message.quiet,
            "reply_markup": {"inline_keyboard": [row]} if row else None,
        }
        try:
            text = html(message.spans)
            sent = await self._call("sendMessage", text=text, parse_mode="HTML", **common)
        except ChatRefusalError:
            sent = await self._call("sendMessage", text=plain(message.spans), **common)
        with self._reading():
            return str(sent["message_id"])

    async def send_file(self, room: str, message: Outgoing, name: str, content: bytes) -> None:
        fields = {"chat_id": room, "disable_notification": str(message.quiet).lower()}
        if content.startswith(_PHOTO_STARTS) and len(content) <= _MOST_PHOTO_BYTES:
            with suppress(ChatRefusalError):  # As for its proportions.
                return await self._upload("sendPhoto", fields, {"photo": (name, content)})
        await self._upload("sendDocument", fields, {"document": (name, content)})

    async def show_typing(self, room: str, own_name: str, *, typing: bool) -> None:
        if typing:  # A message ends it.
            await self._call("sendChatAction", chat_id=int(room), action="typing")

    async def acknowledge(self, press: Press) -> None:
        await self._call("answerCallbackQuery", callback_query_id=press.receipt)

    async def remove_buttons(self, room: str, message_id: str) -> None:
        await self._call("editMessageReplyMarkup", chat_id=int(room), message_id=int(message_id))

    def _complaint(self, reply: HttpResponse) -> tuple[object, float]:
        body = reply.json_object()
        return body.get("description"), float(body.get("parameters", {}).get("retry_after", 0))

    def _setup_problem(self, status: int) -> str | None:
        return _SETUP_PROBLEMS.get(status) or super()._setup_problem(status)

    async def _call(self, method: str, **fields: Any) -> Any:
        given = {name: value for name, value in fields.items() if value is not None}
        seconds = given.get("timeout", 0) + self.slack_seconds
        request = HttpRequest.posting(self._url(method), given, timeout_seconds=seconds)
        reply = await self._request(request)
        with self._reading():
            return reply.json_object()["result"]

    async def _upload(
        self, method: str, fields: dict[str, str], files: dict[str, tuple[str, bytes]]
    ) -> None:
        import httpx2

        form = httpx2.Request("POST", self._bot.url, data=fields, files=files)
        headers = {"content-type": form.headers["content-type"]}
        request = HttpRequest("POST", self._url(method), form.read(), headers, FILE_SECONDS)
        reply = await self._request(request)
        with self._reading():
            reply.json_object()["result"]

    def _url(self, method: str) -> str:
        return f"{self._bot.url}/bot{self._bot.token}/{method}"


def _incoming(update: Json) -> Incoming | None:
    """Read an update, unless it is an edit or comes from a group."""
    query = update.get("callback_query")
    message = query.get("message") if query else update.get("message")
    if not message or message["chat"]["type"] != "private":
        return None
    sender, room = str((query or message)["from"]["id"]), str(message["chat"]["id"])
    key = f"{update['update_id']}:{query['id'] if query else message['message_id']}"
    if query:
        label, _, named = query.get("data", "").partition(" ")
        known = named if label in _BUTTONS.values() else None
        press = Press(label == _BUTTONS[True], key=known, receipt=query["id"])
        return Incoming(key, sender, room, press=press)
    text, quoted = _words(message)
    files = _attachments(message)
    if "forward_origin" in message or "via_bot" in message:
        renamed = [forwarded_file(each) for each in files]
        text, quoted = "", paragraphs(quoted, text, *(line for _, line in renamed))
        files = [each for each, _ in renamed]
    answered = message.get("quote") or message.get("reply_to_message") or {}
    quoted = paragraphs(answered.get("text") or answered.get("caption", ""), quoted)
    return Incoming(key, sender, room, text, quoted, tuple(files), message.get("media_group_id"))


def _words(message: Json) -> tuple[str, str]:
    """Part the sender's text from its block quotes. A link's hidden address is spelt out."""
    units = (message.get("text") or message.get("caption", "")).encode("utf-16-le")
    entities = message.get("entities") or message.get("caption_entities", [])

    def between(start: int, end: int) -> str:
        text = units[2 * start : 2 * end].decode("utf-16-le", errors="replace").strip()
        links = (e["url"] for e in entities if "url" in e and start <= e["offset"] < end)
        return "\n".join([text, *links])

    own, quotes, position = [], [], 0
    for block in sorted(entities, key=lambda entity: entity["offset"]):
        if block["type"].endswith("blockquote"):
            own.append(between(position, block["offset"]))
            position = block["offset"] + block["length"]
            quotes.append(between(block["offset"], position))
    return paragraphs(*own, between(position, len(units))), paragraphs(*quotes)


def _attachments(message: Json) -> list[ChatFile]:
    found = [(message[field], name) for field, name in _FILE_NAMES.items() if field in message]
    if sizes := message.get("photo"):
        found.append((max(sizes, key=lambda size: size["width"]), "photo.jpg"))
    return [
        ChatFile(file["file_id"], file.get("file_name") or name, file.get("file_size", 0))
        for file, name in found
    ]
