"""The examples in docs/services.md, run as they stand and bought by both official clients."""

import asyncio
import io
import json
import os
import re
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pytest
import uvicorn
from fastapi import Request
from PIL import Image
from x402.http.clients import x402HttpxClient

from automaton.core.serving import free_port
from docs.generate import read
from tests.features.shop.test_shop import official_client
from tests.support.documents import pdf
from tests.support.market import Buyer, answers, new_address, official_server
from tests.support.owner import SharedClock, wait_until

pytestmark = pytest.mark.peer
PEERS = Path(__file__).parents[2] / ".peers"
NPM = ["node", Path(__file__).with_name("buy.mjs"), PEERS / "npm"]


@pytest.fixture
def weather(practice):
    async def now(request: Request):
        return {"celsius": len((await request.json())["city"]) * 5}

    chain, port = (practice.facilitator_url, practice.network), free_port()
    app = official_server(*chain, new_address(), 10_000, "POST /now", now)
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="error"))
    (serving := threading.Thread(target=server.run)).start()
    yield f"http://127.0.0.1:{port}"
    server.should_exit = True
    serving.join()


def by_python(buyer, url, body, kind, _folder):
    async def buy():
        async with x402HttpxClient(official_client(buyer), trust_env=False, timeout=90) as http:
            return await http.post(url, content=body, headers={"content-type": kind})

    reply = asyncio.run(buy())
    return reply.status_code, reply.headers["content-type"], reply.content


def by_npm(buyer, url, body, kind, folder):
    (folder / "sent").write_bytes(body)
    wallet = (buyer.account.key.to_0x_hex(), buyer.chain.network.caip2)
    words = [*NPM, *wallet, url, f"@{folder}/sent", kind, folder / "got"]
    reply = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    return reply["status"], reply["text"], (folder / "got").read_bytes()


def text_pdf(*pages):
    return pdf(*([(50, 700, "Sans", text)] for text in pages))


def phone_photo():
    """Twelve megapixels, which its EXIF data stands upright."""
    picture, exif, file = Image.effect_noise((4000, 3000), 20), Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    picture.save(file, "JPEG", exif=exif)
    return file.getvalue()


def test_each_is_bought_and_the_resale_shows_its_margin(owner, practice, weather, index, tmp_path):
    owner.use_real_time()
    owner.join(practice, "5").set(sandbox__network="127.0.0.1")
    Image.new("RGB", (600, 400), "teal").save(owner.workspace / "photo.jpg")
    (owner.workspace / "sample.pdf").write_bytes(text_pdf("A sample."))
    script = "\n".join(re.findall(r"```sh\n(.*?)```", read("services.md"), re.DOTALL))
    script = script.replace("https://weather.example.com", weather)
    script = script.replace("weather.example.com", "127.0.0.1")
    environment = os.environ | {"AUTOMATON_HOME": str(owner.home)}
    environment["PIP_FIND_LINKS"] = str((PEERS / "wheels").resolve())
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    subprocess.run(["bash", "-ec", script], cwd=owner.workspace, env=environment, check=True)
    owner.start("run", stdout=subprocess.DEVNULL, env=environment)
    urls = {service["name"]: service["url"] for service in owner.json("services")}
    wait_until(lambda: answers(urls["today"]))
    buyer, photo = Buyer(practice, SharedClock(owner)), phone_photo()
    assert len(photo) > 2 * 2**20
    practice.confirm()

    for client in (by_python, by_npm):

        def buy(name, body, kind, client=client):
            return client(buyer, urls[name], body, kind, tmp_path)

        status, kind, result = buy("thumbnail", photo, "image/jpeg")
        assert (status, kind, Image.open(io.BytesIO(result)).size) == (200, "image/png", (192, 256))
        status, _, result = buy("thumbnail", b"words", "image/png")
        assert (status, b"Send a JPEG, PNG or WebP picture." in result) == (422, True)
        status, kind, result = buy("pdf-text", text_pdf("One.", "Two."), "application/pdf")
        assert (kind, json.loads(result)) == ("application/json", {"pages": ["One.", "Two."]})
        _, _, result = buy("weather", b'{"city": "Lima"}', "application/json")
        assert json.loads(result) == {"city": "Lima", "fahrenheit": 68}
        assert re.fullmatch(rb"\d{4}-\d\d-\d\d\n", buy("today", b"", "text/plain")[2])

    # Two sales, and three purchases with the trial's.
    margin = {"revenue": "0.060000", "play_margin": "0.030000"}
    wait_until(lambda: margin.items() <= owner.json("report")["by_service"]["weather"].items())
    assert "$0.06, less $0.03 of purchases: a margin of $0.03" in owner.do("report")
    assert 10 - buyer.balance == 2 * Decimal("0.046")
