"""Sign-In with Ethereum, and the API key that it yields."""

import hashlib

from automaton.conway.api import Api, NotSentError, RefusedError, parsed
from automaton.conway.signing import Identity, Site
from automaton.conway.wire import NewKey, Nonce, Session
from automaton.core.address import Address
from automaton.core.base import Core
from automaton.core.clock import Clock, backoff
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError
from automaton.treasury.relatives import Relatives

KEY_VARIABLE = "CONWAY_API_KEY"
_STATEMENT = "Sign in to Conway as an Automaton to provision an API key."
_ATTEMPTS = 3


async def open_session(api: Api, prefix: str, site: Site, identity: Identity, clock: Clock) -> str:
    """A bearer token. A nonce works once, so every attempt starts from a new one."""
    failures: list[AutomatonError] = []
    while len(failures) < _ATTEMPTS:
        try:
            reply = await api.ask(api.request("POST", f"{prefix}/nonce"), repeatable=False)
            proof = identity.sign_in(site, parsed(Nonce, reply).nonce, clock.now())
            reply = await api.ask(api.request("POST", f"{prefix}/verify", proof), repeatable=False)
            return f"Bearer {parsed(Session, reply).access_token}"
        except (NoReplyError, RefusedError) as error:
            failures.append(error)
            if isinstance(error, RefusedError) and error.status in (400, 403):
                break
        if len(failures) < _ATTEMPTS:
            await clock.sleep(backoff(len(failures), first=1, longest=30))
    # Later failures are often only its consequences.
    raise AutomatonError(f"Signing in failed. {failures[0]}")


async def log_in(core: Core, api: Api, identity: Identity) -> None:
    site = Site("conway.tech", f"{api.url}/v1/auth/verify", _STATEMENT)
    token = await open_session(api, "/v1/auth", site, identity, core.clock)
    request = api.request("POST", "/v1/auth/api-keys", {"name": "conway-automaton"}, token=token)
    key = parsed(NewKey, await api.ask(request, repeatable=False)).key
    core.home.store_secret(KEY_VARIABLE, key)
    keep_account(core, key, identity.address)


def is_descendant(core: Core) -> bool:
    return Relatives.known_to(core.database).parent is not None


def own_key(core: Core) -> str | None:
    """A child has an account of its own. A key in its environment is its root's."""
    home = core.home
    return home.stored_secret(KEY_VARIABLE) if is_descendant(core) else home.secret(KEY_VARIABLE)


def api_key(core: Core) -> str:
    key = own_key(core)
    if not key or not (key.isascii() and key.isprintable()):
        raise NotSentError("There is no Conway key. Get one with `automaton conway login`.")
    return key


def keep_account(core: Core, key: str, account: Address) -> None:
    core.database.keep("conway:account", {"address": account, "key": _fingerprint(key)})
    core.audit.record("credits", f"{KEY_VARIABLE} is the key of the account {account}")


def account_of_key(core: Core) -> Address | None:
    """Whose credits the key in use spends. A top-up for any other address would be lost."""
    known, key = core.database.recall("conway:account"), own_key(core)
    return (
        Address(known["address"]) if known and key and known["key"] == _fingerprint(key) else None
    )


def _fingerprint(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
