"""The docs say what the code does."""

import re
from importlib import metadata

import pytest

from docs.generate import FOLDER, PAGES, read

ALL_PAGES = [FOLDER.parent / "README.md", *sorted(FOLDER.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES)
def test_the_references_and_the_table_of_limits_match_the_code(page):
    assert read(page) == PAGES[page](), "run: python -m docs.generate"
    assert read(page).count("\n| ") > 10


def test_links_lead_somewhere():
    for page in ALL_PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            linked = (page.parent / file).read_text(errors="replace")  # It may be a picture.
            headings = re.findall(r"^#+ (.*)", linked, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


def test_the_worst_day_follows_from_the_defaults(owner):
    settings = owner.init().json("config", "list")
    routes = ("pace.max_daily", "pace.strangers_daily")
    assert f"That is ${sum(float(settings[key]) for key in routes):.2f}," in read("security.md")
    assert settings["treasury.payees"] == settings["treasury.x402_allowed_domains"] == []


def test_the_chart_has_the_packages_version():
    chart = (FOLDER.parent / "deploy/chart/Chart.yaml").read_text()
    stated = re.findall(r"^(?:version|appVersion): (.+)$", chart, re.MULTILINE)
    assert stated == [metadata.version("automaton-runtime")] * 2


def test_the_files_that_the_architecture_names_exist():
    source = FOLDER.parent / "src/automaton"
    named = set(re.findall(r"`([\w/]+\.py)`", read("architecture.md")))
    folders = (source, FOLDER.parent, source / "features/shop")
    assert len(named) > 50
    assert [name for name in named if not any((each / name).exists() for each in folders)] == []
