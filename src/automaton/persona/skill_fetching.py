"""Fetches skills from a URL: a file, an archive or a git repository."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError
from automaton.core.http import Http, Request, Response
from automaton.core.scratch import scratch_folder
from automaton.persona.skill_bundle import Bundle, from_disk, from_file
from automaton.persona.skill_format import is_skill_file, slug

GIT_SECONDS = 300
Git = Callable[[Path, list[str]], Awaitable[str]]
"""Runs git with these arguments in that folder, and returns what it printed."""

_MOST_REDIRECTS = 5
_FILE_SUFFIXES = (".md", ".zip", ".skill", ".tar", ".tar.gz", ".tgz")
# The address of a folder or a file as GitHub and GitLab show it.
_BROWSED = re.compile(r"(https?://[^/]+/[^/]+/[^/]+)(?:/-)?/(?:tree|blob)/([^/?#]+)/?([^?#]*).*")
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html)", re.IGNORECASE)


def is_web_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


async def fetch(url: str, git: Git, guard: Guard | None) -> Bundle:
    """Without a `guard`, the owner chose the URL."""
    try:
        path = unquote(urlsplit(url).path).rstrip("/")
    except ValueError:
        raise AutomatonError(f"{url[:200]!r} is not a URL.") from None
    if is_web_address(url) and not path.endswith(".git") and not _BROWSED.fullmatch(url):
        response = await _download(url, guard)
        if response.ok and response.body and not _WEB_PAGE.match(response.body):
            return from_file(without_login(url), response.body, path)
        if path.lower().endswith(_FILE_SUFFIXES):
            answer = "a web page or nothing" if response.ok else f"status {response.status}"
            raise AutomatonError(f"{without_login(url)} answers with {answer}. Give the raw file.")
    return await clone(url, git)


async def clone(url: str, git: Git) -> Bundle:
    """`URL#REF` names a branch, a tag or a commit."""
    repository, _, ref = url.partition("#")
    inside = ""
    if browsed := _BROWSED.fullmatch(url):
        repository, ref, inside = browsed[1], unquote(browsed[2]), unquote(browsed[3])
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
        return replace(from_disk(without_login(url), root / name, inside), commit=commit)


def without_login(url: str) -> str:
    """The source is kept where the agent can read it, so a password or a token must not be."""
    return re.sub(r"(?<=://)[^/]*@|\?[^#]*", "", url)


async def _download(url: str, guard: Guard | None) -> Response:
    http = Http()
    for _ in range(_MOST_REDIRECTS + 1):
        response = await http.send(Request("GET", url), guard)
        if not (300 <= response.status < 400 and "location" in response.headers):
            return response
        try:
            url = urljoin(url, response.headers["location"])
        except ValueError:
            raise AutomatonError("The address redirects to something that is not a URL.") from None
    raise AutomatonError(f"The address redirects more than {_MOST_REDIRECTS} times.")
