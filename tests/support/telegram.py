"""Telegram's Bot API on loopback, as limited and rude as it is documented to be."""

import json
import re
import threading
import time
from email import message_from_bytes
from email.policy import HTTP
from html.parser import HTMLParser
from itertools import count
from urllib.parse import unquote

from tests.support.owner import wait_until
from tests.support.provider import HANG_UP, Raw, Server, Streamed

TOKEN = "7012345678:AAH-throwaway_token_0123456789abcdefg"
OWNER, STRANGER, GROUP = 4001, 6660, -100500
BOT = {"id": 7012345678, "is_bot": True, "first_name": "Ada", "username": "ada_bot"}
_KEPT_SECONDS = {"message": 24 * 3600, "edited_message": 24 * 3600, "callback_query": 150}
_BURST = 20
STALL = object()


class BotApiError(Exception):
    def __init__(self, code, description, **parameters):
        self.body = {"ok": False, "error_code": code, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def bad(why):
    return BotApiError(400, f"Bad Request: {why}")


class Entities(HTMLParser):
    """Takes only Telegram's tags, closed and nested as it allows."""

    def __init__(self, markup):
        super().__init__()
        self.text, self._open = "", []
        if re.search(r"&(?!(lt|gt|amp|quot);)|<(?!/?\w+>)", markup):
            raise bad("can't parse entities: unexpected character")
        self.feed(markup)
        self.close()
        if self._open:
            raise bad("can't parse entities: can't find end tag")

    def handle_starttag(self, tag, _):
        known = tag in ("b", "i", "s", "u", "code", "pre", "blockquote")
        alone = tag in ("code", "pre", "blockquote")
        if not known or (alone and self._open) or {"code", "pre"} & {*self._open}:
            raise bad(f'can\'t parse entities: unsupported start tag "{tag}"')
        self._open.append(tag)

    def handle_endtag(self, tag):
        if not self._open or self._open.pop() != tag:
            raise bad("can't parse entities: unmatched end tag")

    def handle_data(self, data):
        self.text += data


class FakeTelegram(Server):
    """One bot. Tests play its users through `write`, `press` and the rest."""

    def __init__(self, now=time.time, token=TOKEN):
        super().__init__()
        self.token, self.webhook, self.down = token, "", False
        self.faults = {}
        """By method, what its next calls get: a BotApiError, STALL, or HANG_UP once it is done."""
        self.traffic, self.sent, self.files, self.conflicts = [], [], {}, 0
        self.updates, self.update_ids = [], count(900_000_000)
        self._now, self._message_ids, self._read = now, count(1), 0
        self._changed, self._poller = threading.Condition(), None
        self._tokens, self._filled_at = _BURST, now()

    # Its users

    def write(self, text=None, *, sender=OWNER, chat=None, kind="message", **more):
        message = self._message(chat or sender) | {"from": _user(sender), **more}
        return self._post(kind, message | ({"text": text} if text else {}))

    def forward(self, text=None, **more):
        origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Somebody"}
        return self.write(text, forward_origin=origin, **more)

    def document(self, name, content):
        return self._file(content) | {"file_name": name}

    def photo(self, content):
        sizes = ((b"a thumbnail", 90), (content, 1280))
        return [self._file(each) | {"width": width, "height": width} for each, width in sizes]

    def press(self, card, label="Approve", *, sender=OWNER, data=None):
        data = data or next(b["callback_data"] for b in card["buttons"] if b["text"] == label)
        message = self._message(OWNER) | {"message_id": card["message_id"], "from": BOT}
        query = {"id": str(next(self._message_ids)), "from": _user(sender), "chat_instance": "1"}
        return self._post("callback_query", query | {"message": message, "data": data})

    def deliver_again(self, update):
        with self._changed:
            self.updates.append((self._now(), update))
            self._changed.notify_all()

    def news(self):
        """The texts that were sent since the last look."""
        new, self._read = self.sent[self._read :], len(self.sent)
        return [message["text"] for message in new if "text" in message]

    def wait_for(self, words):
        return wait_until(lambda: next((m for m in self.sent if words in m.get("text", "")), None))

    def calls(self, method):
        return [given for name, given, _ in self.traffic if name == method]

    @property
    def polled(self):
        return self._poller is not None

    # Its API

    def respond(self, method, path, headers, body):
        if self.down:
            return Raw(502, b"<html>Bad Gateway</html>", {"content-type": "text/html"})
        if path.startswith(prefix := f"/file/bot{self.token}/files/"):
            return Raw(200, self.files[unquote(path.removeprefix(prefix))])
        token, _, name = path.removeprefix("/bot").partition("/")
        given, fault = _arguments(headers, body), (self.faults.get(name) or [None]).pop(0)
        if fault is STALL:
            return Streamed(200, None, steps=[threading.Event()])
        try:
            if token != self.token:
                raise BotApiError(401, "Unauthorized")
            if isinstance(fault, BotApiError):
                raise fault
            status, reply = 200, {"ok": True, "result": getattr(self, f"_{name}")(**given)}
        except BotApiError as error:
            status, reply = error.body["error_code"], error.body
        self.traffic.append((name, given, reply))
        return HANG_UP if fault is HANG_UP else Raw(status, reply)

    def _getMe(self):
        return BOT

    def _deleteWebhook(self):
        self.webhook = ""
        return True

    def _setMyCommands(self, commands):
        if not all(re.fullmatch(r"[a-z0-9_]{1,32}", each["command"]) for each in commands):
            raise bad("BOT_COMMAND_INVALID")
        return True

    def _getUpdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        if self.webhook:
            raise BotApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        with self._changed:
            self._poller = mine = object()
            self.updates = [
                (at, update)
                for at, update in self.updates
                if update["update_id"] >= offset and self._now() - at < _KEPT_SECONDS[[*update][1]]
            ]
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self.updates or self._poller is not mine, min(timeout, 50)
            )
            if self._poller is not mine:
                self.conflicts += 1
                raise BotApiError(409, "Conflict: terminated by other getUpdates request")
            self._poller = None
            return [update for _, update in self.updates[: min(limit, 100)]]

    def _getFile(self, file_id):
        if len(self.files[file_id]) > 20 * 2**20:
            raise bad("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    def _sendMessage(self, chat_id, text, parse_mode=None, reply_markup=None, **options):
        shown = Entities(text).text if parse_mode == "HTML" else text
        if not shown.strip():
            raise bad("message text is empty")
        if len(shown.encode("utf-16-le")) // 2 > 4096:
            raise bad("message is too long")
        buttons = [
            button for row in (reply_markup or {}).get("inline_keyboard", ()) for button in row
        ]
        if not all(1 <= len(button["callback_data"].encode()) <= 64 for button in buttons):
            raise bad("BUTTON_DATA_INVALID")
        return self._keep(chat_id, text=shown, html=text, buttons=buttons, **options) | {
            "text": shown
        }

    def _sendDocument(self, chat_id, document, disable_notification):
        if not document[1]:
            raise bad("file must be non-empty")
        return self._keep(chat_id, document=document)

    def _sendPhoto(self, chat_id, photo, disable_notification):
        return self._keep(chat_id, photo=photo)

    def _sendChatAction(self, chat_id, action):
        return True

    def _answerCallbackQuery(self, callback_query_id):
        return True

    def _editMessageReplyMarkup(self, chat_id, message_id):
        next(each for each in self.sent if each["message_id"] == message_id)["closed"] = True
        return self._message(chat_id) | {"message_id": message_id}

    def _keep(self, chat_id, **content):
        """About one message a second, after a burst."""
        self._tokens = min(_BURST, self._tokens + max(0, self._now() - self._filled_at))
        self._filled_at = self._now()
        if self._tokens < 1:
            raise BotApiError(429, "Too Many Requests: retry after 2", retry_after=2)
        self._tokens -= 1
        message = self._message(int(chat_id)) | {"from": BOT}
        self.sent.append({"message_id": message["message_id"], "to": int(chat_id), **content})
        return message

    def _message(self, chat):
        where = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
        return {"message_id": next(self._message_ids), "date": int(self._now()), "chat": where}

    def _file(self, content):
        self.files[name := f"file {len(self.files)}"] = content
        return {"file_id": name, "file_unique_id": name, "file_size": len(content)}

    def _post(self, kind, content):
        # An update of a kind that was not asked for still comes if it is older than the asking.
        self.deliver_again(update := {"update_id": next(self.update_ids), kind: content})
        return update

    def close(self):
        with self._changed:
            self._poller = None
            self._changed.notify_all()
        super().close()


def _user(number):
    # Anyone can take the owner's name.
    return {"id": number, "is_bot": False, "first_name": "Owner", "username": "owner"}


def _arguments(headers, body):
    if not headers["content-type"].startswith("multipart/"):
        return json.loads(body)
    form = f"content-type: {headers['content-type']}\r\n\r\n".encode() + body
    return {
        part.get_param("name", header="content-disposition"): (
            (part.get_filename(), part.get_payload(decode=True))
            if part.get_filename()
            else part.get_content()
        )
        for part in message_from_bytes(form, policy=HTTP).iter_parts()
    }


def connect(owner, telegram):
    """Returns the code."""
    owner.do("key", "TELEGRAM_BOT_TOKEN", stdin=telegram.token)
    return owner.json("connect", "telegram", "--api-url", telegram.origin)["code"]


def pair(owner, telegram):
    telegram.write(f"/start {connect(owner, telegram)}")
    owner.settle()
    assert telegram.news()[0].startswith("Paired.")
    return telegram
