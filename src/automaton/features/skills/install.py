"""Fetches, writes, installs and removes skills, each as one change to `self/`."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import scratch_folder
from automaton.core.http import Http, HttpRequest, HttpResponse
from automaton.core.text import count, json_object, storable
from automaton.features.persona.public import Author, Change, Changes, File, SelfFolder
from automaton.features.skills.bundle import Bundle, digest, from_disk, from_file
from automaton.features.skills.format import SKILL_FILE, is_skill_file, skill_text, slug
from automaton.features.skills.library import MOST_SKILLS, Skill, Skills

GIT_SECONDS = 300
Git = Callable[[Path, list[str]], Awaitable[str]]
"""Runs git with these arguments in that folder, and returns what it printed."""

_MOST_REDIRECTS = 5
_FILE_SUFFIXES = (".md", ".zip", ".skill", ".tar", ".tar.gz", ".tgz")
# The address of a folder or a file as GitHub and GitLab show it.
_BROWSED = re.compile(r"(https?://[^/]+/[^/]+/[^/]+)(?:/-)?/(?:tree|blob)/([^/?#]+)/?([^?#]*).*")
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html)", re.IGNORECASE)

# Hidden, so that neither a source nor a tool can supply one.
_PIN = ".pin.json"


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


def write_skill(
    core: Core, changes: Changes, name: str, description: str, instructions: str
) -> Change | None:
    """Files that came with a skill of that name stay, but it is no longer the pinned one."""
    skills = Skills(core)
    require_room(skills, {name})
    old = skills.installed.get(name)
    path = (old and old.path) or f"{_vacant_folder(skills, name)}/{SKILL_FILE}"
    pin = f"{path.rpartition('/')[0]}/{_PIN}"
    texts = {path: skill_text(name, description, instructions), pin: None}
    return changes.write(f"Write the skill {name}", texts)


def install_bundle(core: Core, author: Author, bundle: Bundle) -> Change | None:
    """Replaces skills of the same names. Whoever installs it, it is outside text."""
    skills, folder = Skills(core), SelfFolder(core)
    require_room(skills, set(bundle.skills))
    wanted: dict[str, File | None] = {}
    for name, files in bundle.skills.items():
        old = skills.installed.get(name)
        place = (old and old.folder) or _vacant_folder(skills, name)
        wanted |= dict.fromkeys(folder.paths(place))
        wanted |= {f"{place}/{path}": file for path, file in files.items()}
        wanted[f"{place}/{_PIN}"] = _pin(bundle, files)
    names = list(bundle.skills)
    what = f"the skill {names[0]}" if len(names) == 1 else count(len(names), "skill")
    summary = storable(f"Install {what} from {bundle.source}")
    return Changes(core, author, tainted=True).put(summary, wanted)


def delete_skill(core: Core, changes: Changes, name: str) -> Change | None:
    """A broken skill goes by the name of its folder."""
    folder, place = SelfFolder(core), None
    try:
        place = Skills(core).find(name).folder
    except AutomatonError:
        if name not in folder.names_in("skills"):
            raise
        place = f"skills/{name}"
    if place is None:
        raise AutomatonError(f"{slug(name)} is built in. A skill of that name would replace it.")
    return changes.write(f"Remove the skill {slug(name)}", dict.fromkeys(folder.paths(place)))


def require_room(skills: Skills, names: set[str]) -> None:
    if len(skills.installed.keys() | names) > MOST_SKILLS:
        raise AutomatonError(f"That would make over {MOST_SKILLS} skills. Remove some first.")


def pin_of(core: Core, skill: Skill) -> dict[str, str]:
    """`source`, `sha256` and perhaps `commit`. Empty for a skill that was not installed."""
    with suppress(AutomatonError):
        if skill.folder:
            return json_object(SelfFolder(core).text(f"{skill.folder}/{_PIN}") or "")
    return {}


def _pin(bundle: Bundle, files: Mapping[str, File]) -> File:
    pin = {"source": storable(bundle.source), "commit": bundle.commit, "sha256": digest(files)}
    return File(json.dumps({key: value for key, value in pin.items() if value}).encode() + b"\n")


def _vacant_folder(skills: Skills, name: str) -> str:
    place = f"skills/{name}"
    for other in skills.installed.values():
        if f"{other.folder}/".lower().startswith(f"{place}/"):
            raise AutomatonError(f"self/{place} holds the skill {other.name}. Remove that first.")
    return place
