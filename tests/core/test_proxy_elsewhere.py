"""The clients that are not the runtime's own follow the owner's proxy too."""

import os
from unittest import mock

import pytest

from automaton.core.serving import free_port
from tests.plugins.fleet.test_fleet import CLUSTER
from tests.support.proxies import ONLY_THE_PROXY_KNOWS as FAR
from tests.support.proxies import UpstreamProxy
from tests.support.webhook import Webhook


@pytest.fixture
def proxy(owner, closing, names):
    owner.init()
    server = closing(UpstreamProxy())
    with mock.patch.dict(os.environ, ALL_PROXY=f"socks://{server.place}"):
        yield server


def test_a_notification_uses_it_unless_it_is_for_loopback(owner, proxy, closing):
    hook = closing(Webhook())
    owner.do("notify", "add", hook.url, "--name", "near")
    owner.do("notify", "add", hook.url.replace("127.0.0.1", FAR), "--name", "far")
    owner.do("notify", "test")
    assert (len(hook.letters), proxy.asked) == (2, [FAR])


def test_an_mcp_server_and_a_skills_repository_are_asked_through_it(owner, proxy, site):
    owner.attempt("mcp", "add", "desk", "--url", f"http://{FAR}:{site.port}/mcp")
    assert set(proxy.asked) == {FAR}
    proxy.asked.clear()
    site.requests.clear()
    for host in ("127.0.0.1", FAR):
        owner.attempt("skills", "add", f"http://{host}:{site.port}/skill.git")
    assert (len(site.requests), proxy.asked) == (2, [FAR])


@pytest.mark.parametrize(("host", "asked"), [("127.0.0.1", []), (FAR, [FAR])])
def test_a_cluster_is_asked_through_it_unless_it_is_on_loopback(
    owner, proxy, tmp_path, monkeypatch, host, asked
):
    port = str(free_port())
    (tmp_path / "config").write_text(CLUSTER.replace("127.0.0.1:PORT", f"{host}:{port}"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    ran = owner.attempt("fleet", "pause", "--namespace", "agents")
    assert "No answer from Kubernetes" in ran.err and proxy.asked == asked


def test_autostart_names_the_variable_that_a_service_would_miss(owner, proxy):
    ran = owner.attempt("autostart")
    assert "Give the service ALL_PROXY too" in ran.out + ran.err
