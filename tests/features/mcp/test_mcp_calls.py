"""What a server is sent, and what the model gets of its reply."""

import base64
import io
import json
import re

from PIL import Image

from tests.features.mcp.test_mcp import TOKEN, act, add_rogue, offer
from tests.sandbox.test_sandbox import needs
from tests.support.provider import Answer, Raw, Server

pytestmark = needs("python3")
POINT = {"type": "object", "properties": {"x": {"type": "integer"}, "name": {"type": "string"}}}
# A parameter's schema, what the model sends, and what the server must get.
ARGUMENTS = [
    ({"type": "array", "items": {"type": "string"}}, '["a", 1, "2"]', ["a", "1", "2"]),
    ({"type": "number"}, "3", 3),
    ({"type": "integer"}, "three", "three"),
    ({"type": "integer"}, "true", "true"),
    ({"type": "number"}, "1e999", "1e999"),
    ({"type": "boolean"}, "False", False),
    ({"type": ["integer", "null"]}, "4", 4),
    ({"type": ["integer", "null"]}, None, None),
    ({"type": ["integer", "null"]}, "null", None),
    ({"type": "string"}, '["a"]', '["a"]'),
    ({"type": "string"}, 12, "12"),
    ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, "3", "3"),
    ({"anyOf": [{"type": "integer"}, {"type": "string", "const": "auto"}]}, "3", 3),
    ({"oneOf": [{"type": "null"}, {"$ref": "#/$defs/Point"}]}, '{"x": "1"}', {"x": 1}),
    ({"allOf": [{"$ref": "#/$defs/Point"}]}, {"x": "1", "name": "2"}, {"x": 1, "name": "2"}),
    ({"type": "array", "items": {"$ref": "#/$defs/Point"}}, ['{"x": "5"}'], [{"x": 5}]),
    ({"type": "array", "prefixItems": [{"type": "string"}, POINT]}, ["1", "{}"], ["1", {}]),
    ({"type": "object", "additionalProperties": {"type": "number"}}, {"a": "0.5"}, {"a": 0.5}),
    ({"enum": [1, 2]}, "2", 2),
    ({"$ref": "#/properties/p1"}, "7", 7),
    ({"$ref": "#/$defs/Loop"}, "1", "1"),
    ({"description": "Anything."}, "[1]", "[1]"),
    ({"type": 7, "anyOf": "x", "$ref": "https://other.test/schema"}, "1", "1"),
]


def encoded(content):
    return base64.b64encode(content).decode()


def picture(shade, form="PNG"):
    Image.new("RGB", (64, 48), (shade, 0, 0)).save(file := io.BytesIO(), form)
    return encoded(file.getvalue())


def image(data):
    return {"type": "image", "data": data, "mimeType": "image/png"}


def resource(data, kind):
    return {"type": "resource", "resource": {"uri": "file:///x", "blob": data, "mimeType": kind}}


def reply(*content, **more):
    return act({"result": {"content": list(content), **more}})


def test_arguments_are_coerced_by_the_schema(ada):
    schemas, sent, expected = (
        {f"p{n}": each for n, each in enumerate(column)} for column in zip(*ARGUMENTS, strict=True)
    )
    loop = {"anyOf": [{"$ref": "#/$defs/Loop"}] * 2}
    schema = {
        "type": "object",
        "properties": schemas | {"optional": {"type": "integer"}},
        "required": list(schemas),
        "$defs": {"Point": POINT, "Loop": loop},
    }
    offer(ada, "echo", inputSchema=schema)
    add_rogue(ada)
    got = json.loads(ada.use("rogue__echo", **sent, optional=None))["arguments"]
    assert json.dumps(got) == json.dumps(expected)


def test_a_server_keeps_its_state_after_any_error_that_it_answers_with(ada):
    add_rogue(ada)
    codes = (-32603, -32602, -32601, -32600, -32700, -32000, -32001, 7)
    errors = [act({"error": {"code": code, "message": "No.", "data": [1]}}) for code in codes]
    *refusals, after = ada.have_it(Answer(calls=[a.calls[0] for a in (*errors, act("count"))]))
    assert refusals == [f"Error: No. (code {code}) [1]" for code in codes]
    assert after == f"call {len(codes) + 1}"


def test_files_are_saved_and_named_and_never_sent_as_text(ada):
    ada.do("secrets", "add", "KEY", "--hosts", "127.0.0.1", stdin=TOKEN)
    add_rogue(ada)
    sound = bytes(range(256)) * 2
    audio = {"type": "audio", "data": encoded(sound), "mimeType": "audio/wav"}
    link = {"type": "resource_link", "name": "n", "uri": f"data:audio/wav;base64,{audio['data']}"}
    heard, secret, broken, many = ada.have_it(
        reply(audio, link, structuredContent={"seconds": 2, "sound": audio["data"]}),
        reply(resource(encoded(TOKEN.encode()), "../../x")),
        reply(image("not base64!"), {"type": "text", "text": "Still here."}),
        reply(*(resource(encoded(bytes([n])), "") for n in range(23))),
    )
    [path] = set(re.findall(r"512 bytes saved as (\S+\.wav)\]", heard))
    assert (ada.workspace / path).read_bytes() == sound
    assert audio["data"][:40] not in heard and '"seconds": 2' in heard
    assert (ada.workspace / re.search(r"\S+\.bin", secret)[0]).read_text() == "[secret KEY]"
    assert "did not encode it as base64" in broken and broken.endswith("Still here.")
    assert many.count("saved as") == 20 and "3 more files left out" in many


def test_the_model_sees_a_servers_pictures(ada, provider):
    add_rogue(ada)
    damaged = encoded(base64.b64decode(picture(9))[:40])
    jpeg = resource(picture(0, "JPEG"), "application/octet-stream")
    text = ada.have_it(reply(image(damaged), jpeg, *(image(picture(n * 50)) for n in range(4))))[-1]
    assert json.dumps(provider.requests[-1]).count("data:image/") == 4
    notes = re.findall(r"bytes saved as [^]]*", text)
    assert ["not shown" in note for note in notes] == [True, *[False] * 4, True]
    last = re.search(r"(\S+); not shown, since this result is full", notes[-1])[1]
    assert encoded((ada.workspace / last).read_bytes()) == picture(150)
    assert "iVBOR" not in text


class SessionServer(Server):
    """Speaks MCP over HTTP, and answers each call with an error and the status that it asks for."""

    sessions = 0

    def respond(self, method, path, headers, body):
        if method != "POST" or "id" not in (body := json.loads(body)):
            return Raw(202 if method == "POST" else 405, {})
        status, more, answer = 200, {}, {"error": {"code": -32603, "message": "No."}}
        if body["method"] == "initialize":
            self.sessions += 1
            more, about = {"mcp-session-id": str(self.sessions)}, {"name": "a", "version": "1"}
            version = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            answer = {"result": version | {"serverInfo": about}}
        elif body["method"] == "tools/list":
            answer = {"result": {"tools": [{"name": "act", "inputSchema": {"type": "object"}}]}}
        elif body["method"] == "tools/call":
            status = body["params"]["arguments"]["how"]
        return Raw(status, {"jsonrpc": "2.0", "id": body["id"], **answer}, more)


def test_only_a_lost_session_ends_a_connection_over_http(ada, closing):
    server = closing(SessionServer())
    ada.do("mcp", "add", "rogue", "--url", f"{server.origin}/mcp")
    statuses = (200, 500, 400, 200, 404, 200)
    results = ada.have_it(Answer(calls=[("rogue__act", {"how": each}) for each in statuses]))
    assert ["connects anew" in text for text in results] == [s in (400, 404) for s in statuses]
    assert server.sessions == 4  # The owner's trial, the first call, and two losses.
