import gc
import ipaddress
import os
import socket
import sys
from functools import cache
from importlib.metadata import entry_points

import pytest
from eth_keyfile import keyfile
from hypothesis import settings

from automaton.agent import extensions
from automaton.core import database
from automaton.core.clock import ManualClock
from tests.support.backups import file, heir  # noqa: F401
from tests.support.conway import conway, conway_machine  # noqa: F401
from tests.support.family import album, family_of  # noqa: F401
from tests.support.owner import Owner, SharedClock
from tests.support.practice import Anvil, UsualNetwork
from tests.support.provider import Provider
from tests.support.shop import buyer, facilitator, seller  # noqa: F401
from tests.support.sites import names, site, sites  # noqa: F401
from tests.support.snapshots import Snapshots
from tests.support.stock import stocked  # noqa: F401
from tests.support.thinking import caller_on  # noqa: F401
from tests.support.wheels import index  # noqa: F401

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")
# `init` takes the zone of the host, on which no test may depend.
os.environ["TZ"] = "UTC"
# Many tests start the program anew, and without bytecode each start takes twice as long.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Each unlocking of a key would derive the same bytes again, for half a second.
keyfile.scrypt = cache(keyfile.scrypt)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def common():
    """Holds the patches that all tests have. `monkeypatch` then holds only a test's own."""
    with pytest.MonkeyPatch.context() as patches:
        yield patches


@pytest.fixture(autouse=True)
def without_waiting(common, tmp_path):
    """Spares each test what none can observe. The processes that it starts do wait for the disk."""
    common.setattr(database, "_SYNCHRONOUS", "OFF")
    common.setattr(os, "fsync", lambda _: None)
    # Every HTTP client would read all of the system's certificates, and none is for loopback.
    common.delenv("SSL_CERT_FILE", raising=False)
    common.setenv("SSL_CERT_DIR", str(tmp_path / "no-certificates"))
    common.setattr(extensions, "entry_points", lambda group: _installed(group, tuple(sys.path)))


@cache
def _installed(group, search_path):
    return entry_points(group=group)


@pytest.fixture(autouse=True)
def offline(common, tmp_path):
    """No test can spend real money: it has no real key, and can look up no other host."""
    for variable in list(os.environ):
        if (
            variable.upper().endswith(("_API_KEY", "_BASE_URL", "_PROXY"))
            or "AUTOMATON" in variable
        ):
            common.delenv(variable)
    common.setenv("AUTOMATON_HOME", str(tmp_path / "default-home"))
    look_up = socket.getaddrinfo

    def loopback_only(host, *more, **named):
        name = host.decode() if isinstance(host, bytes) else host
        assert name in (None, "localhost") or ipaddress.ip_address(name).is_loopback, name
        return look_up(host, *more, **named)

    common.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.close()


@pytest.fixture(scope="session")
def snapshots(tmp_path_factory):
    return Snapshots(tmp_path_factory.mktemp("snapshots"))


@pytest.fixture
def owner(tmp_path, monkeypatch, provider, snapshots):
    """An owner with no agent yet."""
    owner = Owner(tmp_path / "home", provider, ManualClock(snapshots.moment()))
    snapshots.serve(owner, monkeypatch)
    yield owner
    owner.close()


@pytest.fixture
def ada(owner):
    """An agent with $5 that has had its first wake, and is asleep."""
    owner.prepare("ada", lambda: owner.init().settle())
    owner.provider.forget()
    return owner


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    opened = []
    yield lambda thing: opened.append(thing) or thing
    for thing in reversed(opened):
        thing.close()


@pytest.fixture
def practice(owner, closing):
    """The practice network with Base's blocks, confirmations and limits."""
    return closing(UsualNetwork(SharedClock(owner)))


@pytest.fixture(params=["practice", pytest.param("anvil", marks=pytest.mark.peer)])
def chain(request, closing):
    return request.getfixturevalue("practice") if request.param == "practice" else closing(Anvil())


@pytest.fixture
def rich(owner, chain):
    """An agent with $5 of allowance and $100 of play money, on each chain in turn."""
    return owner.join(chain, "100")
