"""Tells the owner of a newer release. It installs nothing, and never wakes the agent."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.http import Http, HttpRequest
from automaton.core.notices import NoticeKind
from automaton.core.retries import Retries
from automaton.core.schedules import Schedule
from automaton.features.ops import UPDATES_URL

if TYPE_CHECKING:
    from packaging.version import Version

_JOB = "updates"
_MIGRATIONS = [
    """
    INSERT OR REPLACE INTO retries (job, failures, retry_at)
        SELECT key, json_extract(value, '$.failures'), json_extract(value, '$.due_at')
        FROM state WHERE key = 'updates' AND json_extract(value, '$.failures');
    UPDATE state SET value = json_remove(value, '$.failures') WHERE key = 'updates';
    """
]
_REQUEST_SECONDS = 10
_MOST_VERSION_CHARACTERS = 64


@dataclass(frozen=True)
class _LastCheck:
    url: str = ""
    due_at: float = 0
    told_of: str = "0"
    """The newest release that the owner has heard of."""


class UpdateCheck:
    """Reads `updates_url` once a day, and ever less often while it fails."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._http = Http()
        self._retries = Retries(core.database, core.clock)
        core.database.migrate("updates", _MIGRATIONS)

    async def run(self, _: Schedule) -> None:
        core = self._core
        url, now = UPDATES_URL.of(core.settings) or "", core.clock.now()
        last = _LastCheck(**core.database.recall(_JOB) or {})
        if last.url != url:
            self._start_afresh(last := _LastCheck(url, told_of=last.told_of))
        if not url or now < last.due_at or not self._retries.is_due(_JOB):
            return
        # Counted as failed until it succeeds, so that a crash brings no second request.
        retry = self._retries.failed(_JOB, "It named no release.", first=DAY, longest=7 * DAY)
        try:
            newest = await _newest(self._http, url)
        except AutomatonError as error:
            if retry.keeps_failing:
                text = f"`updates_url` keeps failing, and is tried less often. {error}"
                core.notices.tell(NoticeKind.FAULT, text, dedupe_key=_JOB)
            return
        with core.database.transaction():
            self._start_afresh(_LastCheck(url, now + DAY, _announce(core, newest, last.told_of)))

    def _start_afresh(self, last: _LastCheck) -> None:
        with self._core.database.transaction():
            self._core.database.keep(_JOB, asdict(last))
            self._core.notices.clear(_JOB)
            self._retries.clear(_JOB)


async def _newest(http: Http, url: str) -> "Version":
    from packaging.version import InvalidVersion, Version

    response = await http.send(HttpRequest("GET", url, timeout_seconds=_REQUEST_SECONDS))
    if not response.ok:
        raise AutomatonError(f"It answers with status {response.status}.")
    document = response.json_object()
    info = document.get("info")
    nested = info.get("version") if isinstance(info, dict) else None
    for named in (document.get("version"), nested, document.get("tag_name")):
        if isinstance(named, str) and len(named) <= _MOST_VERSION_CHARACTERS:
            try:
                # The local part is free text, which the source could address to the owner.
                return Version(Version(named).public)
            except InvalidVersion:
                continue
    raise AutomatonError("It must be JSON with a `version`, `info.version` or `tag_name`.")


def _announce(core: Core, newest: "Version", told_of: str) -> str:
    """Tell of a release that is new to the owner, and return the newest that they know of."""
    from importlib.metadata import version

    from packaging.version import Version

    installed = Version(version("automaton-runtime"))
    if newest <= max(installed, Version(told_of)):
        return told_of
    text = f"automaton {newest} is out; this is {installed}. Nothing is installed without you."
    core.notices.tell(NoticeKind.UPDATE, text)
    return str(newest)
