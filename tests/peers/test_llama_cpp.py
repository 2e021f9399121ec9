"""A real model behind a real llama.cpp server. It is tiny: this proves the wire, not good sense."""

import io
import json
import socket
import subprocess
from decimal import Decimal
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from PIL import Image

from automaton.models.messages import Image as Shown
from automaton.models.messages import UserMessage, UserText
from automaton.models.metered import ModelUnavailableError
from automaton.models.request import InferenceRequest
from automaton.money.funds import Tier
from tests.support.owner import wait_until
from tests.support.provider import Raw, Server, Streamed
from tests.support.thinking import Caller, request

pytestmark = pytest.mark.peer

MODEL = "openai:smollm2"
PATIENCE_SECONDS = 600
JOB = 'Write "hello" to the file "hello.txt".'


@pytest.fixture
def llama_server(peer, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    command = [
        *(peer("bin/llama-server"), "--model", peer("smollm2.gguf")),
        *("--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--parallel", "1"),
        *("--jinja", "--chat-template-file", Path(__file__).with_name("tool_calls.jinja")),
        # Its threads spin while they wait for each other, which is ruinous on a busy machine.
        *("--temp", "0", "--seed", "1", "--threads", "1"),
    ]
    origin, log = f"http://127.0.0.1:{port}", tmp_path / "llama.log"

    def healthy():
        assert server.poll() is None, log.read_text()
        try:
            with urlopen(f"{origin}/health", timeout=5):
                return True
        except OSError:
            return False

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_until(healthy, PATIENCE_SECONDS)
            yield origin
        finally:
            server.kill()


class Tap(Server):
    """Passes each request and reply on unchanged, and keeps them. A reply is a stream."""

    def __init__(self, upstream):
        super().__init__()
        self._upstream = upstream
        self.requests, self.replies = [], []

    def respond(self, method, path, headers, body):
        request = Request(self._upstream + path, body, {"content-type": "application/json"})
        self.requests.append(json.loads(body))
        self.replies.append([])
        try:
            response = urlopen(request, timeout=PATIENCE_SECONDS)
        except HTTPError as refusal:
            return Raw(refusal.code, refusal.read())
        return Streamed(200, None, steps=self._lines(response, self.replies[-1]))

    def _lines(self, response, chunks):
        with response:
            for line in response:
                if line.startswith(b"data: {"):
                    chunks.append(json.loads(line.removeprefix(b"data: ")))
                yield line


@pytest.fixture
def tap(llama_server):
    tap = Tap(llama_server)
    yield tap
    tap.close()


def test_a_real_model_streams_a_tool_call_and_the_books_match_its_token_counts(owner, tap):
    owner.init("--base-url", f"{tap.origin}/v1", "--message", JOB, model=MODEL, direct=True)
    owner.do("config", "set", f"models.prices.{MODEL}", "input=1,output=2")
    owner.set(pace__max_turns=2, models__max_output_tokens=48)

    process = owner.start("run", "--until-idle")
    out, err = process.communicate(timeout=PATIENCE_SECONDS)

    assert (process.returncode, err) == (0, "")
    assert "write_file" in out
    assert (owner.workspace / "hello.txt").read_text() == "hello"
    _, second = tap.requests
    deltas = [choice["delta"] for chunk in tap.replies[0] for choice in chunk["choices"]]
    call, *later_pieces = (piece for delta in deltas for piece in delta.get("tool_calls", []))
    assert len(later_pieces) > 3
    [result] = (message for message in second["messages"] if message["role"] == "tool")
    assert result["tool_call_id"] == call["id"]
    assert result["content"].startswith("Written.")

    usages = [chunks[-1]["usage"] for chunks in tap.replies]
    micros = sum(usage["prompt_tokens"] + 2 * usage["completion_tokens"] for usage in usages)
    assert micros > 0
    assert owner.balance == 5 - Decimal(micros) / 1_000_000
    assert (owner.status["turns"], owner.status["held"]) == (2, "0.000000")


def test_a_real_server_names_its_window_when_a_request_is_too_long(owner, llama_server):
    owner.init("--base-url", f"{llama_server}/v1", model=MODEL, direct=True)
    caller = Caller(owner)
    with pytest.raises(ModelUnavailableError, match="too small a context window"):
        caller.think(asked=request("Keep to every rule here. " * 1200, tokens=7200))
    assert caller.inference.window(Tier.NORMAL) == 3072


def test_a_real_server_that_cannot_see_gets_words_in_place_of_a_picture(owner, tap):
    owner.init("--base-url", f"{tap.origin}/v1", model=MODEL, direct=True)
    owner.set(models__max_output_tokens=16)
    png = io.BytesIO()
    Image.new("RGB", (28, 28)).save(png, "png")
    shown = UserText(["Say hello.", Shown(png.getvalue(), "image/png", 1)])
    Caller(owner).think(asked=InferenceRequest.of("Be brief.", [], [UserMessage([shown])]))
    assert ["image_url" in str(each) for each in tap.requests] == [True, False]
    assert "cannot see pictures" in str(tap.requests[1])
