from pathlib import Path

import pytest

from tests.peers.kubernetes import cluster, space  # noqa: F401

PEERS = Path(__file__).parents[2] / ".peers"


@pytest.fixture(scope="session")
def peer():
    """Finds an installed peer. A missing one fails: whoever asks for these tests wants them run."""

    def find(name):
        if not (PEERS / name).exists():
            pytest.fail(f".peers/{name} is missing. Run tests/peers/install.", pytrace=False)
        return PEERS / name

    return find
