"""Chooses the key that a facilitator may be shown, and signs its token for each request."""

import base64
import re
import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home
from automaton.core.settings import Settings
from automaton.core.text import json_object, pasted
from automaton.money.networks import NETWORKS

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519

BEARER_VARIABLE = "FACILITATOR_API_KEY"
_TOKEN_SECONDS = 120
_PEM = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(.*?)-----END", re.DOTALL)


class UnusableKeyError(AutomatonError):
    """No token can be made. The text names variables, and never a value."""


@dataclass(frozen=True)
class Operator:
    """Describes a company whose facilitator takes a new JWT with each request."""

    host: str
    id_variable: str
    secret_variable: str
    claims: Callable[[str, int], dict[str, Any]]
    """From the request, as in `POST host/path`, and the time."""
    needs_key: bool


COINBASE = Operator(
    "api.cdp.coinbase.com",
    "CDP_API_KEY_ID",
    "CDP_API_KEY_SECRET",
    lambda request, now: {"iss": "cdp", "nbf": now, "uris": [request]},
    needs_key=True,
)
PAYAI = Operator(
    "facilitator.payai.network",
    "PAYAI_API_KEY_ID",
    "PAYAI_API_KEY_SECRET",
    lambda _, now: {"iss": "payai-merchant", "iat": now, "jti": str(uuid.uuid4())},
    needs_key=False,
)
_OPERATORS = {"coinbase": COINBASE, "payai": PAYAI}
SIGNING_VARIABLES = tuple(operator.secret_variable for operator in _OPERATORS.values())


@dataclass(frozen=True)
class FacilitatorAccess:
    """Says where the facilitator is, and which keys are meant for it."""

    url: str
    operator: Operator | None = None
    takes_bearer: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "FacilitatorAccess | None":
        """Give None if the settings name no facilitator."""
        chosen, network = settings.chain.facilitator_url, NETWORKS.get(settings.network)
        url = chosen or (network.facilitator_url if network else None)
        if not url or url == "none":
            return None
        parts = urlsplit(url)
        operator = next((each for each in _OPERATORS.values() if each.host == parts.hostname), None)
        if operator is None and chosen:
            operator = _OPERATORS.get(settings.chain.facilitator_auth)
        elif parts.scheme != "https":
            operator = None
        return cls(url, operator, takes_bearer=bool(chosen or (network and network.is_local)))

    @property
    def variables(self) -> tuple[str, ...]:
        """Name those that its owner stores to get in."""
        if self.operator:
            return self.operator.id_variable, self.operator.secret_variable
        return (BEARER_VARIABLE,)

    def token(self, home: Home, method: str, url: str, now: float) -> str | None:
        """Make the bearer token for one request, or raise UnusableKeyError."""
        bearer = home.secret(BEARER_VARIABLE) if self.takes_bearer else None
        if (operator := self.operator) is None:
            return bearer
        key_id, secret = map(home.secret, self.variables)
        if not (key_id or secret) and (bearer or not operator.needs_key):
            return bearer
        if not (key_id and secret):
            missing = operator.secret_variable if key_id else operator.id_variable
            raise UnusableKeyError(f"{missing} is not stored")
        if (key := _private_key(secret)) is None:
            raise UnusableKeyError(f"{operator.secret_variable} holds no private key")
        parts, issued = urlsplit(url), int(now)
        request = f"{method} {parts.netloc.rpartition('@')[2]}{parts.path}"
        claims = {"sub": key_id, "exp": issued + _TOKEN_SECONDS, **operator.claims(request, issued)}
        return _signed(key, key_id, claims)


def facilitator_variables(settings: Settings) -> tuple[str, ...]:
    """Name the keys that a child or a service needs for the facilitator in use."""
    access = FacilitatorAccess.of(settings)
    return tuple(dict.fromkeys((BEARER_VARIABLE, *(access.variables if access else ()))))


def checked_signing_key(typed: str) -> str:
    """Reduce a private key, in whichever form it was pasted, to one line of base64."""
    if _private_key(typed) is None:
        raise InputError(
            "That is no Ed25519 or P-256 private key. Copy the whole secret again: its base64, "
            "or its PEM from BEGIN to END."
        )
    return _bare(typed)


def _bare(typed: str) -> str:
    # Coinbase's portal offers the key as a JSON file.
    text = str(json_object(pasted(typed)).get("privateKey") or pasted(typed))
    text = re.sub(r"\\[rn]", "", text)
    text = armoured[1] if (armoured := _PEM.search(text)) else text.strip("\"'")
    return "".join(text.split()).removeprefix("payai_sk_")


def _private_key(typed: str) -> "ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | None":
    # Only an owner with such a key pays for loading the library.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519
    from cryptography.hazmat.primitives.serialization import load_der_private_key

    try:
        raw = base64.urlsafe_b64decode(_bare(typed) + "==")
        if len(raw) == 64:  # Coinbase's form: the seed, and then the public key.
            seeded = ed25519.Ed25519PrivateKey.from_private_bytes(raw[:32])
            return seeded if seeded.public_key().public_bytes_raw() == raw[32:] else None
        key = load_der_private_key(raw, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1):
        return key
    return key if isinstance(key, ed25519.Ed25519PrivateKey) else None


def _signed(
    key: "ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey",
    key_id: str,
    claims: dict[str, Any],
) -> str:
    from cryptography.hazmat.primitives.asymmetric import ec, utils
    from cryptography.hazmat.primitives.hashes import SHA256

    algorithm = "ES256" if isinstance(key, ec.EllipticCurvePrivateKey) else "EdDSA"
    header = {"alg": algorithm, "typ": "JWT", "kid": key_id, "nonce": secrets.token_hex(16)}
    message = b".".join(_unpadded(to_json(part)) for part in (header, claims))
    if isinstance(key, ec.EllipticCurvePrivateKey):
        # A JWT carries the two numbers side by side, and not in DER.
        numbers = utils.decode_dss_signature(key.sign(message, ec.ECDSA(SHA256())))
        signature = b"".join(number.to_bytes(32) for number in numbers)
    else:
        signature = key.sign(message)
    return (message + b"." + _unpadded(signature)).decode()


def _unpadded(content: bytes) -> bytes:
    return base64.urlsafe_b64encode(content).rstrip(b"=")
