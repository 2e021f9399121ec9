"""A scripted model provider on loopback, speaking chat completions, Responses and Anthropic."""

import json
import select
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain

from tests.support.wire_formats import MIDDLE, START, format_at

USUAL_USAGE = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}


@dataclass
class Answer:
    text: str | None = None
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments, which go on the wire as they are if they are text."""
    cut_off: bool = False
    usage: dict | None = field(default_factory=USUAL_USAGE.copy)
    """In the words of chat completions it is translated; in a format's own it is sent as it is."""
    reasoning: str | None = None
    refusal: str | None = None
    service_tier: str | None = None
    """The tier that the reply names, if not the one that was asked for."""
    wait: threading.Event | None = None
    """No token is sent until it is set."""
    pause: threading.Event | None = None
    """The stream stops halfway through the text, or else the last call, until it is set."""
    stalls: bool = False
    """At that place the stream goes silent for good."""
    breaks_off: bool = False
    """At that place the connection is dropped."""
    ends_early: bool = False
    """At that place the stream ends in good order, without its final event."""


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Streamed(Raw):
    """Sends `steps`: bytes, events to wait for, or HANG_UP. `body` is the reply in one piece."""

    steps: list = field(default_factory=list)


HANG_UP = object()


def sse(*events):
    """A stream of these steps, where a dict or a text is the data of one event."""
    steps = [_framed(event) if isinstance(event, dict | str) else event for event in events]
    return Streamed(200, None, steps=steps)


def _framed(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def say(text, **more):
    return Answer(text, **more)


def call(tool, /, **arguments):
    return Answer(calls=[(tool, arguments)])


def error(status, code, message="no", **headers):
    body = {"error": {"message": message, "type": code, "code": code}}
    return Raw(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


class Server:
    """An HTTP server on a thread. `respond(method, path, headers, body)` gives a Raw or HANG_UP."""

    def __init__(self):
        owner = self
        self.waiting, self.hung_up = threading.Event(), threading.Event()
        """Set when a stream has begun to wait, and when the client has left one that waited."""
        self._closed = False

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True
            # Each write would wake the client. Chunks stay apart, and leave before any wait.
            wbufsize = -1

            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                reply = owner.respond(self.command, self.path, self.headers, body)
                if reply is HANG_UP:
                    self.close_connection = True
                    return
                if isinstance(reply, Streamed):
                    self.close_connection = not self.stream(reply)
                    return
                content = reply.body
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(reply.status)
                for name, value in ({"content-type": "application/json"} | reply.headers).items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def stream(self, reply):
                self.send_response(reply.status)
                self.send_header("content-type", "text/event-stream")
                self.send_header("transfer-encoding", "chunked")
                self.end_headers()
                for step in chain(reply.steps, [b""]):
                    if isinstance(step, bytes):
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(step), step))
                        continue
                    self.wfile.flush()
                    if step is HANG_UP or not self.wait_for(step):
                        return False
                return True

            def wait_for(self, event):
                owner.waiting.set()
                while not event.wait(0.005):
                    if owner._closed or select.select([self.connection], [], [], 0)[0]:
                        owner.hung_up.set()
                        return False
                return True

            do_GET = do_POST = do_PUT = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self):
        """Sleeps until someone connects, where `serve_forever` would poll."""
        while not self._closed:
            self._server.handle_request()

    def close(self):
        if self._closed:
            return
        self._closed = True
        socket.create_connection(self._server.server_address).close()
        self._thread.join()
        self._server.server_close()


class Provider(Server):
    """Answers from `script` in order, then with `otherwise`. Either may be a function of the
    request."""

    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/v1"
        self.script = []
        self.otherwise = say("Done.")
        self.requests = []
        self.headers = []
        self.arrivals = []
        self.streams = True
        """If not, it answers a request for a stream with plain JSON."""
        self.stream_only = False
        self.rejected_fields = set()
        self.unknown_models = set()

    def forget(self):
        for seen in (self.requests, self.headers, self.arrivals):
            seen.clear()

    def respond(self, method, path, headers, body):
        self.arrivals.append(time.perf_counter())
        request = json.loads(body)
        self.headers.append(headers)
        self.requests.append(request)
        if rejection := self._rejection(request):
            return rejection
        answer = self.script.pop(0) if self.script else self.otherwise
        answer = answer(request) if callable(answer) else answer
        if not isinstance(answer, Answer):
            return answer
        calls = [
            (f"call_{len(self.requests)}_{n}", name, a if isinstance(a, str) else json.dumps(a))
            for n, (name, a) in enumerate(answer.calls)
        ]
        wire = format_at(path)
        whole = wire.whole(answer, calls, request)
        if self.streams and request.get("stream"):
            return Streamed(200, whole, steps=_steps(answer, wire.events(whole, request)))
        if answer.wait:
            self.waiting.set()
            answer.wait.wait(60)
        return Raw(200, whole)

    def _rejection(self, request):
        """These use up no answer of the script."""
        if request["model"] in self.unknown_models:
            return error(404, "model_not_found", f"The model `{request['model']}` does not exist.")
        if self.stream_only and not request.get("stream"):
            return error(400, "invalid_request_error", "Stream must be set to true")
        for name in sorted(self.rejected_fields):
            if request.get(name):
                return error(400, "invalid_request_error", f"Unsupported parameter: '{name}'.")

    @property
    def models(self):
        return [request["model"] for request in self.requests]

    def text_of(self, index=-1):
        return "\n".join(str(m.get("content")) for m in self.requests[index]["messages"])

    def results(self, index=-1):
        """The tool results in a request, without the status line that follows the last."""
        return [
            message["content"].rsplit("\n[balance ", 1)[0]
            for message in self.requests[index]["messages"]
            if message["role"] == "tool"
        ]


def _steps(answer, events):
    steps, halfway = [], False
    for event in events:
        if event is START:
            steps += [answer.wait] if answer.wait else []
        elif event is not MIDDLE:
            steps.append(_framed(event))
        elif not halfway:
            halfway = True
            if answer.breaks_off or answer.ends_early:
                return [*steps, HANG_UP] if answer.breaks_off else steps
            if answer.pause or answer.stalls:
                steps.append(answer.pause or threading.Event())
    return steps
