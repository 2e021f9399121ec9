"""The `browser` skill's own commands, word for word, with the real Chromium and Playwright."""

import re
import textwrap
import zipfile
from importlib import metadata

import pytest
from PIL import Image

from tests.features.coding.test_environments import agent
from tests.sandbox.test_network import on_every_backend

pytestmark = pytest.mark.peer
PAGE = b"""<body style="background: rgb(0, 128, 0)"><p id=sum></p>
<form action=/found><label>Search <input name=q></label><button>Go</button></form>
<script>setTimeout(() => sum.textContent = 6 * 7, 300)</script>"""
FOUND = b"""<body style="background: rgb(0, 0, 255)"><h1 id=what></h1>
<script>what.textContent = 'Found ' + new URLSearchParams(location.search).get('q')</script>"""


def commands(ada, site):
    site.files |= {"/": PAGE, "/found": FOUND}
    blocks = re.findall(r"(?:^    .*\n)+", ada.use("use_skill", name="browser"), re.MULTILINE)
    return [
        textwrap.dedent(each).replace("URL", f"http://127.0.0.1:{site.port}/") for each in blocks
    ]


def colour(ada):
    with Image.open(ada.workspace / "page.png") as picture:
        return picture.convert("RGB").getpixel((600, 400))


@pytest.fixture(scope="module")
def playwright_wheels(tmp_path_factory):
    """Packs up the copy that the dashboard's tests use."""
    folder = tmp_path_factory.mktemp("wheels")
    for package in map(metadata.distribution, ("playwright", "greenlet")):
        with zipfile.ZipFile(
            folder / f"{package.name}-{package.version}-py3-none-any.whl", "w"
        ) as wheel:
            for file in package.files:
                if ".." not in file.parts and file.suffix != ".pyc":
                    wheel.write(file.locate(), file)
    return folder


def test_one_command_gives_the_page_and_a_screenshot(owner, site):
    ada = agent(owner)
    said = ada.use("exec", command=commands(ada, site)[0])
    assert "[exit" not in said and "[network" not in said and len(said) < 300, said
    assert '<p id="sum">42</p>' in (ada.workspace / "page.html").read_text()
    assert colour(ada) == (0, 128, 0)


@on_every_backend
def test_a_form_is_filled_in(owner, backend, index, playwright_wheels, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(playwright_wheels))
    ada = agent(owner, backend)
    assert ada.use("install_python_package", package="playwright").startswith("Installed")
    said = ada.use("exec", command=commands(ada, index)[1])
    assert said == '- heading "Found tea" [level=1]\n'
    assert colour(ada) == (0, 0, 255)
