"""A picture reaches the model on every wire, is paid for by its pixels, and gives way in time."""

import base64
import io
import json
import re
import shutil
import sqlite3
from contextlib import closing
from math import ceil

import pytest
from PIL import Image

from automaton.core.clock import DAY
from tests.support.provider import call, error, say
from tests.support.thinking import point_at

# Each with the model, its dollars for a million tokens, and its published count for a picture.
WIRES = {
    "openai": ("openai:gpt-5.2", 1.75, lambda w, h: ceil(ceil(w / 32) * ceil(h / 32) * 1.2)),
    "anthropic": ("anthropic:claude-sonnet-4-5", 3, lambda w, h: ceil(w / 28) * ceil(h / 28)),
}
# What OpenAI, OpenRouter, DeepSeek, vLLM, llama.cpp and Groq answer for a model that cannot see.
REFUSALS = [
    (400, "Invalid content type. image_url is only supported by certain models."),
    (404, "No endpoints found that support image input"),
    (400, "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`"),
    (400, "tiny is not a multimodal model"),
    (500, "image input is not supported - hint: you may need to provide the mmproj"),
    (400, "messages[3].content must be a string"),
]


def photo(path, size):
    Image.linear_gradient("L").resize(size).convert("RGB").save(path)
    return path


def sizes_in(request):
    encoded = re.findall(r'(?:base64,|"data": ")([\w+/=]{100,})', json.dumps(request))
    return [Image.open(io.BytesIO(base64.b64decode(each))).size for each in encoded]


@pytest.mark.parametrize("wire", WIRES)
def test_a_large_photo_is_held_like_a_small_one_and_within_twice_its_charge(
    wire, owner, provider, monkeypatch
):
    model, price, tokens_of = WIRES[wire]
    point_at(provider, monkeypatch, wire)
    owner.init(model=model, direct=True).settle()
    owner.set(models__max_output_tokens=512)
    photo(owner.workspace / "large.jpg", (4000, 3000))
    photo(owner.workspace / "small.jpg", (1280, 960))
    (owner.workspace / "plain.txt").write_text("A picture in words.")
    held = {}
    for name in ("plain.txt", "large.jpg", "small.jpg"):

        def note_the_hold(_, name=name):
            with closing(sqlite3.connect(owner.home / "private/state.db")) as database:
                [(held[name],)] = database.execute("SELECT micros FROM holds")
            return say("Seen.")

        provider.script = [call("read_file", path=name), note_the_hold]
        owner.do("say", "Look.", "--new")
        owner.settle()
        assert sizes_in(provider.requests[-1]) == [(1280, 960)] * name.endswith("jpg")

    charge = tokens_of(1280, 960) * price
    assert charge <= held["large.jpg"] - held["plain.txt"] <= 2 * charge
    assert held["large.jpg"] == pytest.approx(held["small.jpg"], rel=0.02)


def test_a_picture_is_kept_by_reference_and_gives_way_like_any_result(ada, provider, tmp_path):
    handed_in = photo(tmp_path / "cat.png", (300, 200))
    photo(ada.workspace / "dog.jpg", (200, 300))
    (tmp_path / "broken.png").write_bytes(handed_in.read_bytes()[:40])
    provider.script = [call("read_file", path="dog.jpg"), say("Two pets.")]
    ada.do("say", "Who is this?", "--file", tmp_path / "broken.png", "--file", handed_in)
    ada.settle()
    assert [*map(sizes_in, provider.requests)] == [[(300, 200)], [(300, 200), (200, 300)]]
    assert re.search(
        r"Not shown: broken.png .*damaged.*Picture 1 below is cat.png", provider.text_of(0)
    )

    ada.restart()
    ada.have_it()
    assert sizes_in(provider.requests[-1]) == [(300, 200), (200, 300)]
    stored = b"".join(file.read_bytes() for file in ada.home.glob("private/state.db*"))
    for picture in (ada.home / "records/pictures").iterdir():
        assert picture.read_bytes()[30:90] not in stored
        assert base64.b64encode(picture.read_bytes())[:80] not in stored

    ada.clock.advance(DAY)
    ada.have_it()
    assert sizes_in(provider.requests[-1]) == []
    [path] = re.findall(r"the picture was moved to (\S+)]", provider.text_of())
    ada.use("read_file", path=path)
    assert sizes_in(provider.requests[-1]) == [(200, 300)]

    shutil.rmtree(ada.home / "records/pictures")
    ada.have_it()
    assert "its file has been deleted" in provider.text_of()


def test_a_model_that_cannot_see_is_told_so(ada, provider):
    photo(ada.workspace / "a.png", (64, 64))
    ada.use("read_file", path="a.png")
    for status, words in REFUSALS:
        ada.restart()
        provider.requests.clear()
        provider.script = [
            error(status, "invalid_request_error", words),
            say("Blind."),
            say("Yes."),
        ]
        for _ in range(2):
            ada.do("say", "And?")
            ada.settle()
        assert [*map(sizes_in, provider.requests)] == [[(64, 64)], [], []], words
        assert "cannot see pictures" in provider.text_of()
    assert ["takes no pictures" in text for text in ada.notices("fault")] == [True]


def test_one_refused_picture_does_not_make_a_model_blind(ada, provider):
    photo(ada.workspace / "a.png", (64, 64))
    refusal = error(400, "invalid_request_error", "Could not process image")
    ada.have_it(call("read_file", path="a.png"), refusal)
    assert sizes_in(provider.requests[-1]) == []
    ada.use("read_file", path="a.png")
    assert sizes_in(provider.requests[-1]) == [(64, 64)]
