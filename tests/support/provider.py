"""A scripted model provider on loopback, speaking chat completions, Responses and Anthropic."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USUAL_USAGE = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}


@dataclass
class Answer:
    text: str | None = None
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments, which go on the wire as they are if they are text."""
    cut_off: bool = False
    usage: dict | None = field(default_factory=USUAL_USAGE.copy)


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


HANG_UP = object()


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

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                reply = owner.respond(self.command, self.path, self.headers, body)
                if reply is HANG_UP:
                    self.close_connection = True
                    return
                content = reply.body
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(reply.status)
                for name, value in ({"content-type": "application/json"} | reply.headers).items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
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

    def respond(self, method, path, headers, body):
        self.arrivals.append(time.perf_counter())
        request = json.loads(body)
        self.headers.append(headers)
        self.requests.append(request)
        answer = self.script.pop(0) if self.script else self.otherwise
        answer = answer(request) if callable(answer) else answer
        if not isinstance(answer, Answer):
            return answer
        calls = [
            (f"call_{len(self.requests)}_{n}", name, a if isinstance(a, str) else json.dumps(a))
            for n, (name, a) in enumerate(answer.calls)
        ]
        wire = {"responses": _response, "messages": _message}.get(
            path.partition("?")[0].rpartition("/")[2], _completion
        )
        return Raw(200, wire(answer, calls) | {"model": request["model"], "usage": answer.usage})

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


def _completion(answer, calls):
    message = {"role": "assistant", "content": answer.text}
    if calls:
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id_, name, arguments in calls
        ]
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "length" if answer.cut_off else "tool_calls" if calls else "stop",
    }
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "provider": "scripted",
        "choices": [choice],
    }


def _response(answer, calls):
    text = [{"type": "output_text", "text": answer.text, "annotations": []}]
    said = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    output = [said | {"content": text}] if answer.text else []
    output += [
        {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": name, "arguments": a}
        for id_, name, a in calls
    ]
    return {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": output,
    }


def _message(answer, calls):
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    content += [
        {"type": "tool_use", "id": id_, "name": name, "input": json.loads(arguments)}
        for id_, name, arguments in calls
    ]
    reason = "tool_use" if calls else "end_turn"
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": reason,
    }
