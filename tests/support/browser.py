"""Chromium, pointed at a dashboard."""

import asyncio
import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.owner import wait_until

expect.set_options(timeout=40_000)

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)
SIZES = {"wide": {"width": 1280, "height": 800}, "narrow": {"width": 360, "height": 740}}


@contextmanager
def browsing(link):
    """Fails if the page throws, breaks its own policy, or asks for anything from elsewhere."""
    program = shutil.which("chromium") or pytest.fail("Install chromium.", pytrace=False)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page, faults, asked = browser.new_context(viewport=SIZES["wide"]).new_page(), [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(link)
        yield page
        assert faults == []
        assert {url.split("/")[2] for url in asked} == {link.split("/")[2]}


def link_of(process):
    return json.loads(process.stdout.readline())["url"]


def start_dashboard(owner):
    return owner.start("web", "--port", "0", "--json")


def start_agent(owner):
    process = owner.start("run", stdout=subprocess.DEVNULL)
    wait_until(lambda: owner.status["process_running"])
    return process


def visit(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.locator("main")).to_have_id(name.lower())


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)


def photograph(page, path):
    """Leaves a wide and a narrow screenshot, and fails if the page is wider than either."""
    for size in ("narrow", "wide"):
        page.set_viewport_size(SIZES[size])
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (path, size)
        page.screenshot(path=f"{path}-{size}.png")


def meanwhile(act, *arguments):
    """Lets an agent run in this thread, where Playwright has left its own event loop set."""
    loop = asyncio.get_running_loop()
    asyncio._set_running_loop(None)
    try:
        act(*arguments)
    finally:
        asyncio._set_running_loop(loop)
