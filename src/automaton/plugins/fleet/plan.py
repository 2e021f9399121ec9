"""Creates, configures and halts a supervised agent as the owner's plan says.

A plan is a folder, such as a mounted ConfigMap. It holds `plan.json`, and may hold orders: files
named `paused`, `stopped` or `retired`. An order is obeyed once for each text that its file has.
"""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem
from automaton.core.home import Home, read_owners_file, sync_folder, write_atomically
from automaton.core.process import own_command
from automaton.core.switch import Control, Switch

_COMMAND_SECONDS = 120
_MOST_BYTES = 2**20


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    init: dict[str, JsonValue] | None = None
    """Options of `automaton init`. Without them, someone else creates the agent."""
    defaults: dict[str, JsonValue] = {}
    settings: dict[str, JsonValue] = {}
    await_start: bool = False
    """For a child, which must not run before its parent has checked and funded it."""


class Provisioner:
    """Carries out a plan. Its records lie beside the home, since they exist before that does."""

    def __init__(self, home: Home, plan_folder: Path | None, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._home = home
        self._plan_folder = plan_folder
        self.folder = home.root.with_name(f"{home.root.name}.supervisor")

    def read_plan(self) -> Plan:
        if self._plan_folder is None:
            return Plan()
        file = self._plan_folder / "plan.json"
        try:
            return Plan.model_validate_json(read_owners_file(file, _MOST_BYTES))
        except ValidationError as error:
            raise AutomatonError(f"Mend {file}. {first_problem(error)}") from None

    @property
    def started(self) -> bool:
        return (self.folder / "started").exists()

    def start(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self.folder / "started", "")

    def create_agent(self, options: Mapping[str, JsonValue]) -> None:
        """Create it elsewhere and move it, so that a pod that is killed leaves no half home."""
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        words = [f"--{o}" if v is True else f"--{o}={_typed(v)}" for o, v in options.items()]
        if warnings := _command("init", "--yes", f"--home={draft}", *words):
            self._tell(warnings)
        draft.rename(self._home.root)
        sync_folder(self._home.root.parent)

    def follow_settings(self, plan: Plan) -> None:
        """Apply only those that changed in the plan, so that one that was set by hand stays."""
        wanted = dict(_dotted(plan.defaults)) | dict(_dotted(plan.settings))
        applied = self._recall("settings")
        for key in applied | wanted:
            if applied.get(key) != wanted.get(key):
                _command(
                    "config", "set", f"--home={self._home.root}", "--", key, wanted.get(key, "")
                )
                self._keep("settings", key, wanted.get(key))

    def obey_orders(self) -> None:
        if self._plan_folder is None:
            return
        for control in (Control.RETIRED, Control.STOPPED, Control.PAUSED):
            try:
                order = (self._plan_folder / control).read_text()
            except FileNotFoundError:
                continue
            if order != self._recall("orders").get(control):
                self._halt(control)
                self._keep("orders", control, order)

    def _halt(self, control: Control) -> None:
        """Engage the switch, then run the command that ends the process and reaches the family."""
        Switch(self._home, Clock()).engage(control)
        try:
            _command("stop" if control.ends_process else "pause", f"--home={self._home.root}")
        except AutomatonError as error:
            self._tell(str(error))

    def _recall(self, record: str) -> dict[str, str]:
        file = self.folder / f"{record}.json"
        return dict(json.loads(file.read_bytes())) if file.exists() else {}

    def _keep(self, record: str, key: str, value: str | None) -> None:
        kept = {k: v for k, v in (self._recall(record) | {key: value}).items() if v is not None}
        write_atomically(self.folder / f"{record}.json", json.dumps(kept))


def _dotted(settings: Mapping[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, _typed(value)


def _typed(value: JsonValue) -> str:
    """Write a value as the owner would type it."""
    if isinstance(value, list):
        return ",".join(map(_typed, value))
    return f"{Decimal(str(value)):f}" if isinstance(value, float) else str(value)


def _command(*words: str) -> str:
    """Run a command and return its warnings. A process of its own keeps the supervisor small."""
    try:
        done = subprocess.run(
            own_command(*words),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise AutomatonError(f"`automaton {words[0]}` took over {_COMMAND_SECONDS} s.") from None
    if done.returncode:
        raise AutomatonError(f"`automaton {words[0]}` failed. {done.stderr.strip()}")
    return done.stderr.strip()
