"""Installs the runtimes, and then shuts the benchmark in with loopback alone."""

import fcntl
import gzip
import hashlib
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".benchmark_cache"
RELEASE, NANOBOT, PI = "d422ac6", "0.5.0", "1.11.0"
_INSIDE = "BENCHMARK_IN_NAMESPACE"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def install(folder, fill, *, anew):
    """The mark is made last, so an interrupted installation starts again."""
    if not os.environ.get(_INSIDE) and (anew or not (folder / "installed").exists()):
        print(f"Installing into {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / "installed").touch()


def release(folder):
    with tempfile.TemporaryDirectory() as source:
        _run("git", "-C", ROOT, "archive", "--output", f"{source}/all.tar", RELEASE)
        _run("tar", "-xf", f"{source}/all.tar", "-C", source)
        _environment(folder, source)


def today(folder):
    """As an owner installs it: without the libraries of the tests, some of which others load."""
    _environment(folder, str(ROOT), "--reinstall-package", "automaton-runtime")


def nanobot(folder):
    _environment(folder, f"nanobot-ai=={NANOBOT}")
    # tiktoken would download these. It looks first for a file named by the hash of the address.
    for name in ("cl100k_base.tiktoken", "o200k_base.tiktoken"):
        address = f"https://openaipublic.blob.core.windows.net/encodings/{name}"
        packed = (resources.files("bpe_openai") / "data" / f"{name}.gz").read_bytes()
        (folder / hashlib.sha1(address.encode()).hexdigest()).write_bytes(gzip.decompress(packed))


def pi(folder):
    channel = ("--override-channels", "--channel", "conda-forge")
    _run("micromamba", "create", "-y", "-q", "--prefix", folder / "node", *channel, "nodejs=22")
    plain = ("--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error")
    _run("npm", "install", "--prefix", folder, *plain, f"@earendil-works/pi-coding-agent@{PI}")


def _environment(folder, *requirement):
    """On the same Python as today's automaton."""
    _run("uv", "venv", "--quiet", "--no-project", "--python", sys.executable, folder)
    python = ("--python", folder / "bin/python")
    _run("uv", "pip", "install", "--quiet", "--compile-bytecode", *python, *requirement)


def _run(program, *words):
    # Away from the project, whose settings uv and npm would otherwise apply.
    if subprocess.run([_found(program), *words], cwd="/", stdout=sys.stderr).returncode:
        sys.exit(f"{program} failed, as it says above. Mend that and run the benchmark again.")


def _found(program):
    return shutil.which(program) or sys.exit(f"Install {program} first.")


def enter_namespace():
    """Starts this program again in a new network namespace, and returns only in there."""
    if not os.environ.get(_INSIDE):
        user = ["--map-root-user"] if os.geteuid() else []
        again = [_found("unshare"), "--net", *user, sys.executable, *sys.orig_argv[1:]]
        os.execve(again[0], again, os.environ | {_INSIDE: "1"})
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit(f"Nothing was measured: a runtime could reach out through {', '.join(others)}.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
