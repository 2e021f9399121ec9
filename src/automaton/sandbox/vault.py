"""Secrets that the owner lends to commands, by name, each for certain hosts."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field

from automaton.core.errors import AutomatonError
from automaton.core.home import Home, write_atomically


@dataclass(frozen=True)
class Secret:
    name: str
    value: str = field(repr=False)
    hosts: list[str]
    service: str | None
    """The one service whose command gets it. Without one, it is the agent's."""


class Vault:
    def __init__(self, home: Home) -> None:
        self._path = home.private / "named-secrets.json"

    def read(self) -> list[Secret]:
        try:
            return [Secret(**stored) for stored in json.loads(self._path.read_bytes())]
        except FileNotFoundError:
            return []
        except (ValueError, TypeError):
            raise AutomatonError(
                f"{self._path} is damaged. Delete it and store the secrets again with "
                "`automaton secrets add`."
            ) from None

    def write(self, secrets: Iterable[Secret]) -> None:
        ordered = sorted(secrets, key=lambda secret: secret.name)
        write_atomically(self._path, json.dumps([asdict(secret) for secret in ordered]))


def agents_secrets(home: Home) -> dict[str, list[str]]:
    """The hosts of each, by name: all that the model may know of them."""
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
    """Catches a slip, such as `env` or `curl -v`. An encoded value passes."""
    # Longest first, since one value may contain another.
    for secret in sorted(secrets, key=lambda secret: -len(secret.value)):
        output = output.replace(secret.value.encode(), f"[secret {secret.name}]".encode())
    return output
