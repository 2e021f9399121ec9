"""Decides who may reach the dashboard.

The token is in a header. A cookie would also go to every other port of this host, where the agent's
own servers are, and another site can neither add the header nor read the token.
"""

import hmac
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.requests import Request

from automaton.core.errors import AutomatonError
from automaton.core.settings_file import SettingsFile
from automaton.runtime.hooks import PUBLIC_PORTS

_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


@dataclass
class DashboardAuth:
    port: int
    settings_file: SettingsFile
    token: str = field(default_factory=secrets.token_urlsafe)
    _ticket: str | None = field(default_factory=secrets.token_urlsafe)

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def link(self) -> str:
        """Put the token in the fragment, which a browser sends to nobody."""
        return f"{self.origin}/#token={self.token}"

    @property
    def one_time_link(self) -> str:
        """Give a link that works once, since any user can read a browser's command line."""
        return f"{self.origin}/#ticket={self._ticket}"

    def check_address(self, request: Request) -> None:
        """Refuse other hosts and sites. Any port will do: an SSH tunnel may begin at another."""
        host = request.headers.get("host", "")
        if host.partition(":")[0].lower() not in _LOOPBACK_NAMES:
            raise HTTPException(403, f"The dashboard answers only as {self.origin}.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            raise HTTPException(403, "The dashboard takes no requests from other sites.")
        if problem := shop_conflict(self.settings_file, self.port):
            raise HTTPException(403, problem)

    def check_token(self, request: Request) -> None:
        _require(request, self.token)

    def redeem_ticket(self, request: Request) -> str:
        """Give the token for the ticket, once, or for itself: that is how a link is checked."""
        with suppress(HTTPException):
            self.check_token(request)
            return self.token
        _require(request, self._ticket)
        self._ticket = None
        return self.token


def shop_conflict(settings_file: SettingsFile, port: int) -> str | None:
    # With damaged settings no shop opens, and the owner must still be able to press Stop.
    with suppress(AutomatonError):
        if any(port in ports(settings_file.current) for ports in PUBLIC_PORTS):
            return f"Port {port} is the shop's, which strangers reach. Choose another with --port."
    return None


def _require(request: Request, secret: str | None) -> None:
    given = request.headers.get("authorization", "").encode()
    if secret is None or not hmac.compare_digest(given, f"Bearer {secret}".encode()):
        message = "Open the link that `automaton web` printed. It is new at each start."
        raise HTTPException(401, message, {"www-authenticate": "Bearer"})
