"""`web_fetch` of a port on which both the agent and the owner's machine listen."""

from urllib.parse import urlsplit

import pytest

from tests.agent.test_background import run, server, start
from tests.features.reading.test_web_fetch import Web
from tests.support.provider import Answer

pytestmark = pytest.mark.peer


@pytest.mark.parametrize("network", ["public", "none", "127.0.0.1"])
def test_the_owners_page_never_stands_in_for_the_agents(network, ada, closing):
    owners, other = closing(Web()), closing(Web())
    url, port = owners.put("/", b"The owner's", "text/plain"), urlsplit(owners.origin).port
    urls = [url, f"http://localhost:{port}/"]
    if network == "127.0.0.1":
        urls.append(other.put("/", status=302, location=url))
    ada.set(sandbox__network=network)
    fetch = Answer(calls=[("web_fetch", {"url": each}) for each in urls])
    _, curled, *fetched = ada.have_it(start(server(port)), run(f"curl -s {url}"), fetch)
    assert f"hello {port}" in curled
    assert ["Use curl through exec" in each for each in fetched] == [True] * len(urls)
    assert "sandbox.network" not in str(fetched)
    assert owners.asked == []
    if network == "127.0.0.1":  # The server has ended with its job.
        assert ada.use("web_fetch", url=url) == "The owner's"
