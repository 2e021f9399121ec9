"""Our tokens beside those of Coinbase's own SDK, which is too heavy for the usual tests."""

import os
import subprocess

import jwt
import pytest

from tests.money.test_facilitators import (
    CDP_URL,
    EDWARDS,
    KEY_ID,
    P256,
    PEM,
    SEED,
    Wire,
    store,
    verified,
)

pytestmark = pytest.mark.peer
# From before the fixtures take away the certificates and proxies that uv needs.
ENVIRONMENT = dict(os.environ)
SIGN = """
import os
from cdp.x402 import create_facilitator_config
config = create_facilitator_config(os.environ["ID"], os.environ["SECRET"])
print(config["url"], config["create_headers"]()["settle"]["Authorization"])
"""


@pytest.mark.parametrize(("key", "secret"), [(EDWARDS, SEED), (P256, PEM)], ids=["Ed25519", "PEM"])
def test_a_token_says_what_the_sdks_says(owner, key, secret):
    command = ["uv", "run", "--no-project", "--isolated", "--with", "cdp-sdk==1.51.0"]
    keys = ENVIRONMENT | {"ID": KEY_ID, "SECRET": secret}
    printed = subprocess.check_output([*command, "python", "-c", SIGN], env=keys, text=True)
    url, _, theirs = printed.split()[-3:]  # Its first run prints other words before.
    assert url == CDP_URL
    owner.init("--network", "base").set(chain__facilitator_url=url)
    store(owner, "CDP", secret)

    def lasting(token):
        """All but the moment and the random nonce."""
        header, claims = jwt.get_unverified_header(token), verified(token, key)
        seconds = claims.pop("exp") - claims.pop("nbf")
        assert header.pop("nonce")
        return header, {name: value for name, value in claims.items() if value}, seconds

    assert lasting(Wire(owner).token()) == lasting(theirs)
