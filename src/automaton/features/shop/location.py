"""Says at which address the shop is reached."""

from automaton.core.base import Core
from automaton.core.settings import Settings
from automaton.features.shop import SHOP
from automaton.runtime.hooks import PUBLIC_PORTS


def service_url(base_url: str, name: str) -> str:
    return f"{base_url}/services/{name}"


class Location:
    def __init__(self, core: Core) -> None:
        self._core = core

    @property
    def url(self) -> str:
        return self.public_url or self.local_url

    @property
    def local_url(self) -> str:
        shop = SHOP.of(self._core.settings)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(shop.host, shop.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def port(self) -> int:
        moved_to = None if self.is_pinned else self._core.database.recall("door_port")
        return moved_to or SHOP.of(self._core.settings).port

    @property
    def is_pinned(self) -> bool:
        """Say whether the owner chose the port, or has a proxy that relies on it."""
        shop = SHOP.of(self._core.settings)
        return "port" in shop.model_fields_set or shop.public_url is not None

    def move_to(self, port: int) -> None:
        """Keep this port for good, so that those who learn the address can go on using it."""
        self._core.database.keep("door_port", port)

    @property
    def public_url(self) -> str | None:
        return None if self.proven_at is None else SHOP.of(self._core.settings).public_url

    @property
    def proven_at(self) -> float | None:
        url, at = self._core.database.recall("public_url") or (None, None)
        return at if url == SHOP.of(self._core.settings).public_url else None

    def note_proof(self, url: str, *, leads_here: bool) -> None:
        self._core.database.keep(
            "public_url", [url, self._core.clock.now()] if leads_here else None
        )


@PUBLIC_PORTS
def public_ports(settings: Settings) -> list[int]:
    return [SHOP.of(settings).port]
