"""Writes this release's homes: `uv run python -m tests.homes.make`.

One is for `test_released_homes.py`, and a busy one for `test_released_work.py`. Run it again until
the release is out, and never afterwards. The keys are throwaway ones.
"""

import json
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from tests.homes import busy_home
from tests.homes.packing import pack
from tests.support.family import Family
from tests.support.owner import Owner, SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import Provider, call

PAYEE, STRANGER = "0x" + "0b" * 20, "0x" + "0c" * 20
SKILL = "---\nname: tea\ndescription: Brews tea.\n---\nSteep for three minutes.\n"
VIEWS = (
    *("status", "report", "ledger", "logs", "notices", "approvals", "services", "audit"),
    *("config list", "skills list", "memory search kettle", "soul", "constitution", "wallet show"),
    "children history Bo",
)


def live(ada, folder, patches):
    ada.set(treasury__payees=PAYEE, pace__max_turns=40)
    (folder / "tea").mkdir()
    (folder / "tea" / "SKILL.md").write_text(SKILL)
    ada.do("skills", "add", folder / "tea")
    (folder / "past.jsonl").write_text('{"id": "k1", "text": "The kettle is in the café."}\n')
    ada.do("memory", "import", folder / "past.jsonl")
    results = ada.have_it(
        call("remember_fact", category="user", key="kettle", value="It is blue."),
        call("write_file", path="notes.txt", content="Grüße"),
        call("publish_service", name="up", description="Shouts.", price_usd="0.1", command="cat"),
        call("transfer_usdc", to_address=PAYEE, amount_usd="2"),
        call("transfer_usdc", to_address=STRANGER, amount_usd="1"),
        call("sleep", duration_seconds=3600, reason="Look at the shop."),
    )
    assert not [result for result in results if result.startswith("Error")], results
    ada.set(lineage__require_approval="false")
    assert "healthy" in Family(ada, patches).spawn("Bo")


def write(folder, archive):
    with (
        closing(Owner(folder / "home", Provider())) as ada,
        closing(RunningNetwork(SharedClock(ada))) as network,
        pytest.MonkeyPatch.context() as patches,
    ):
        live(ada.join(network, "50", budget="30"), folder, patches)
        seen = {"at": ada.clock.now(), "views": {view: ada.json(*view.split()) for view in VIEWS}}
    (folder / "seen.json").write_text(json.dumps(seen).replace(str(ada.home), "HOME"))
    pack(folder, ("home", "seen.json"), archive)


def main():
    homes = Path(__file__).parent
    project = tomllib.loads((homes.parents[1] / "pyproject.toml").read_text())["project"]
    for write_one, place in ((write, homes), (busy_home.write, homes / "busy")):
        with tempfile.TemporaryDirectory() as scratch:
            write_one(Path(scratch), place / f"{project['version']}.tar.gz")


if __name__ == "__main__":
    main()
