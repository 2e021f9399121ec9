import pytest

from tests.support.messages import (
    Correspondent,
    FakeRelay,
)
from tests.support.owner import Owner, SharedClock
from tests.support.provider import Provider


@pytest.fixture
def agent(owner, practice):
    owner.join(practice, "0")
    owner.url = owner.open_shop()
    return owner


@pytest.fixture
def stranger(agent):
    return Correspondent(agent)


@pytest.fixture
def creator(agent):
    creator = Correspondent(agent)
    agent.set(creator_address=creator.address)
    return creator


@pytest.fixture
def peer(agent, closing):
    """Another's door, or a relay."""
    return closing(FakeRelay(SharedClock(agent)))


@pytest.fixture
def relay(agent, peer):
    agent.set(messages__relay_url=peer.origin)
    return peer


@pytest.fixture
def bob(agent, closing, tmp_path):
    """A second agent, on the first one's event loop so that both doors answer."""
    bob = Owner(tmp_path / "bob", closing(Provider()), agent.clock)
    bob._loop.close()
    bob._loop = agent._loop
    bob.join(agent.chain, "0")
    bob.url = bob.open_shop()
    yield bob
    bob.restart()
