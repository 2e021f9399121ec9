"""The owner's proxy carries what leaves the machine, and the address guard still holds."""

import asyncio
import ssl
import subprocess
from decimal import Decimal

import httpx2
import pytest

from automaton.core.address_guard import Guard, HostRefusedError
from automaton.core.http import Http, HttpRequest, NoReplyError, NotConnectedError, transport_for
from automaton.core.proxies import proxy_for
from automaton.core.serving import free_port
from tests.sandbox.test_sandbox import needs
from tests.support.market import Seller
from tests.support.provider import HANG_UP
from tests.support.proxies import ONLY_THE_PROXY_KNOWS as FAR
from tests.support.proxies import UpstreamProxy
from tests.support.sites import PUBLIC

pytestmark = pytest.mark.usefixtures("names")
LOGIN = "ada:p@ss/w#rd"


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """Serves as far.test, outer.test and 127.0.0.1, and is trusted."""
    key, certificate = tmp_path / "key.pem", tmp_path / "site.pem"
    names = f"subjectAltName=DNS:{FAR},DNS:outer.test,IP:127.0.0.1"
    make = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=site -addext {names} -keyout"
    subprocess.run([*make.split(), key, "-out", certificate], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@pytest.fixture(params=["http", "socks5"])
def proxy(request, closing, monkeypatch, offline):
    secure = request.getfixturevalue("tls") if request.param == "https" else None
    server = closing(UpstreamProxy(LOGIN, secure))
    server.kind = request.param
    monkeypatch.setenv("ALL_PROXY", f"{server.kind}://{LOGIN}@{server.place}")
    return server


of_every_kind = pytest.mark.parametrize("proxy", ["http", "https", "socks5"], indirect=True)


def get(url, guard=None, **more):
    return asyncio.run(Http().send(HttpRequest("GET", url, **more), guard))


def far(url):
    return url.replace("127.0.0.1", FAR)


def test_the_chain_the_facilitator_and_a_purchase_go_through_it(owner, practice, proxy, closing):
    owner.join(practice, "100")
    seller = closing(Seller(practice))
    assert proxy.asked == []
    owner.set(
        chain__rpc_url=far(practice.rpc_url),
        chain__facilitator_url=far(practice.facilitator_url),
        treasury__x402_allowed_domains=FAR,
    )
    assert owner.use("x402_fetch", url=far(seller.url)) == "[paid $0.25]\ngoods"
    assert (practice.balance(seller.address), owner.wallet) == (Decimal("0.25"), Decimal("99.75"))
    steps = {step["step"]: step for step in owner.json("doctor", "--skip-models")["steps"]}
    assert (steps["chain"]["verdict"], steps["facilitator"]["verdict"]) == ("ok", "ok")
    assert set(proxy.asked) == {FAR}


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("HTTP_PROXY", "ada:p%40ss%2Fw%23rd@{}"),
        ("http_proxy", f" HTTP://{LOGIN}@{{}}/ "),
        ("all_proxy", f"socks://{LOGIN}@{{}}/"),
        ("ALL_PROXY", f"socks5h://{LOGIN}@{{}}"),
    ],
)
def test_it_is_read_as_people_write_it(closing, site, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value.format(closing(UpstreamProxy(LOGIN)).place))
    assert get(f"http://{FAR}:{site.port}/").text == "hello\n"
    assert "proxy-authorization" not in site.requests[0]


def test_the_variable_for_the_scheme_comes_first_and_lower_case_before_upper(monkeypatch):
    for variable, value in {"ALL_PROXY": "socks://a", "HTTPS_PROXY": "b:1"}.items():
        monkeypatch.setenv(variable, value)
    assert proxy_for("http", FAR, None).url == "socks5h://a:1080"
    assert proxy_for("https", FAR, None).url == "http://b:1"
    monkeypatch.setenv("https_proxy", "[::1]:2")
    assert proxy_for("https", FAR, None).url == "http://[::1]:2"


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost LOCALHOST. a.localhost 127.9.0.1 127.1 ::1 0.0.0.0", "localhost.test"),
        ("", "::ffff:127.0.0.1", "10.0.0.1 127.0.0.1.test"),
        ("a.test, *", "b.test 10.0.0.1", ""),
        (".a.test,*.b.test C.test.", "a.test x.a.test x.b.test x.c.test", "xa.test d.test"),
        ("10.0.0.0/8,fd00::/8,[fe80::2],nonsense/9", "10.2.3.4 fd00::1 fe80::2", "11.0.0.1 a.test"),
        ("a.test:443,b.test:8443,10.0.0.1:443", "a.test 10.0.0.1", "b.test"),
    ],
)
def test_loopback_and_what_no_proxy_names_are_direct(monkeypatch, no_proxy, direct, proxied):
    """Only the choice is asked for: nothing connects to these."""
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    hosts = f"{direct} {proxied}".split()
    assert [host for host in hosts if proxy_for("https", host, None)] == proxied.split()


@pytest.mark.parametrize(
    "value",
    ["socks4://a:hunter2@b", "http://a:hunter2", "a:hunter2@b:99999", "a:hunter2@", "a..hunter2"],
)
def test_an_unusable_value_is_named_without_its_password(owner, site, monkeypatch, value):
    monkeypatch.setenv("ALL_PROXY", value)
    assert get(f"http://127.0.0.1:{site.port}/").ok
    ran = owner.init().attempt("skills", "add", f"http://{FAR}:1/SKILL.md")
    assert ran.status == 1 and "ALL_PROXY is not a proxy's address" in ran.err
    assert "hunter2" not in ran.err + ran.out


@pytest.mark.parametrize("mishap", ["down", "hang up", "stall", "refuse", "wrong password"])
def test_a_request_that_the_proxy_did_not_pass_on_is_not_in_doubt(proxy, monkeypatch, site, mishap):
    proxy.mishap = mishap
    if mishap == "down":
        monkeypatch.setenv("ALL_PROXY", f"{proxy.kind}://{LOGIN}@127.0.0.1:{free_port()}")
    if mishap == "wrong password":
        proxy.login = "ada:another"
    url, seconds = f"https://{FAR}:{site.port}/", 0.6 if mishap == "stall" else 30
    with pytest.raises(NotConnectedError) as raised:
        get(url, timeout_seconds=seconds)
    assert str(raised.value).startswith(f"Could not connect to {FAR} through the proxy in ALL_PRO")
    assert "w#rd" not in str(raised.value)
    client = httpx2.AsyncClient(transport=transport_for(url), timeout=seconds / 2)
    with pytest.raises(httpx2.ConnectError, match="ALL_PROXY"):
        asyncio.run(client.get(url))


def test_plain_http_with_a_wrong_password_is_not_taken_for_the_servers_reply(proxy, site):
    proxy.login = "ada:another"
    with pytest.raises(NotConnectedError, match="ALL_PROXY"):
        get(f"http://{FAR}:{site.port}/")


def test_a_request_that_was_passed_on_and_lost_is_in_doubt(proxy, provider):
    provider.script = [HANG_UP]
    with pytest.raises(NoReplyError) as raised:
        asyncio.run(Http().send(HttpRequest.posting(far(provider.url), {})))
    assert (type(raised.value), provider.requests) == (NoReplyError, [{}])


def test_a_clients_transport_is_direct_only_for_loopback(proxy, site):
    async def fetch(url):
        async with httpx2.AsyncClient(transport=transport_for(url)) as client:
            return (await client.get(url)).text

    for host in ("localhost", "127.0.0.1", FAR):
        assert asyncio.run(fetch(f"http://{host}:{site.port}/")) == "hello\n"
    assert proxy.asked == [FAR]


@of_every_kind
def test_a_guarded_request_gives_the_proxy_the_address_that_was_checked(proxy, sites, tls, names):
    outer = sites(PUBLIC, tls=tls)
    names.answers["outer.test"] = [[PUBLIC], ["127.0.0.1"]]
    assert get(f"https://outer.test:{outer.port}/", Guard.of("public")).text == "hello\n"
    assert (proxy.asked, outer.requests[0]["host"]) == ([PUBLIC], f"outer.test:{outer.port}")
    with pytest.raises(NotConnectedError, match="CERTIFICATE_VERIFY_FAILED"):
        get(f"https://other.test:{outer.port}/", Guard.of("public"))


def test_the_proxy_resolves_a_name_for_the_model_only_if_the_owner_listed_it(proxy, site, names):
    with pytest.raises(HostRefusedError, match="private or loopback"):
        get(f"http://inner.test:{site.port}/", Guard.of("public"))
    url = f"http://{FAR}:{site.port}/"
    with pytest.raises(HostRefusedError, match=r"the owner must list it in sandbox\.network"):
        get(url, Guard.of("public"))
    with pytest.raises(HostRefusedError, match="may reach no host"):
        get(url, Guard.of(FAR).narrowed_to([]))
    assert proxy.asked == []
    names.asked.clear()
    assert get(url, Guard.of(FAR)).text == "hello\n"
    assert proxy.asked == [FAR] and FAR not in names.asked


@pytest.fixture
def curl(ada):
    return lambda words: ada.use("exec", command=f"curl -s {words}")


@needs("curl")
@of_every_kind
def test_a_command_fetches_through_it_and_learns_nothing_of_it(ada, curl, proxy, sites, site, tls):
    secure, outer = sites(tls=tls), sites(PUBLIC)
    ada.set(sandbox__network=f"public,{FAR},localhost")
    urls = f"https://{FAR}:{secure.port} outer.test:{outer.port} localhost:{site.port}"
    assert curl(f"-k {urls}") == "hello\n" * 3
    assert "private or loopback" in curl(f"inner.test:{site.port}")
    assert proxy.asked == [FAR, PUBLIC]
    upload = f"-k --data-binary @big https://{FAR}:{secure.port}/echo | cmp - big && echo same"
    (ada.workspace / "big").write_bytes(bytes(range(256)) * 8000)
    assert curl(upload) == "same\n"
    environment = ada.use("exec", command="env")
    assert "http_proxy" in environment and proxy.place not in environment


@needs("curl")
def test_a_command_is_told_why_the_proxy_did_not_connect(ada, curl, proxy, site, monkeypatch):
    ada.set(sandbox__network=FAR)
    proxy.mishap = "refuse"
    told = curl(f"https://{FAR}:{site.port}")
    assert f"Could not connect to {FAR} on port {site.port} through the owner's proxy in" in told
    monkeypatch.setenv("ALL_PROXY", "gopher://a:hunter2@b")
    told = curl(f"https://{FAR}:{site.port}")
    assert "The owner's ALL_PROXY is not a proxy's address" in told and "hunter2" not in told


@of_every_kind
def test_a_model_on_loopback_is_called_directly_and_any_other_through_it(ada, provider, proxy):
    ada.have_it()
    assert (len(provider.requests), proxy.asked) == (1, [])
    ada.set(models__base_url=far(provider.url))
    ada.have_it()
    assert (len(provider.requests), len(proxy.asked)) == (2, 1)
