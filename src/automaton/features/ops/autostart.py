"""Writes the files with which systemd or launchd keeps an agent running until it is stopped.

Both restart it after a failure only. Both watch the file that `resume` touches, so that nothing
has to stay alive after a stop.
"""

import hashlib
import os
import plistlib
import re
import shlex
import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, StoppedError
from automaton.core.home import Home, write_atomically
from automaton.core.process import own_command
from automaton.models.selection import PROVIDERS, key_variables
from automaton.money.facilitator_keys import facilitator_variables
from automaton.money.keys import PASSPHRASE_VARIABLE, Keyring
from automaton.runtime.hooks import API_KEYS

_RESTART_SECONDS = 30
_SERVICE = """\
[Unit]
Description=automaton agent {name}
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=:{command}
Environment={path}
Restart=on-failure
RestartSec={restart_seconds}
# The status of a stopped agent.
SuccessExitStatus={stopped}
RestartPreventExitStatus={stopped}
# A command that runs out of memory should not take the agent with it.
OOMPolicy=continue
# Its children get the signal too, and the agent starts them again when it next runs.
KillMode=control-group

[Install]
WantedBy=default.target
Also={name}.path
"""
_WATCH = """\
[Unit]
Description=Starts {name} when it is resumed

[Path]
PathChanged={resumed}

[Install]
WantedBy=default.target
"""

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


class Manager(StrEnum):
    SYSTEMD = "systemd"
    LAUNCHD = "launchd"


@dataclass(frozen=True)
class ServicePlan:
    files: dict[str, str]
    """Their text, by path."""
    start: list[str]
    remove: list[str]
    """Shell commands."""


def plan(home: Home, manager: Manager) -> ServicePlan:
    if not f"{home.root}{sys.executable}".isprintable():
        raise AutomatonError("A service file cannot name a path with control characters. Move it.")
    return _systemd(home) if manager is Manager.SYSTEMD else _launchd(home)


def write(core: Core, planned: ServicePlan) -> None:
    # launchd watches only what exists. Touching one that does would start the agent.
    if not core.home.resumed.exists():
        core.home.resumed.touch()
    for name, text in planned.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(name), text)


def usual_manager() -> Manager:
    return Manager.LAUNCHD if sys.platform == "darwin" else Manager.SYSTEMD


def unstored_keys(core: Core) -> list[str]:
    """Name the keys that the agent uses, and that only this shell's environment has."""
    home = core.home
    return [name for name in _keys_used(core) if home.secret(name) != home.stored_secret(name)]


def _keys_used(core: Core) -> list[str]:
    names = [*key_variables(core.settings.models), *facilitator_variables(core.settings)]
    return names + [name for used in API_KEYS for name in used(core.settings)]


def cautions(core: Core) -> list[str]:
    """Say what a service would lack, since it does not get this shell's environment."""
    models, names = core.settings.models, _keys_used(core)
    found = [f"Store {key} for the service: `automaton key {key}`." for key in unstored_keys(core)]
    for provider in () if models.base_url else PROVIDERS:
        variable = f"{provider.upper()}_BASE_URL"
        if os.environ.get(variable) and f"{provider.upper()}_API_KEY" in names:
            found.append(
                f"Give the service {variable} too, or it would send its calls, and the key, to "
                f"{provider}'s usual address."
            )
    proxies = [
        name for name in sorted(os.environ) if name.lower() in _PROXY_VARIABLES and os.environ[name]
    ]
    if proxies:
        found.append(
            f"Give the service {', '.join(proxies)} too, or it would go around your proxy."
        )
    if Keyring(core).encrypted:
        found.append(f"The wallet's key is encrypted, so the service needs {PASSPHRASE_VARIABLE}.")
    return found


def _systemd(home: Home) -> ServicePlan:
    if re.search(r"""["'\\]""", sys.executable):
        raise AutomatonError(f"systemd cannot run {sys.executable}. Install on a plainer path.")
    name = _name(home)
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user"
    # The colon before the command keeps a `$` in a path from naming a variable.
    service = _SERVICE.format(
        name=name,
        command=" ".join(map(_quoted, _command(home))),
        path=_quoted(f"PATH={_search_path()}"),
        restart_seconds=_RESTART_SECONDS,
        stopped=StoppedError.exit_status,
    )
    watch = _WATCH.format(name=name, resumed=str(home.resumed).replace("%", "%%"))
    files = {f"{folder / name}.service": service, f"{folder / name}.path": watch}
    units = f"{name}.service {name}.path"
    start = ["systemctl --user daemon-reload", f"systemctl --user enable --now {units}"]
    remove = [f"systemctl --user disable --now {units}", shlex.join(["rm", *files])]
    # Without lingering, a user's services end at logout and wait for the next login.
    return ServicePlan(files, [*start, "loginctl enable-linger"], remove)


def _launchd(home: Home) -> ServicePlan:
    name, library = _name(home), Path.home() / "Library"
    job = {
        "Label": name,
        # launchd tells only success from failure, so a stopped agent must exit with 0.
        "ProgramArguments": [*_command(home), "--supervised"],
        "EnvironmentVariables": {"PATH": _search_path()},
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": _RESTART_SECONDS,
        "WatchPaths": [str(home.resumed)],
        "StandardErrorPath": str(library / "Logs" / f"{name}.log"),
    }
    file = str(library / "LaunchAgents" / f"{name}.plist")
    start = [f"launchctl bootstrap gui/{os.getuid()} {shlex.quote(file)}"]
    remove = [f"launchctl bootout gui/{os.getuid()}/{name}", shlex.join(["rm", file])]
    return ServicePlan({file: plistlib.dumps(job).decode()}, start, remove)


def _name(home: Home) -> str:
    """Name the service after the home, since agents may share a name, or change it."""
    words = re.findall(r"[a-z0-9]+", home.root.name.lower()[:40])
    digest = hashlib.sha256(bytes(home.root)).hexdigest()[:6]
    return "-".join(dict.fromkeys(["automaton", *words, digest]))


def _command(home: Home) -> list[str]:
    return own_command("run", "--home", str(home.root))


def _search_path() -> str:
    folders = (each for each in os.get_exec_path() if each.startswith("/") and each.isprintable())
    return os.pathsep.join(dict.fromkeys(folders))


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
