"""Tells the owner of a newer release. It installs nothing, and never wakes the agent."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from automaton.agent.heartbeat import Task
from automaton.core.base import Core
from automaton.core.clock import DAY, backoff
from automaton.core.errors import AutomatonError
from automaton.core.http import Http, HttpRequest
from automaton.core.notices import NoticeKind
from automaton.core.schedules import Schedule
from automaton.features.ops import UPDATES_URL

if TYPE_CHECKING:
    from packaging.version import Version

_KEY = "updates"
_REQUEST_SECONDS = 10
_FAILURES_BEFORE_NOTICE = 3
_MOST_VERSION_CHARACTERS = 64


@dataclass(frozen=True)
class UpdateCheck:
    url: str = ""
    due_at: float = 0
    failures: int = 0
    told_of: str = "0"


def updates(core: Core) -> Task:
    http = Http()

    async def run(_: Schedule) -> None:
        url, now = UPDATES_URL.of(core.settings), core.clock.now()
        state = UpdateCheck(**core.database.recall(_KEY) or {})
        if state.url != (url or ""):
            state = UpdateCheck(url or "", told_of=state.told_of)
            core.database.keep(_KEY, asdict(state))
            core.notices.clear(_KEY)
        if not url or now < state.due_at:
            return
        # Counted as failed until it succeeds, so that a crash brings no second request.
        failures = state.failures + 1
        wait = backoff(failures, first=DAY, longest=7 * DAY)
        core.database.keep(_KEY, asdict(replace(state, due_at=now + wait, failures=failures)))
        try:
            newest = await _newest(http, url)
        except AutomatonError as error:
            if failures >= _FAILURES_BEFORE_NOTICE:
                text = f"`updates_url` keeps failing, and is tried less often. {error}"
                core.notices.tell(NoticeKind.FAULT, text, dedupe_key=_KEY)
            return
        with core.database.transaction():
            core.notices.clear(_KEY)
            told_of = _announce(core, newest, state.told_of)
            core.database.keep(_KEY, asdict(UpdateCheck(url, now + DAY, told_of=told_of)))

    return Task("updates", run)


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
    """Returns the newest release that the owner has now heard of."""
    from importlib.metadata import version

    from packaging.version import Version

    installed = Version(version("automaton-runtime"))
    if newest <= max(installed, Version(told_of)):
        return told_of
    text = f"automaton {newest} is out; this is {installed}. Nothing is installed without you."
    core.notices.tell(NoticeKind.UPDATE, text)
    return str(newest)
