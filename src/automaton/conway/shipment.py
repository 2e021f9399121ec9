"""This very code as a wheel, and the script that installs it in a sandbox."""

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

from packaging.requirements import Requirement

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


@dataclass(frozen=True)
class Shipment:
    content: str
    """The wheel, in base64."""
    check: str
    """A command that succeeds where it is installed."""
    install: str


@cache
def shipment() -> Shipment:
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
    return Shipment(base64.b64encode(wheel).decode(), check, f"bash -c {shlex.quote(install)}")


def _wheel(own: metadata.Distribution, info: str) -> bytes:
    package = Path(__file__).parents[1]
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
    """The versions that are installed here, of all that it may need."""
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
