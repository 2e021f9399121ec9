"""Takes in the owner's message and files, and follows the reply as it is written."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from automaton.agent import jobs
from automaton.agent.draft import ReplyDraft
from automaton.agent.journal import Journal
from automaton.agent.outputs import FILES_FOLDER, OUTPUTS_FOLDER, RECORDS
from automaton.agent.wake_queue import WakeQueue
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home, atomic_file, expanded
from automaton.core.inbox import Reason
from automaton.core.jobs import JobState
from automaton.core.notices import Notice, NoticeKind
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.core.switch import Control
from automaton.core.text import storable
from automaton.core.usd import ZERO, Usd
from automaton.models.faults import ModelBackoffs
from automaton.money.funds import Funds, Tier
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.files import MOST_FILE_BYTES, Folder

MOST_FILES = 20
_LONGEST_STEM_BYTES, _LONGEST_SUFFIX_BYTES = 200, 40

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 30
_POLLS_FOR_A_START = 40


def hand_in(home: Home, paths: Sequence[Path]) -> dict[str, str]:
    """Copy the files, and overwrite none. Returns a line for the model by each new name."""
    if len(paths) > MOST_FILES:
        raise InputError(f"A message takes at most {MOST_FILES} files. Hand in an archive of them.")
    sources = [_checked(home, expanded(path)) for path in paths]
    return dict(_copy(home, source) for source in sources)


def _checked(home: Home, path: Path) -> Path:
    if not path.exists():
        raise InputError(f"There is no file {path}. Nothing was sent.")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. For a folder, hand in an archive of it.")
    if (size := path.stat().st_size) > MOST_FILE_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, and the limit is {MOST_FILE_BYTES // 2**20} MB. "
            f"Copy it into {home.workspace} yourself."
        )
    # The agent may have left a link to any of the owner's files under a harmless name.
    steps = (step.absolute() for step in (path, *path.absolute().parents) if step.is_symlink())
    planted = any(step.parent.resolve().is_relative_to(home.workspace.resolve()) for step in steps)
    if planted or path.resolve().is_relative_to(home.private.resolve()):
        raise InputError(
            f"{path} is private to you, or a link that the agent made. Nothing was sent."
        )
    path.open("rb").close()
    return path


def _copy(home: Home, source: Path) -> tuple[str, str]:
    content, originals = source.read_bytes(), home.records / FILES_FOLDER
    originals.mkdir(parents=True, exist_ok=True)
    folders = workspace, _ = Folder(home.workspace.resolve()), Folder(originals)
    name = next(n for n in _names(source) if all(_is_free(f, n, content) for f in folders))
    with atomic_file(originals / name) as original:
        original.write(content)
    workspace.write(name, content)
    shown, kept = (json.dumps(p, ensure_ascii=False) for p in (name, f"{RECORDS}/{FILES_FOLDER}/"))
    size = f"{len(content):,} bytes"
    return name, f"[File {shown}, {size}, is in your workspace; the original is in {kept}]"


def _names(source: Path) -> Iterator[str]:
    """Yield its own name, then numbered ones."""
    name = Path(re.sub(r"[\x00-\x1f\x7f]", "_", storable(source.name)))
    short_suffix = len(name.suffix.encode()) <= _LONGEST_SUFFIX_BYTES
    stem, suffix = (name.stem, name.suffix) if short_suffix else (name.name, "")
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    for number in count(2 if name.name == OUTPUTS_FOLDER else 1):
        yield f"{stem}{f'-{number}' if number > 1 else ''}{suffix}"


def _is_free(folder: Folder, name: str, content: bytes) -> bool:
    """Say whether nothing has that name, or only the very same file."""
    try:
        return not os.path.lexists(folder.root / name) or folder.read(name) == content
    except SandboxError:
        return False


@dataclass(frozen=True)
class Posted:
    message: int
    job: int
    newest_notice: int
    """Replies come after this one."""
    interrupts: bool
    """Whether it came in the middle of work, which goes on after the reply."""


def say(
    core: Core,
    text: str,
    *,
    files: Sequence[Path] = (),
    budget: Usd | None = None,
    hurry: bool = True,
    new: bool = False,
    from_chat: bool = False,
    forwarded: str = "",
) -> Posted:
    """Start a job, or add to the open one. A `budget` counts from now on.

    What is `forwarded` is someone else's, and is read beside the message as outside text.
    """
    if not text.strip():
        raise InputError("The message is empty.")
    if max(len(text), len(forwarded)) > MOST_MESSAGE_CHARACTERS:
        raise InputError(
            f"A message is at most {MOST_MESSAGE_CHARACTERS:,} characters. "
            "Hand longer text in as a file, with `automaton say --file`."
        )
    if budget is not None and budget <= ZERO:
        raise InputError("A budget must be more than zero.")
    handed_in = hand_in(core.home, files)
    jobs.review(core)
    with core.database.transaction():
        job = core.jobs.current()
        if new and job and jobs.state_of(core, job) is JobState.WAITING:
            core.jobs.end(job.id, JobState.DONE)
        message = core.jobs.submit(
            text.strip(), files=handed_in, hurried=hurry, from_chat=from_chat
        )
        job = core.jobs.current()
        assert job
        if forwarded:
            core.inbox.post(Reason.FORWARD, forwarded, job=job.id)
        if budget is not None:
            core.jobs.set_cap(job.id, Funds(core).job_cost(job.id) + budget)
        if new:
            core.jobs.set_fresh(job.id, True)
        ModelBackoffs(core).allow_retry()
        wake = Journal(core.database, core.clock).open_wake()
        posted = Posted(message, job.id, core.notices.newest_id(), bool(wake and wake.turns))
    core.process.nudge()
    return posted


def why_no_reply(core: Core) -> str | None:
    """Say what keeps the agent from reading a message at all."""
    if (reason := why_it_cannot_think(core)) or core.process.running:
        return reason
    return "The agent is not running; `automaton run` starts it."


def why_it_cannot_think(core: Core) -> str | None:
    if (control := core.switch.position) is Control.RETIRED:
        return "The agent is retired."
    if control is not Control.ACTIVE:
        return f"The agent is {control}; `automaton resume` lets it go on."
    if (funds := Funds(core)).tier() is Tier.DEAD:
        return f"The agent is dead until it is funded: {funds.how_to_fund}."
    return None


def follow(
    core: Core, posted: Posted, wait: Callable[[float], object] = time.sleep
) -> Iterator[ReplyDraft | Notice]:
    """Yield drafts as they grow, and notices, until the message has its reply or its wake ends.

    A notice of no wake is a fault or a request for approval, which may explain a long wait.
    """
    journal, heard, seen = Journal(core.database, core.clock), posted.newest_notice, None
    for _ in range(_POLLS_FOR_A_START):  # For `automaton run & automaton say --wait`.
        if core.process.running or core.switch.position is not Control.ACTIVE:
            break
        wait(_POLL_SECONDS)
    while True:
        wake = core.inbox.wake_of(posted.message)
        ended = wake is not None and journal.ending_of(wake) is not None
        answered = posted.interrupts and wake is not None and journal.has_replied(wake)
        # In this order, since a draft is finished before its notice is saved.
        notices, draft = core.notices.after(heard), ReplyDraft.read(core.home)
        wake = wake or core.inbox.wake_of(posted.message)
        if draft and draft != seen and draft.message >= posted.message:
            yield (seen := draft)
        for notice in notices:
            heard = notice.id
            if (wake and notice.wake == wake) or notice.kind in (
                NoticeKind.APPROVAL,
                NoticeKind.FAULT,
            ):
                yield notice
        _require_hope(core, posted, wake, ended=ended or answered)
        if ended or answered:
            return
        wait(_POLL_SECONDS)


def _require_hope(core: Core, posted: Posted, wake: int | None, *, ended: bool) -> None:
    """Raise if no reply is going to come."""
    job = core.jobs.get(posted.job)
    if job and job.ending is JobState.CANCELLED:
        raise AutomatonError(f"Job {job.id} is cancelled.")
    if ended:
        return
    if job and job.halted and core.inbox.wake_of(posted.message) is None:
        raise AutomatonError(
            f"The job's budget of {job.budget(core.settings.pace)} cannot pay for a model call. "
            'Your message is kept: `automaton say "go on"` has it read, with any new --budget.'
        )
    if core.inbox.get(posted.message) is None:
        raise AutomatonError("The provider will not take the message. See `automaton notices`.")
    reason, blocked = why_no_reply(core), WakeQueue(core, Funds(core)).blocked
    current = blocked and (wake or blocked.newest_message >= posted.message)
    if blocked and current and blocked.retry_at > core.clock.now() + _PATIENCE_SECONDS:
        reason = reason or blocked.text
    if reason:
        raise AutomatonError(f"{reason} Your message is kept.")
