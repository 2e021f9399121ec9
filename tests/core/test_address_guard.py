"""Which addresses count as public, and what the guard lets through.

Addresses other than loopback only ever go to `is_public`, which touches no network. Every name
leads to a server of these tests, so a broken guard could reach nothing else.
"""

import asyncio

import pytest

from automaton.core.address_guard import Guard, HostRefusedError, is_public
from automaton.core.http import Http, HttpRequest
from tests.support.sites import PUBLIC

NOT_PUBLIC = {
    "loopback": ["127.0.0.1", "127.255.0.3", "::1", "0.0.0.0", "0.1.2.3", "::"],
    "private": ["10.0.0.1", "172.16.0.1", "172.31.255.255", "192.168.1.1", "fd00::1", "fec0::1"],
    "link-local": ["169.254.0.1", "169.254.255.254", "fe80::1", "fe80::1%eth0"],
    "carrier-grade NAT": ["100.64.0.1", "100.127.255.254"],
    "reserved": ["192.0.0.100", "198.18.0.1", "203.0.113.1", "240.0.0.1", "2001:db8::1"],
    "for many": ["224.0.0.1", "255.255.255.255", "ff02::1", "ff0e::1"],
    "IPv4-mapped": ["::ffff:127.0.0.1", "::ffff:a00:1", "::ffff:100.64.0.1", "::127.0.0.1"],
    "NAT64": ["64:ff9b::7f00:1", "64:ff9b::10.0.0.1", "64:ff9b:1::808:808"],
    "tunnelled": ["2002:7f00:1::", "2002:c0a8:101::1", "2001:0:808:808::1"],
    "oddly spelt": ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "010.8.8.8", " 8.8.8.8", ""],
}


@pytest.mark.parametrize("kind", NOT_PUBLIC)
def test_these_are_not_public(kind):
    assert list(filter(is_public, NOT_PUBLIC[kind])) == []


def test_public_addresses_are_public_in_every_form():
    beside_private_ranges = ["172.32.0.1", "100.128.0.1", "11.0.0.1"]
    forms = ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808", "2002:808:808::"]
    assert all(map(is_public, beside_private_ranges + forms))


@pytest.fixture
def fetch(names):
    def fetch(host, site, guard, path="/"):
        request = HttpRequest("GET", f"http://{host}:{site.port}{path}")
        return asyncio.run(Http().send(request, guard))

    return fetch


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "LOCALHOST.", "2130706433", "0x7f.1", "127.1", "inner.test"]
)
def test_loopback_is_refused_however_it_is_written(fetch, site, host):
    with pytest.raises(HostRefusedError, match="private or loopback"):
        fetch(host, site, Guard.of("public"))
    assert site.requests == []


def test_a_listed_host_may_be_loopback_but_only_by_that_name(fetch, site):
    guard = Guard.of(["public", "inner.test"])
    assert fetch("INNER.test.", site, guard).text == "hello\n"
    for other in ("127.0.0.1", "sub.inner.test"):
        with pytest.raises(HostRefusedError, match="private or loopback"):
            fetch(other, site, guard)
    assert len(site.requests) == 1


@pytest.mark.parametrize("reach", ["none", [], ["inner.test"]])
def test_an_unlisted_name_is_not_even_looked_up(fetch, site, names, reach):
    with pytest.raises(HostRefusedError, match="not among the hosts"):
        fetch("outer.test", site, Guard.of(reach))
    assert names.asked == []


def test_one_private_address_among_public_ones_refuses_the_name(fetch, site, names):
    names.answers["mixed.test"] = [[PUBLIC, "127.0.0.1"]]
    with pytest.raises(HostRefusedError, match="private or loopback"):
        fetch("mixed.test", site, Guard.of("public"))


def test_a_name_that_changes_after_its_check_leads_where_it_did(fetch, site, sites, names):
    outer = sites(PUBLIC, site.port)
    names.answers["shifty.test"] = [[PUBLIC], ["127.0.0.1"]]
    assert fetch("shifty.test", site, Guard.of("public")).ok
    assert (len(outer.requests), site.requests) == (1, [])


def test_a_redirect_is_not_followed(fetch, site, sites):
    target = f"/redirect?http://127.0.0.1:{site.port}/"
    assert fetch("outer.test", sites(PUBLIC), Guard.of("public"), target).status == 302
    assert site.requests == []


def test_narrowing_a_guard_allows_nothing_new(fetch, site):
    guard = Guard.of(["public", "localhost"]).narrowed_to(["inner.test"])
    with pytest.raises(HostRefusedError, match="private or loopback"):
        fetch("inner.test", site, guard)
    with pytest.raises(HostRefusedError, match="may reach no host"):
        fetch("localhost", site, guard.narrowed_to(["localhost"]))
