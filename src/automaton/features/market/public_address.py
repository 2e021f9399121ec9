"""Judges the shop's public address, and says how to get one with what this machine has."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from automaton.core.base import Core
from automaton.core.fields import is_local
from automaton.features.market.steps import Progress, done, note, to_do
from automaton.features.shop.public import SHOP, Location
from automaton.money.networks import Network

# A name under one of these ends with the tunnel's process, or is refused by x402scan.
_TEMPORARY = (
    *("trycloudflare.com", "ngrok.io", "ngrok.app", "ngrok-free.app", "loca.lt", "serveo.net"),
    *("localhost.run", "lhr.life", "bore.pub", "tunnelmole.com", "tunnelmole.net"),
)
_EXAMPLE = "https://shop.example.com"
_SET_URL = "automaton config set shop.public_url"
_TUNNEL = "automaton"
_ASKING_SECONDS = 10
# The shop closes a connection after five idle seconds, and Caddy would keep it for minutes.
_CADDYFILE = """\
{site} {{
	reverse_proxy {shop} {{
		transport http {{
			keepalive 4s
		}}
	}}
}}
"""


def check_address(core: Core, network: Network) -> Progress:
    url = SHOP.of(core.settings).public_url
    problem = _unfit(url) if url else "The shop has no public address."
    if url and not problem:
        return _funnel_is_off(core, url) or done(f"It is {url}.")
    if url and network.is_local and is_local(url):
        return note(f"It is {url}, which will do for a rehearsal.", "On Base it must be public.")
    mend = "Give it a lasting HTTPS address in one of these ways. Anyone can then reach the shop."
    step = with_ways(core, to_do(problem, mend), _EXAMPLE)
    if network.is_local:
        here = ("# Or rehearse on this machine alone", f"{_SET_URL} {Location(core).local_url}")
        return replace(step, commands=[*step.commands, *here])
    return step


def with_ways(core: Core, step: Progress, url: str) -> Progress:
    """Add the lines that lead `url` to the shop: for each program that is here, or else for all."""
    shop, parts = Location(core).local_url, urlsplit(url)
    ways = {
        "tailscale": lambda: _tailscale(shop),
        "cloudflared": lambda: _cloudflared(shop, parts.hostname or ""),
        "caddy": lambda: _caddy(parts.netloc),
    }
    chosen = [program for program in ways if shutil.which(program)] or list(ways)
    commands = []
    for program in chosen:
        title, *lines = ways[program]()
        missing = "" if shutil.which(program) else f" (install {program} first)"
        commands += [f"# {title}{missing}", *lines]
    caddyfile = _CADDYFILE.format(site=parts.netloc, shop=urlsplit(shop).netloc)
    files = {"Caddyfile": caddyfile} if "caddy" in chosen else {}
    return replace(step, commands=commands, files=files)


def _unfit(url: str) -> str:
    """Say why the URL cannot be listed, or nothing."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    if domain := next((each for each in _TEMPORARY if f".{host}".endswith(f".{each}")), None):
        return f"{host} is a temporary tunnel's name. A listing under {domain} would soon be dead."
    if is_local(url):
        return f"{host} is not on the internet, so no buyer and no index can reach it."
    if parts.scheme != "https":
        return f"{url} is not HTTPS, which indexes require."
    return ""


def _funnel_is_off(core: Core, url: str) -> Progress | None:
    """Catch a Tailscale name that answers this machine, but not the internet or not for long."""
    parts = urlsplit(url)
    if parts.hostname != _tailscale_name():
        return None
    port = parts.port or 443
    # A funnel that was started without --bg is under another key, and ends with its terminal.
    allowed = _ask_object("tailscale", "funnel", "status", "--json").get("AllowFunnel") or {}
    if allowed.get(f"{parts.hostname}:{port}"):
        return None
    return to_do(
        f"{parts.hostname} has no lasting funnel, so only your own tailnet can rely on it.",
        "Open one.",
        f"tailscale funnel --bg --https={port} {Location(core).local_url}",
    )


def _tailscale(shop: str) -> list[str]:
    name = _tailscale_name()
    return [
        "With Tailscale Funnel, which needs an account but no domain",
        *([] if name else ["tailscale up"]),
        f"tailscale funnel --bg {shop}",
        f"{_SET_URL} https://{name or 'MACHINE.TAILNET.ts.net'}",
    ]


def _tailscale_name() -> str | None:
    status = _ask_object("tailscale", "status", "--json")
    name = str((status.get("Self") or {}).get("DNSName")).rstrip(".")
    # It goes into a line that the owner pastes into a shell.
    usable = status.get("BackendState") == "Running" and re.fullmatch(r"[a-z0-9.-]+", name)
    return name if usable else None


def _cloudflared(shop: str, host: str) -> list[str]:
    try:
        tunnels = _ask("cloudflared", "tunnel", "list", "--output", "json") or []
        signed_in, names = True, [each.get("name") for each in tunnels]
    except LookupError:
        signed_in, names = False, []
    return [
        f"With a named Cloudflare tunnel, if {host} is under your domain there",
        *([] if signed_in else ["cloudflared tunnel login"]),
        *([] if _TUNNEL in names else [f"cloudflared tunnel create {_TUNNEL}"]),
        f"cloudflared tunnel route dns {_TUNNEL} {host}",
        f"{_SET_URL} https://{host}",
        f"cloudflared tunnel run --url {shop} {_TUNNEL}",
    ]


def _caddy(site: str) -> list[str]:
    return [
        f"With Caddy and the Caddyfile below, if {site} points here and ports 80 and 443 are open",
        f"{_SET_URL} https://{site}",
        "caddy run --config Caddyfile",
    ]


def _ask(*command: str) -> Any:
    """Read a program's JSON. Raises LookupError if it is missing, fails or hangs."""
    try:
        ran = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ASKING_SECONDS,
            check=True,
        )
        return json.loads(ran.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        raise LookupError(command[0]) from None


def _ask_object(*command: str) -> dict[str, Any]:
    try:
        answer = _ask(*command)
    except LookupError:
        return {}
    return answer if isinstance(answer, dict) else {}
