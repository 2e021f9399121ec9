"""Fetches a bundle of skills from a URL, a git repository or a path.

The agent reaches only its workspace and what the sandbox's network allows. What the owner names
may be anywhere.
"""

import asyncio
import os
import re
import shlex
import subprocess
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError
from automaton.core.home import Home, expanded, scratch_folder
from automaton.core.http import Http, HttpRequest, HttpResponse
from automaton.core.proxies import variables_for_programs
from automaton.core.text import excerpt
from automaton.features.skills.bundle import Bundle, from_disk, from_file
from automaton.features.skills.format import is_skill_file, slug

if TYPE_CHECKING:
    from automaton.agent.tool import Context

_GIT_SECONDS = 300
Git = Callable[[Path, list[str]], Awaitable[str]]
"""Runs git with these arguments in that folder, and returns what it printed."""

_MOST_REDIRECTS = 5
_FILE_SUFFIXES = (".md", ".zip", ".skill", ".tar", ".tar.gz", ".tgz")
# The address of a folder or a file as GitHub and GitLab show it.
_BROWSER_URL = re.compile(
    r"(https?://[^/]+/[^/]+/[^/]+)(?:/-)?/(?:tree|blob)/([^/?#]+)/?([^?#]*).*"
)
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html)", re.IGNORECASE)
_REMOTE = re.compile(r"(https?|ssh|git)://|\w[\w.-]*@\w[\w.-]*:", re.IGNORECASE)


async def fetch_for_agent(context: "Context", source: str, *, as_git: bool) -> Bundle:
    async def git(folder: Path, arguments: list[str]) -> str:
        done = await context.shell.apart(folder).run(shlex.join(["git", *arguments]), _GIT_SECONDS)
        if not done.succeeded:
            raise AutomatonError(f"git failed. {excerpt(done.report, 1000)}")
        return done.text

    if not source or not source.isprintable() or ("://" in source and not _is_web_address(source)):
        raise AutomatonError("Give as url an http(s) address, or a path in your workspace.")
    if not _is_web_address(source):
        return from_disk(source, context.workspace.root, source.removeprefix("~/"))
    if as_git:
        return await _clone(source, git)
    return await _fetch(source, git, Guard.of(context.core.settings.sandbox.network))


async def fetch_for_owner(home: Home, source: str) -> Bundle:
    if _REMOTE.match(source):
        return await _fetch(source, _git_on_host, None)
    is_url = source.startswith("file://")
    given = expanded(unquote(urlsplit(source).path) if is_url else source).absolute()
    if not source or not os.path.lexists(given):
        raise AutomatonError(f"There is no {source!r}. Give a folder, a file or a URL.")
    workspace = home.workspace.resolve()
    # The agent writes there, so its links are not followed and its repositories are only files.
    for above in reversed((given, *given.parents)):
        if (real := above.resolve()).is_relative_to(workspace):
            return from_disk(str(given), workspace, str(real / given.relative_to(above)))
    path = given.resolve()
    is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
    if is_bare or (is_url and (path / ".git").exists()):
        return await _clone(source if is_url else path.as_uri(), _git_on_host)
    root = path if path.is_dir() else path.parent
    return from_disk(str(path), root, str(path), avoiding=home.root)


async def _fetch(url: str, git: Git, guard: Guard | None) -> Bundle:
    """Download a file, or else clone a repository. With no `guard`, the owner chose the URL."""
    try:
        path = unquote(urlsplit(url).path).rstrip("/")
    except ValueError:
        raise AutomatonError(f"{url[:200]!r} is not a URL.") from None
    if _is_web_address(url) and not path.endswith(".git") and not _BROWSER_URL.fullmatch(url):
        response = await _download(url, guard)
        if response.ok and response.body and not _WEB_PAGE.match(response.body):
            return from_file(_without_credentials(url), response.body, path)
        if path.lower().endswith(_FILE_SUFFIXES):
            answer = "a web page or nothing" if response.ok else f"status {response.status}"
            raise AutomatonError(
                f"{_without_credentials(url)} answers with {answer}. Give the raw file."
            )
    return await _clone(url, git)


async def _clone(url: str, git: Git) -> Bundle:
    """Fetch one commit of a repository. `URL#REF` names a branch, a tag or a commit."""
    repository, _, ref = url.partition("#")
    inside = ""
    if browser_url := _BROWSER_URL.fullmatch(url):
        repository, ref, inside = browser_url[1], unquote(browser_url[2]), unquote(browser_url[3])
    if not re.fullmatch(r"(\w[\w./-]*)?", ref):
        raise AutomatonError(f"{ref[:100]!r} is not the name of a branch, a tag or a commit.")
    if is_skill_file(Path(inside).name):
        inside = str(Path(inside).parent)
    # A skill at the top with no name of its own takes this one.
    name = slug(repository.rstrip("/").rpartition("/")[2].removesuffix(".git")) or "skill"
    with scratch_folder() as root:
        await git(root, ["init", "--quiet", "--template=", "--", name])
        within = ["-C", name, "-c", "core.hooksPath=/dev/null", "-c", "core.autocrlf=false"]
        await git(root, [*within, "fetch", "--quiet", "--depth=1", "--", repository, ref or "HEAD"])
        await git(root, [*within, "checkout", "--quiet", "FETCH_HEAD"])
        commit = (await git(root, [*within, "rev-parse", "HEAD"])).split()[-1]
        return replace(from_disk(_without_credentials(url), root / name, inside), commit=commit)


async def _download(url: str, guard: Guard | None) -> HttpResponse:
    http = Http()
    for _ in range(_MOST_REDIRECTS + 1):
        response = await http.send(HttpRequest("GET", url), guard)
        if not (300 <= response.status < 400 and "location" in response.headers):
            return response
        try:
            url = urljoin(url, response.headers["location"])
        except ValueError:
            raise AutomatonError("The address redirects to something that is not a URL.") from None
    raise AutomatonError(f"The address redirects more than {_MOST_REDIRECTS} times.")


async def _git_on_host(folder: Path, arguments: list[str]) -> str:
    # Run from a git hook, these would point at the owner's own repository.
    misleading = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in misleading}
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            ["git", *arguments],
            cwd=folder,
            env=environment | variables_for_programs() | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
    except FileNotFoundError:
        raise AutomatonError("git is not installed. Install it, or give a folder.") from None
    except subprocess.TimeoutExpired:
        raise AutomatonError(f"git did not finish in {_GIT_SECONDS} s.") from None
    if done.returncode:
        stderr = _without_credentials(excerpt(done.stderr.decode(errors="replace"), 400))
        raise AutomatonError(f"The repository cannot be fetched. git says: {stderr}")
    return done.stdout.decode(errors="replace")


def _is_web_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _without_credentials(url: str) -> str:
    """Remove any password or token, since the source is stored where the agent can read it."""
    return re.sub(r"(?<=://)[^/]*@|\?[^#]*", "", url)
