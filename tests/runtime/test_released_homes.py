"""What any release stored opens whole in this one."""

import json
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest
from eth_account import Account

from automaton.core.clock import ManualClock
from tests.support.family import Family
from tests.support.provider import Raw, Server

HOMES = Path(__file__).parents[1] / "homes"


class NoChain(Server):
    def respond(self, *_):
        return Raw(503, {})


def as_far_as(old, new):
    """`new` without the fields that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return new


def as_0_3_0_shows_them(views):
    # A default that has changed since, and that these homes do not set.
    views["config list"]["models.max_output_tokens"] = None
    # Those releases counted play transfers, and gifts to a child, as real losses.
    report = views["report"]
    report |= {"expenses": report["by_category"]["inference"]}
    report |= {"profit": f"-{report['expenses']}"}
    if "children" in report["by_category"]:
        report["by_category"]["children"] = "0.000000"


def test_this_release_has_left_a_home():
    for folder in (HOMES, HOMES / "busy"):
        assert (folder / f"{version('automaton-runtime')}.tar.gz").exists(), "see homes/make.py"


@pytest.mark.parametrize("archive", sorted(HOMES.glob("*.tar.gz")), ids=lambda path: path.name)
def test_a_released_home_opens_whole_and_lives_on(
    archive, owner, provider, tmp_path, closing, monkeypatch
):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path)
    seen = json.loads((tmp_path / "seen.json").read_text().replace("HOME", str(owner.home)))
    if archive.name.startswith(("0.1.", "0.2.")):
        as_0_3_0_shows_them(seen["views"])
    owner.clock = ManualClock(seen["at"])

    for view, old in seen["views"].items():
        new = owner.json(*view.split())
        if view == "skills list":  # A later release brings more built-in ones.
            new = [each for each in new if each["name"] in [skill["name"] for skill in old]]
        assert as_far_as(old, new) == old, view
    owner.do("audit", "--verify")
    key = json.loads((owner.home / "private" / "keys" / "practice.json").read_text())
    assert Account.from_key(key["private_key"]).address == seen["views"]["status"]["address"]

    # In this process, so that its children are not started as real ones.
    closing(Family(owner, monkeypatch))
    owner.set(models__base_url=provider.url, chain__rpc_url=closing(NoChain()).origin)
    assert owner.use("read_file", path="notes.txt") == "Grüße"
    assert "It is blue." in owner.use("recall_facts", query="kettle")
