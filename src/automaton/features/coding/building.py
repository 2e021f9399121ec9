"""Builds one Python environment with uv, in a sandbox in which no package's code runs."""

import asyncio
import json
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter
from uv import find_uv_bin

from automaton.core.address_guard import HostRefusedError
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.features.coding.mirror import Mirror
from automaton.features.coding.refused_hosts import ask_owner, refused_hosts, withdraw_request
from automaton.features.coding.store import Packages, size_of
from automaton.sandbox.confinement import SEARCH_PATH, Completed, HaltedError, checked_folders
from automaton.sandbox.environment import INTERPRETER_FOLDER
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell

if TYPE_CHECKING:
    from packaging.requirements import Requirement

MOST_REQUIREMENTS = 200
_BUILD_SECONDS = 600
_WATCH_SECONDS = 0.5
_RECORD = "packages.json"
_MOST_RECORD_BYTES = 2**17
_PLAIN = re.compile(r"[\w .,*+!<>=~\[\]-]{1,500}", re.ASCII)
# uv takes a name with such an ending for a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tgz|tbz|txz|tlz|tar(\.\w+)?)$", re.IGNORECASE)
_NO_WHEEL = re.compile(r"no (usable )?wheels")

# Or each new package would compile all the earlier ones again. An unchanged source is the very same
# file, linked from the cache, which is safe because no command can write to either.
_REUSE_BYTECODE = """
import pathlib, shutil, sys
for old in pathlib.Path(sys.argv[1]).glob("lib/**/__pycache__/*.pyc"):
    new = "draft" / old.relative_to(sys.argv[1])
    was, now = (p.parents[1] / (p.name.partition(".")[0] + ".py") for p in (old, new))
    if was.exists() and now.exists() and now.samefile(was):
        new.parent.mkdir(exist_ok=True)
        new.exists() or shutil.copyfile(old, new)
"""
# The settings come by standard input, since any process can read a command line. uv's own
# --compile-bytecode starts the new environment's Python, which would run a package's .pth files
# beside the cache and the mirror's login. `compile` keeps the versions that pins.txt already has.
_SCRIPT = f"""set -e; eval "$(cat)"
"$uv" venv --quiet --relocatable --system-site-packages --no-project --python "$python" draft
mkdir draft/{INTERPRETER_FOLDER}
for name in python python3; do ln -s ../bin/python draft/{INTERPRETER_FOLDER}/$name; done
uv_pip() {{ "$uv" pip "$@" --quiet --python draft/bin/python --only-binary :all: $options; }}
uv_pip compile wanted.txt --output-file pins.txt --no-header --no-annotate
uv_pip install --requirements pins.txt --no-deps --link-mode hardlink
bare_python() {{ env -i "$python" -I -S "$@" >/dev/null 2>&1 || true; }}
[ -z "$previous" ] || bare_python -c {shlex.quote(_REUSE_BYTECODE)} "$previous"
bare_python -m compileall -qq -j 0 -x /tests/ draft/lib
cat pins.txt
"""
_SETTINGS = {
    "UV_CACHE_DIR": "uv",
    "UV_NO_CONFIG": "1",
    "UV_NO_WRAP": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "UV_HTTP_RETRIES": "2",
    "UV_CONCURRENT_DOWNLOADS": "16",
    # So that the guard also answers for a mirror on loopback, and says why it refuses.
    "no_proxy": "",
    "NO_PROXY": "",
}


def checked_requirements(texts: Sequence[str], earlier: Sequence[str] = ()) -> tuple[str, ...]:
    """Give requirements in one spelling and order. A later one sets the version of its package."""
    found: dict[str, Requirement] = {}
    for new in map(_parsed, (*earlier, *texts)):
        new.extras |= found.get(new.name, new).extras
        found[new.name] = new
    if len(found) > MOST_REQUIREMENTS:
        raise AutomatonError(f"An environment has at most {MOST_REQUIREMENTS} requirements.")
    return tuple(str(found[name]) for name in sorted(found))


def name_of(requirement: str) -> str:
    return _parsed(requirement).name


def _parsed(text: str) -> "Requirement":
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    try:
        requirement = Requirement(text.strip()) if _PLAIN.fullmatch(text.strip()) else None
    except InvalidRequirement:
        requirement = None
    if requirement is None or _ARCHIVE.search(requirement.name):
        raise AutomatonError(
            f"{excerpt(text, 100)!r} is not one package. Give a name, with extras and a version if "
            'need be, as in "httpx[http2]>=0.27", and no options, markers, paths or URLs.'
        )
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def system_python() -> Path:
    """Find the interpreter that commands have without an environment."""
    if found := shutil.which("python3", path=SEARCH_PATH):
        return Path(found).resolve()
    raise AutomatonError("This machine has no python3 under /usr. The owner can install it.")


def packages_in(folder: Folder, environment: str) -> Packages:
    """Read an environment's record. A stranger can write its own, so it is bounded and checked."""
    record = folder.read(f"{environment}/{_RECORD}")[:_MOST_RECORD_BYTES]
    packages = TypeAdapter(Packages).validate_json(record)
    return Packages(packages.requirements, tuple(str(_parsed(pin)) for pin in packages.pins))


@dataclass(frozen=True)
class Build:
    core: Core
    shell: Shell
    wanted: Packages
    """Its pins are kept where the requirements allow."""
    python: Path
    mirror: Mirror
    previous: Path | None = None
    """An environment whose bytecode may be used again."""

    async def run(self, workshop: Path, most_bytes: int | None = None) -> Path:
        """Build the environment in `workshop`, and give its folder, which may be moved."""
        (workshop / "wanted.txt").write_text("\n".join(self.wanted.requirements))
        (workshop / "pins.txt").write_text("\n".join(self.wanted.pins))
        running = asyncio.create_task(self._run_uv(workshop))
        try:
            while not running.done():
                await asyncio.wait([running], timeout=_WATCH_SECONDS)
                if most_bytes and await asyncio.to_thread(size_of, workshop) > most_bytes:
                    raise AutomatonError(
                        f"Nothing was installed: packages may take {most_bytes // 2**20:,} MB "
                        "here, with their downloads. Choose a smaller one."
                    )
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        done = running.result()
        if done.halted:
            raise HaltedError(f"Nothing was installed, because {done.cut_short}.")
        # Past an index that was refused, uv may have found a stranger's package of the same name.
        if refused_hosts(done.refusals):
            hosts = refused_hosts([*done.refusals, *await self._refusals_ahead()])
            asked = ask_owner(self.core, "Python", hosts, done.errors.decode(errors="replace"))
            raise AutomatonError(f"Nothing was installed. {asked}")
        if not done.succeeded:
            raise AutomatonError(f"Nothing was installed. {self._explain(done)}")
        withdraw_request(self.core, "Python")
        built = Packages(self.wanted.requirements, tuple(done.text.split()))
        Folder(workshop).write(f"draft/{_RECORD}", json.dumps(asdict(built)).encode())
        return workshop / "draft"

    async def _run_uv(self, workshop: Path) -> Completed:
        uv = Path(find_uv_bin()).resolve()
        options = ["--no-index"] * self.mirror.no_index + ["--offline"] * self.shell.guard.closed
        settings = {"uv": str(uv), "python": str(self.python), "options": " ".join(options)}
        settings |= _SETTINGS | self.mirror.variables | {"previous": str(self.previous or "")}
        if authorities := self.mirror.authorities():
            (workshop / "authorities.pem").write_bytes(authorities)
            settings["SSL_CERT_FILE"] = str(workshop / "authorities.pem")
        exports = (f"export {name}={shlex.quote(value)}" for name, value in settings.items())
        shown = [uv, *checked_folders(self.core.home, self.mirror.folders)]
        return await self.shell.run_own(
            _SCRIPT,
            workshop,
            read_only=[*shown, self.previous] if self.previous else shown,
            timeout_seconds=_BUILD_SECONDS,
            given="\n".join(exports).encode(),
            online=True,
        )

    async def _refusals_ahead(self) -> list[str]:
        """Put all of the mirror's hosts to the guard, since uv stops at the first refusal."""
        refusals = []
        for host in self.mirror.hosts:
            try:
                await self.shell.guard.resolve(host, 443)
            except HostRefusedError as refusal:
                refusals.append(str(refusal))
        return refusals

    def _explain(self, done: Completed) -> str:
        if done.cut_short:
            return f"The build was ended: {done.cut_short}."
        said = excerpt(self.mirror.masked(done.errors.decode(errors="replace")), 1500)
        if _NO_WHEEL.search(said):
            advice = (
                "Only wheels are installed. Try another version or package, or build it from "
                "source with exec: `pip install --user NAME`. If pip is missing, install it first."
            )
        elif self.shell.guard.closed:
            advice = "Nothing can be downloaded: sandbox.network is none, or this work gets none."
        elif len(self.wanted.requirements) > 1 and "unsatisfiable" in said:
            advice = "To free an earlier package from its version, install it again by name alone."
        else:
            advice = " ".join(done.refusals)
        return f"{said} {advice}".strip()
