"""A shop with one service of each kind that a listing must describe."""

import base64
import json

import pytest

PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
AWKWARD = "it's $(touch hacked) `touch hacked` </pre><script>\n!! é"
QUESTION = {"city": "Oslo", "days": 2}
FORECAST = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer", "maximum": 7}},
    "required": ["city", "days"],
}


def publish(seller, name, **fields):
    usual = {"description": f"Does {name}.", "price_usd": "0.05", "command": "cat"}
    said = seller.use("publish_service", name=name, **usual | fields)
    assert said.startswith("On sale"), said


@pytest.fixture
def stocked(owner, practice):
    owner.join(practice, "0")
    (owner.home / "workspace/dot.png").write_bytes(PICTURE)
    publish(owner, "shout", command="tr a-z A-Z", example=AWKWARD)
    schemas = {"input_schema": FORECAST, "output_schema": FORECAST}
    publish(owner, "forecast", example=json.dumps(QUESTION), tags=["weather", "json"], **schemas)
    publish(owner, "picture", example_file="dot.png")
    owner.shop = owner.open_shop()
    return owner


def publish_the_largest(seller):
    """Every part is about as long as publishing allows."""
    fields = {f"field_{n:02}": {"type": "string", "description": "d" * 50} for n in range(20)}
    schema = {"type": "object", "properties": fields, "required": ["field_00"]}
    example = json.dumps({"field_00": "😀" * 1980}, ensure_ascii=False)
    tags, name = [str(n) * 32 for n in range(5)], "n" * 64
    sides = {"input_schema": schema, "output_schema": schema, "example": example}
    publish(seller, name, description="😀" * 1000, tags=tags, **sides)
    return f"/services/{name}", schema, json.loads(example)
