"""Signs in to Conway with the wallet, and keeps the API key that this yields."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import Clock, backoff, utc
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.http import NoReplyError
from automaton.money.guards import Relatives
from automaton.money.keys import account_library
from automaton.money.networks import BASE
from automaton.money.signing import keccak
from automaton.money.wallet import Wallet
from automaton.plugins.conway import KEY_VARIABLE
from automaton.plugins.conway.api import (
    ConwayApi,
    ConwayRefusedError,
    NewKeyReply,
    NonceReply,
    NotSentError,
    SessionReply,
    parse_reply,
)

_MIGRATIONS = [
    """
    CREATE TABLE conway_account (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        address TEXT NOT NULL,
        key_hash TEXT NOT NULL
    );
    INSERT INTO conway_account
        SELECT 1, json_extract(value, '$.address'), json_extract(value, '$.key')
        FROM state WHERE key = 'conway:account';
    DELETE FROM state WHERE key = 'conway:account';
    """
]
_REGISTRY = {"name": "AIWS Automaton", "version": "1", "chainId": BASE.chain_id}
_REGISTER = {
    "Register": [
        {"name": "automatonId", "type": "string"},
        {"name": "nonce", "type": "string"},
        {"name": "payloadHash", "type": "bytes32"},
    ]
}

_STATEMENT = "Sign in to Conway as an Automaton to provision an API key."
_ATTEMPTS = 3


@dataclass(frozen=True)
class SignInSite:
    """Names the service that a sign-in is for."""

    domain: str
    uri: str
    statement: str


@dataclass(frozen=True)
class ConwayIdentity:
    key: bytes = field(repr=False)

    @classmethod
    def of(cls, wallet: Wallet, network: str) -> "ConwayIdentity":
        return cls(wallet.keyring.key(network))

    @property
    def address(self) -> Address:
        return Address(account_library().from_key(self.key).address)

    def sign_in(self, site: SignInSite, nonce: str, now: float) -> dict[str, str]:
        """Sign an EIP-4361 message for Base, where Conway knows accounts whatever their chain."""
        accounts = account_library()
        from eth_account.messages import encode_defunct

        issued = utc(now).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        message = (
            f"{site.domain} wants you to sign in with your Ethereum account:\n{self.address}\n\n"
            f"{site.statement}\n\nURI: {site.uri}\nVersion: 1\nChain ID: {BASE.chain_id}\n"
            f"Nonce: {nonce}\nIssued At: {issued}"
        )
        signed = accounts.sign_message(encode_defunct(text=message), self.key)
        return {"message": message, "signature": signed.signature.to_0x_hex()}

    def registration(
        self,
        automaton_id: str,
        nonce: str,
        *,
        name: str,
        creator: Address,
        genesis: str | None = None,
    ) -> dict[str, Any]:
        fields = {
            "automaton_id": automaton_id,
            "automaton_address": self.address,
            "creator_address": creator,
            "name": name,
            "bio": "",
            **({"genesis_prompt_hash": _hash(genesis)} if genesis else {}),
        }
        digest = _hash(
            json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        )
        message = {"automatonId": automaton_id, "nonce": nonce, "payloadHash": digest}
        signed = account_library().sign_typed_data(self.key, _REGISTRY, _REGISTER, message)
        signature = signed.signature.to_0x_hex()
        return fields | {"nonce": nonce, "payload_hash": digest, "signature": signature}


def _hash(text: str) -> str:
    return f"0x{keccak(text.encode()).hex()}"


async def open_session(
    api: ConwayApi, prefix: str, site: SignInSite, identity: ConwayIdentity, clock: Clock
) -> str:
    """Sign in, and give a bearer token. A nonce works once, so every attempt gets a new one."""
    failures: list[AutomatonError] = []
    while len(failures) < _ATTEMPTS:
        try:
            reply = await api.ask(api.request("POST", f"{prefix}/nonce"), repeatable=False)
            proof = identity.sign_in(site, parse_reply(NonceReply, reply).nonce, clock.now())
            reply = await api.ask(api.request("POST", f"{prefix}/verify", proof), repeatable=False)
            return f"Bearer {parse_reply(SessionReply, reply).access_token}"
        except (NoReplyError, ConwayRefusedError) as error:
            failures.append(error)
            if isinstance(error, ConwayRefusedError) and error.status in (400, 403):
                break
        if len(failures) < _ATTEMPTS:
            await clock.sleep(backoff(len(failures), first=1, longest=30))
    # Later failures are often only its consequences.
    raise AutomatonError(f"Signing in failed. {failures[0]}")


async def log_in(core: Core, api: ConwayApi, identity: ConwayIdentity) -> None:
    site = SignInSite("conway.tech", f"{api.url}/v1/auth/verify", _STATEMENT)
    token = await open_session(api, "/v1/auth", site, identity, core.clock)
    request = api.request("POST", "/v1/auth/api-keys", {"name": "conway-automaton"}, token=token)
    key = parse_reply(NewKeyReply, await api.ask(request, repeatable=False)).key
    core.home.store_secret(KEY_VARIABLE, key)
    keep_account(core, key, identity.address)


def is_descendant(core: Core) -> bool:
    return Relatives.known_to(core.database).parent is not None


def own_key(core: Core) -> str | None:
    """Give the agent's key, if any. A child ignores one in its environment, which is its root's."""
    home = core.home
    return home.stored_secret(KEY_VARIABLE) if is_descendant(core) else home.secret(KEY_VARIABLE)


def api_key(core: Core) -> str:
    key = own_key(core)
    if not key or not (key.isascii() and key.isprintable()):
        raise NotSentError("There is no Conway key. Get one with `automaton conway login`.")
    return key


def keep_account(core: Core, key: str, account: Address) -> None:
    """Record whose account a key is."""
    core.database.migrate("conway_account", _MIGRATIONS)
    sql = "INSERT OR REPLACE INTO conway_account VALUES (1, ?, ?)"
    core.database.run(sql, account, _fingerprint(key))
    core.audit.record("credits", f"{KEY_VARIABLE} is the key of the account {account}")


def account_of_key(core: Core) -> Address | None:
    """Say whose credits the key in use spends. A top-up for any other address would be lost."""
    if not (key := own_key(core)):
        return None
    core.database.migrate("conway_account", _MIGRATIONS)
    sql = "SELECT address FROM conway_account WHERE key_hash = ?"
    address = core.database.value(sql, _fingerprint(key))
    return Address(address) if address else None


def _fingerprint(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
