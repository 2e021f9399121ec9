"""Keeps the secrets that the owner lends to commands, by name, each for certain hosts."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Host, checking_input
from automaton.core.home import Home, SecretFile
from automaton.core.text import LEAST_SECRET_CHARACTERS, mask_secrets, pasted

MOST_VALUE_CHARACTERS = 16_000
# These steer the sandbox, or the programs that set it up on the host.
_RESERVED = re.compile(
    r"PATH|HOME|TMPDIR|LANG|TERM|ENV|IFS|(LD|DYLD|BASH|GIT_CONFIG)_.*|(HTTPS?|ALL|NO)_PROXY"
)


@dataclass(frozen=True)
class Secret:
    name: str
    value: str = field(repr=False)
    hosts: list[str]
    service: str | None
    """The one service whose command gets it. Without one, it is the agent's."""


class Vault(SecretFile[list[Secret]]):
    def __init__(self, home: Home) -> None:
        super().__init__(
            home.private / "named-secrets.json",
            lambda stored: [Secret(**fields) for fields in stored],
            "store the secrets again with `automaton secrets add`",
        )


def agents_secrets(home: Home) -> dict[str, list[str]]:
    """Map the name of each of the agent's secrets to its hosts: all that the model may know."""
    return {secret.name: secret.hosts for secret in Vault(home).read() if secret.service is None}


def chosen_by_agent(stored: list[Secret], names: Collection[str]) -> list[Secret]:
    own = {secret.name: secret for secret in stored if secret.service is None}
    for name in names:
        if name not in own:
            raise AutomatonError(
                f"You have no secret {name[:100]!r}. Yours: {', '.join(own) or 'none'}. "
                "Your owner adds one with `automaton secrets add`."
            )
    return [own[name] for name in names]


def common_hosts(secrets: list[Secret]) -> set[str]:
    return set.intersection(*(set(secret.hosts) for secret in secrets))


def masked(output: bytes, secrets: list[Secret]) -> bytes:
    """Mask secrets that a slip such as `env` or `curl -v` printed. An encoded value passes."""
    if not secrets:
        return output
    labels = {secret.value: f"[secret {secret.name}]" for secret in reversed(secrets)}
    text = mask_secrets(output.decode(errors="surrogateescape"), labels)
    return text.encode(errors="surrogateescape")


@dataclass(frozen=True)
class SecretListing:
    name: str
    hosts: list[str]
    service: str | None


def describe_secret(name: str, hosts: str, service: str | None) -> SecretListing:
    """Check all but the value, so that nobody types one in vain."""
    if not re.fullmatch(r"[A-Z][A-Z0-9_]{0,63}", name):
        raise InputError("Name the secret as an environment variable, such as GITHUB_TOKEN.")
    if _RESERVED.fullmatch(name):
        raise InputError(f"The sandbox needs the variable {name} itself. Choose another name.")
    if service is not None and not service.strip():
        raise InputError("Give the service's name, or leave --service out.")
    with checking_input():
        checked = [TypeAdapter(Host).validate_python(h) for h in hosts.split(",") if h.strip()]
    if not checked or {"public", "none"} & set(checked):
        raise InputError("Name the hosts that it may be sent to, as in --hosts api.example.com.")
    return SecretListing(name, sorted(set(checked)), service and service.strip())


def add_secret(core: Core, listing: SecretListing, typed: str) -> None:
    """Store a secret, in place of any of the same name."""
    value = pasted(typed)
    fits = len(value) >= LEAST_SECRET_CHARACTERS and len(typed) <= MOST_VALUE_CHARACTERS
    if not fits or re.search("[\0\ud800-\udfff]", value):
        raise InputError(
            f"A secret is text of {LEAST_SECRET_CHARACTERS} to {MOST_VALUE_CHARACTERS:,} "
            "characters. Type it at the prompt, or send it to standard input."
        )
    vault = Vault(core.home)
    # The write lock keeps two changes at once from losing one of them.
    with core.database.transaction():
        others = [secret for secret in vault.read() if secret.name != listing.name]
        added = Secret(listing.name, value, listing.hosts, listing.service)
        vault.write(sorted([*others, added], key=lambda secret: secret.name))
        core.audit.record(
            "owner",
            f"lent the secret {listing.name} to {holder(listing)} for {', '.join(listing.hosts)}",
        )


def remove_secret(core: Core, name: str) -> None:
    vault = Vault(core.home)
    with core.database.transaction():
        stored = vault.read()
        if all(secret.name != name for secret in stored):
            raise AutomatonError(f"There is no secret {name!r}. See `automaton secrets list`.")
        vault.write([secret for secret in stored if secret.name != name])
        core.audit.record("owner", f"removed the secret {name}")


def list_secrets(core: Core) -> list[SecretListing]:
    return [SecretListing(each.name, each.hosts, each.service) for each in Vault(core.home).read()]


def holder(listing: SecretListing) -> str:
    return f"the service {listing.service}" if listing.service else "the agent"


def hosts_out_of_reach(core: Core, listing: SecretListing) -> list[str]:
    guard = Guard.of(core.settings.sandbox.network)
    return [host for host in listing.hosts if not guard.public and host not in guard.listed]
