"""Where buyers find the shop. A public URL is advertised only while it is known to lead here."""

from dataclasses import asdict, dataclass, replace

from automaton.core.base import Core


@dataclass(frozen=True)
class Whereabouts:
    local_url: str | None = None
    proven_url: str | None = None
    proven_at: float = 0


def service_url(base_url: str, name: str) -> str:
    return f"{base_url}/services/{name}"


class Location:
    def __init__(self, core: Core) -> None:
        self._core = core

    @property
    def known(self) -> Whereabouts:
        return Whereabouts(**self._core.database.recall("shop") or {})

    @property
    def public_url(self) -> str | None:
        wanted = self._core.settings.shop.public_url
        return wanted if wanted and wanted == self.known.proven_url else None

    @property
    def url(self) -> str:
        port = self._core.settings.shop.port
        local = self.known.local_url
        if not local or (port and not local.endswith(f":{port}")):
            local = f"http://127.0.0.1:{port}"
        return self.public_url or local

    def note_listening(self, url: str) -> None:
        self._keep(replace(self.known, local_url=url))

    def note_proven(self, url: str | None) -> None:
        self._keep(replace(self.known, proven_url=url, proven_at=self._core.clock.now()))

    def _keep(self, whereabouts: Whereabouts) -> None:
        self._core.database.keep("shop", asdict(whereabouts))
