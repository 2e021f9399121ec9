"""Hosts children in Conway sandboxes, one each, rented with the root's credits."""

import asyncio
import base64
import hashlib
import io
import shlex
import sys
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from secrets import token_hex
from typing import Any

from packaging.requirements import Requirement

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.fields import is_local
from automaton.core.text import excerpt
from automaton.features.children.public import HOSTS, Birth, Host, RpcRequest, SyncRequest
from automaton.models.selection import ladder
from automaton.money.funds import Tier
from automaton.money.limits import OverLimitError
from automaton.plugins.conway import CONWAY
from automaton.plugins.conway.cloud import Conway, open_conway
from automaton.plugins.conway.leases import Holder
from automaton.plugins.conway.sandboxes import SandboxRequest

FOLDER = "/opt/automaton"
PROGRAM = f"{FOLDER}/venv/bin/automaton"
UPLOAD = "/root/automaton.whl.base64"
_DISTRIBUTION = "automaton-runtime"
_WHEEL = "Wheel-Version: 1.0\nGenerator: automaton\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# Ubuntu 22.04's own Python is too old, so uv fetches the one that the root runs on.
_INSTALL = """\
set -eu
mkdir -p {folder} && cd {folder}
export PATH="$PATH:{folder}/tools/bin" DEBIAN_FRONTEND=noninteractive
if ! command -v bwrap || ! command -v uv; then
    apt-get update -qq && apt-get install -qq bubblewrap python3-pip
    python3 -m pip install --quiet --upgrade --target tools uv
fi
base64 -d {upload} > {wheel}
printf '%s\\n' {pins} > constraints.txt
uv venv --quiet --allow-existing --python {python} venv
uv pip install --quiet --python venv -c constraints.txt --reinstall-package {name} ./{wheel}
echo {digest} > installed
"""

# The child's commands run confined, and see nothing of /root but their own workspace.
_HOME, _REQUESTS = "/root/.automaton", "/root/errands"
_MEMORY_MB = 1024
_INSTALL_SECONDS, _REQUEST_SECONDS = 15 * MINUTE, 3 * MINUTE


@dataclass(frozen=True)
class RuntimePackage:
    content: str
    """The wheel, in base64."""
    check: str
    """A command that succeeds where it is installed."""
    install: str


@cache
def runtime_package() -> RuntimePackage:
    """Pack the running code as a wheel, with the commands that install it."""
    own = metadata.distribution(_DISTRIBUTION)
    stem = f"automaton_runtime-{own.version}"
    wheel = _wheel(own, f"{stem}.dist-info")
    digest = hashlib.sha256(wheel).hexdigest()
    install = _INSTALL.format(
        folder=FOLDER,
        upload=UPLOAD,
        wheel=f"{stem}-py3-none-any.whl",
        pins=shlex.join(_pins(own)),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        name=_DISTRIBUTION,
        digest=digest,
    )
    check = f"grep -qs {digest} {FOLDER}/installed"
    return RuntimePackage(
        base64.b64encode(wheel).decode(), check, f"bash -c {shlex.quote(install)}"
    )


def _wheel(own: metadata.Distribution, info: str) -> bytes:
    package = Path(__file__).parents[2]
    sources = (p for p in sorted(package.rglob("*")) if p.is_file() and p.suffix != ".pyc")
    files = {str(path.relative_to(package.parent)): path.read_bytes() for path in sources}
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (own.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = "".join(f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            # With no date, so that the same code is the same wheel.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def _pins(own: metadata.Distribution) -> list[str]:
    """Pin all that the runtime may need to the versions that are installed here."""
    versions: dict[str, str] = {}
    waiting = list(own.requires or ())
    while waiting:
        name = Requirement(waiting.pop()).name
        with suppress(metadata.PackageNotFoundError):
            if name not in versions:
                found = metadata.distribution(name)
                versions[name] = found.version
                waiting += found.requires or ()
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


class ConwayHost(Host):
    def __init__(self, conway: Conway) -> None:
        self._conway = conway
        self._client = conway.client
        self._one_purchase_at_a_time = asyncio.Lock()

    async def prepare(self, child: str) -> None:
        self._require_no_local_services()
        try:
            async with self._one_purchase_at_a_time:
                sandbox = await self._conway.sandboxes.rent(_sandbox_for(child))
        except OverLimitError as error:
            raise AutomatonError(f"Its sandbox is paid in Conway credits, and {error}") from None
        await self._run(sandbox, f"mkdir -p -m 700 {_REQUESTS}")
        await self._install(sandbox)

    async def call(self, child: str, request: str) -> str:
        """Pass the request in a file that is deleted once open: Conway has no standard input."""
        sandbox, file = await self._sandbox_of(child), f"{_REQUESTS}/{token_hex(8)}"
        await self._client.write_file(sandbox, file, request)
        tidy = f"find {_REQUESTS} -type f \\( -path {file} -o -mmin +10 \\) -delete"
        command = f"{{ {tidy}; {PROGRAM} kin --home {_HOME}; }} < {file}"
        return await self._run(sandbox, command, _REQUEST_SECONDS)

    async def start(self, child: str) -> None:
        """Start the child, after installing the root's present code if that has changed."""
        sandbox = await self._sandbox_of(child)
        await self._install(sandbox)
        quiet = f"</dev/null >/dev/null 2>{_HOME}/private/errors.log"
        await self._run(sandbox, f"setsid --fork {PROGRAM} run --home {_HOME} {quiet}")

    async def remove(self, child: str) -> None:
        await self._conway.sandboxes.release(_sandbox_for(child))

    async def ask(self, child: str, request: RpcRequest) -> dict[str, Any]:
        """Send a request, with a local back end for commands: the child is at Conway already."""
        ask = request.ask
        terms = ask.terms if isinstance(ask, Birth | SyncRequest) else None
        if terms and terms.settings.get("sandbox.backend") == "conway":
            settings = terms.settings | {"sandbox.backend": "auto"}
            terms = terms.model_copy(update={"settings": settings})
            request = RpcRequest(ask=ask.model_copy(update={"terms": terms}))
        return await super().ask(child, request)

    def _require_no_local_services(self) -> None:
        """Raise, before anything is paid, if the child would need a server on this machine."""
        settings = self._conway.core.settings
        resold = settings.models.payment == "conway"
        local_model = not resold and any(
            model.local for model in ladder(settings.models, Tier.HIGH)
        )
        needs_this_machine = settings.network == "practice" or local_model
        if needs_this_machine and not is_local(CONWAY.of(settings).api_url):
            raise AutomatonError(
                "From Conway a child could not reach the practice network, or a model, on this "
                "machine. Choose another lineage.host."
            )

    async def _sandbox_of(self, child: str) -> str:
        if sandbox := await self._conway.sandboxes.find(_sandbox_for(child)):
            return sandbox
        raise AutomatonError("It has no sandbox at Conway.")

    async def _install(self, sandbox: str) -> None:
        package = await asyncio.to_thread(runtime_package)
        if (await self._client.exec(sandbox, package.check, MINUTE)).exit_code:
            await self._client.write_file(sandbox, UPLOAD, package.content)
            await self._run(sandbox, package.install, _INSTALL_SECONDS)

    async def _run(self, sandbox: str, command: str, seconds: float = MINUTE) -> str:
        ran = await self._client.exec(sandbox, command, seconds)
        if ran.exit_code:
            said = excerpt((ran.stderr or ran.stdout)[-400:], 400)
            raise AutomatonError(f"A step failed in its Conway sandbox. {said}")
        return ran.stdout


def _sandbox_for(child: str) -> SandboxRequest:
    return SandboxRequest(child, Holder.CHILD, memory_mb=_MEMORY_MB)


@HOSTS
def open_host(core: Core) -> ConwayHost:
    return ConwayHost(open_conway(core))
