"""Writes this release's home for `test_released_homes.py`: `uv run python -m tests.homes.make`.

Run it once for each release, and never change an earlier archive. The keys are throwaway ones.
"""

import json
import sqlite3
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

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


def live(ada, folder):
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
    assert "healthy" in Family(ada, pytest.MonkeyPatch()).spawn("Bo")


def without_owner(entry):
    if entry.isfifo() or entry.name.endswith(("-wal", "-shm")):
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, provider = Path(scratch), Provider()
        ada = Owner(folder / "home", provider)
        network = RunningNetwork(SharedClock(ada))
        live(ada.join(network, "50", budget="30"), folder)
        seen = {"at": ada.clock.now(), "views": {view: ada.json(*view.split()) for view in VIEWS}}
        (folder / "seen.json").write_text(json.dumps(seen).replace(str(ada.home), "HOME"))
        for database in ada.home.rglob("state.db"):
            checkpoint(database)
        archive = Path(__file__).with_name(f"{version('automaton-runtime')}.tar.gz")
        with tarfile.open(archive, "x:gz") as tar:
            for name in ("home", "seen.json"):
                tar.add(folder / name, name, filter=without_owner)
        network.close()


def checkpoint(database):
    busy, *_ = sqlite3.connect(database).execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    assert not busy


if __name__ == "__main__":
    main()
