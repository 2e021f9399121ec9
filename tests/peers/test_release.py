"""The committed code as a user gets it: installed by uv, and run far from the checkout."""

import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.plugins.practice.test_demo import LIFE

pytestmark = pytest.mark.peer
CHECKOUT = Path(__file__).parents[2]
# The one that every user may run.
PYTHON = "/usr/bin/python3"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="module")
def place():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@pytest.fixture(scope="module")
def installed(place):
    where = {"UV_TOOL_DIR": str(place / "tools"), "UV_TOOL_BIN_DIR": str(place / "bin")}
    command = ["uv", "tool", "install", "--python", PYTHON, f"git+{CHECKOUT.as_uri()}"]
    subprocess.run(command, env=os.environ | where, cwd=place, check=True)
    return place / "bin" / "automaton"


@pytest.fixture(scope="module")
def wheel(place):
    subprocess.run(["uv", "build", "--out-dir", place / "dist", CHECKOUT], check=True)
    return next((place / "dist").glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    listing = subprocess.check_output(["git", "ls-files"], cwd=CHECKOUT / "src", text=True)
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == set(listing.splitlines())


@pytest.mark.parametrize("sandbox", ["bubblewrap", "sandlock"])
def test_the_demo_runs_for_an_ordinary_user(installed, place, sandbox):
    hiding = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", shutil.which("bwrap")]

    def automaton(*words):
        return subprocess.run(
            [*(hiding if sandbox == "sandlock" else []), installed, *words],
            env={"PATH": "/usr/bin:/bin", "HOME": str(place / sandbox), "LANG": "C.UTF-8"},
            cwd=place,
            capture_output=True,
            text=True,
            **NOBODY,
        )

    demo = automaton("demo", "--json")
    assert demo.returncode == 0, demo.stderr
    life = json.loads(demo.stdout)
    assert (life["tiers"], life["revenue"]) == (LIFE, "1.700000")

    model = ("--model", "ollama:any")
    assert automaton("init", "--name", "Ada", "--genesis", "Hi.", *model, "--yes").returncode == 0
    assert sandbox in automaton("doctor", "--skip-models").stdout
