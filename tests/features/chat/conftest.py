import pytest

from tests.support.owner import SharedClock
from tests.support.telegram import FakeTelegram, pair


@pytest.fixture
def telegram(owner, closing):
    return closing(FakeTelegram(SharedClock(owner).now))


@pytest.fixture
def phone(ada, telegram):
    """Ada's bot, paired with its owner."""
    return pair(ada, telegram)
