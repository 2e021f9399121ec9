"""A skill that the agent asks for: fetched within its own reach, installed only once approved."""

import shlex
import shutil
from pathlib import Path

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError
from automaton.core.text import count, excerpt
from automaton.persona.change_log import Author
from automaton.persona.skill_bundle import Bundle, from_disk
from automaton.persona.skill_changes import install_bundle, require_room
from automaton.persona.skill_fetching import GIT_SECONDS, clone, fetch, is_web_address
from automaton.persona.skills import Skills
from automaton.policy.approvals import ApprovalNeededError, Standing
from automaton.sandbox.files import Folder
from automaton.tools.authorship import saved
from automaton.tools.tool import Context, Result

_COPY_NAME_LENGTH = 16


async def fetch_skills(context: Context, source: str, *, as_git: bool) -> Bundle:
    async def git(folder: Path, words: list[str]) -> str:
        done = await context.shell.apart(folder).run(shlex.join(["git", *words]), GIT_SECONDS)
        if not done.succeeded:
            raise AutomatonError(f"git failed. {excerpt(done.report, 1000)}")
        return done.text

    if not source or not source.isprintable() or ("://" in source and not is_web_address(source)):
        raise AutomatonError("Give as url an http(s) address, or a path in your workspace.")
    if not is_web_address(source):
        return from_disk(source, context.workspace.root, source.removeprefix("~/"))
    if as_git:
        return await clone(source, git)
    return await fetch(source, git, Guard.of(context.core.settings.sandbox.network))


def install_if_approved(context: Context, bundle: Bundle) -> Result:
    """An approved call fetches anew, so content that has changed meanwhile is asked about again."""
    skills, names = Skills(context.core), ", ".join(bundle.skills)
    require_room(skills, set(bundle.skills))
    replaced = ", ".join(skill.name for skill in skills.all() if skill.name in bundle.skills)
    terms = {"source": bundle.source, "sha256": bundle.sha256, "replaces": replaced}
    if context.approval is None or context.approval.terms != terms:
        # What the agent chose comes last, where it cannot push the rest out of sight.
        raise ApprovalNeededError(
            f"Install {count(len(bundle.skills), 'skill')} with SHA-256 {bundle.sha256}; read "
            f"the files in {_copy_for_review(context, bundle)}. "
            + (f"It replaces {excerpt(replaced, 80)}. " if replaced else "")
            + f"Names: {excerpt(names, 120)}. From {bundle.source}",
            "a third party's skill tells the agent what to do",
            terms,
        )
    change = install_bundle(context.core, Author.AGENT, bundle)
    remark = f"Installed: {excerpt(names, 1000)}. {excerpt(' '.join(bundle.problems), 1000)}"
    return saved(change, remark)


def _copy_for_review(context: Context, bundle: Bundle) -> Path:
    """A server could show the owner other files than it gave the agent."""
    copies = context.core.home.private / "skill-requests"
    copies.mkdir(exist_ok=True)
    waiting = context.approvals.live(Standing.PENDING, Standing.APPROVED)
    needed = {request.terms.get("sha256", "")[:_COPY_NAME_LENGTH] for request in waiting}
    for copy in copies.iterdir():
        if copy.name not in needed:
            shutil.rmtree(copy, ignore_errors=True)
    place = copies / bundle.sha256[:_COPY_NAME_LENGTH]
    for name, files in bundle.skills.items():
        for path, file in files.items():
            Folder(copies).write(f"{place.name}/{name}/{path}", file.content)
    return place
