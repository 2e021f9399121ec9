"""Runs git and the installers in the sandbox, since a repository or a package can run code."""

import re
import shlex
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.errors import AutomatonError
from automaton.core.text import Origin, excerpt
from automaton.features.coding.refused_hosts import ask_owner, refused_hosts, withdraw_request
from automaton.sandbox.confinement import Completed

_GIT_SECONDS = 300
_INSTALL_SECONDS = 600
_NOT_FOUND = 127
# Between a name or a version and the next name. Not before a number, nor within brackets.
_BETWEEN_PACKAGES = re.compile(r"(?<=[\w\]*])[\s,]+(?=[\w@])(?!v?\d+\b|[^\[]*\])")
# Anybody may have published a package by such a name.
_PROSE = {"and", "or", "install", "version", "latest"}
# By default npm takes 70 seconds to give up on a refused host or certificate.
_NPM_INSTALL = (
    'npm install --prefix "$HOME" --cache "$TMPDIR/npm" --no-audit --no-fund '
    "--fetch-retry-mintimeout 200 --fetch-retry-maxtimeout 2000"
)
_TRUSTING_INPUT = (
    'export NODE_EXTRA_CA_CERTS="$TMPDIR/authorities.pem"; cat >"$NODE_EXTRA_CA_CERTS"'
)
GitArgument = Annotated[str, Field(min_length=1, max_length=4096)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]*$")]
Package = Annotated[str, Field(min_length=1, max_length=500)]


@tool("git", Risk.SAFE, OpenTo.SUBTASKS)
async def git_status(context: Context, path: GitArgument = ".") -> Result:
    """The branch and changed files of a repository in your workspace."""
    return Result(await _git(context, path, "status", "--short", "--branch"), Effect.OBSERVED)


@tool("git", Risk.SAFE, OpenTo.SUBTASKS)
async def git_diff(context: Context, path: GitArgument = ".", staged: bool = False) -> Result:
    """Changes that are not staged, or those that are."""
    changes = await _git(context, path, "diff", *(["--staged"] if staged else []))
    return Result(changes or "No changes.", Effect.OBSERVED)


@tool("git", Risk.SAFE, OpenTo.SUBTASKS)
async def git_log(
    context: Context, path: GitArgument = ".", limit: Annotated[int, Field(ge=1, le=1000)] = 10
) -> Result:
    """The latest commits."""
    history = await _git(context, path, "log", f"--max-count={limit}", "--format=%h %as %an: %s")
    return Result(history, Effect.OBSERVED)


@tool(
    "git",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    cues="commit change|work|git|repo|push|message|it|everything",
)
async def git_commit(
    context: Context,
    message: Annotated[str, Field(min_length=1)],
    path: GitArgument = ".",
    add_all: bool = True,
) -> Result:
    """Commit every change, or with add_all false only what is staged."""
    if add_all:
        await _git(context, path, "add", "--all")
    return Result(await _git(context, path, "commit", f"--message={message}"), Effect.CHANGED)


@tool(
    "git", Risk.CAUTION, OpenTo.SUBTASKS, cues="push branch|origin|remote|commit|github|repo|main"
)
async def git_push(
    context: Context,
    path: GitArgument,
    remote: GitArgument = "origin",
    branch: GitArgument = "HEAD",
    secret: VariableName = "",
) -> Result:
    """Push a branch, by default the current one, over HTTPS. secret names your access token."""
    output = await _git(context, path, "push", "--", remote, branch, secret=secret)
    return Result(output, Effect.CHANGED)


@tool(
    "git", Risk.CAUTION, OpenTo.SUBTASKS, cues="branch new|create|switch|make|delete|checkout|start"
)
async def git_branch(
    context: Context,
    path: GitArgument,
    action: Literal["list", "create", "checkout", "delete"],
    branch_name: str = "",
) -> Result:
    """List branches, create one and switch to it, switch to one, or delete a merged one."""
    if action == "list":
        return Result(await _git(context, path, "branch", "--all") or "None.", Effect.OBSERVED)
    if not branch_name or branch_name.startswith("-"):
        raise AutomatonError(f"To {action} a branch, give a branch_name with no leading dash.")
    arguments = {
        "create": ("switch", "--create"),
        "checkout": ("switch",),
        "delete": ("branch", "--delete"),
    }[action]
    return Result(await _git(context, path, *arguments, branch_name), Effect.CHANGED)


@tool(
    "git",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    cues="clone, repo|repository|check_out|grab http*, github.com|gitlab.com code|source|fix|test",
)
async def git_clone(
    context: Context,
    url: GitArgument,
    path: GitArgument,
    depth: Annotated[int, Field(ge=0)] = 0,
    secret: VariableName = "",
) -> Result:
    """Clone over HTTPS into your workspace. secret names your access token, if it needs one."""
    shallow = [f"--depth={depth}"] if depth else []
    output = await _git(
        context, ".", "clone", *shallow, "--", url, _expand_home(path), secret=secret
    )
    return Result(output, Effect.CHANGED)


async def _git(context: Context, path: str, *arguments: str, secret: str = "") -> str:
    # Through a helper, so that the token is neither on a command line nor kept in the repository.
    helper = f'!f() {{ echo username=x-access-token; echo "password=${secret}"; }}; f'
    login = ["-c", "credential.helper=", "-c", f"credential.helper={helper}"] if secret else []
    command = shlex.join(["git", "-C", _expand_home(path), *login, *arguments])
    done = await context.shell.run(command, _GIT_SECONDS, secrets=[secret] if secret else [])
    if done.exit_status == _NOT_FOUND:
        raise AutomatonError("git is not installed on this machine. Ask your owner for it.")
    if not done.succeeded:
        raise AutomatonError(f"git {arguments[0]} failed. {done.report}")
    return done.text


def _expand_home(path: str) -> str:
    """Turn `~` into the workspace, since no shell will expand it."""
    return f".{path[1:]}" if path == "~" or path.startswith("~/") else path


@tool(
    "computer",
    Risk.CAUTION,
    OpenTo.STRANGERS,
    cues="pip|pypi|pandas|numpy|matplotlib|scipy|scikit|seaborn|beautifulsoup*|pytest|flask, "
    "install !npm|node|javascript|typescript|skill|mcp",
)
async def install_python_package(context: Context, package: Package) -> Result:
    """Install Python packages, as in "requests" or "numpy==2.1 pandas", for your later commands."""
    # Here, so that an agent that installs nothing does not hold them in memory.
    from automaton.features.coding.building import checked_requirements
    from automaton.features.coding.environments import Environments

    wanted = checked_requirements(_several(package))
    environments = Environments(context.core, context.shell)
    if context.origin is Origin.STRANGER:
        added = await environments.install_apart(wanted, context.workspace)
    elif context.shell.remote:
        # No environment reaches the other machine, and the owner's mirror is not for it to know.
        done = await _install(
            context,
            wanted,
            present="python3 -c 'import pip'",
            install="PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 "
            "python3 -m pip install --user --no-input --no-cache-dir --progress-bar off",
            missing="python3 with pip (on Debian, python3-pip)",
        )
        return _outcome(package, done)
    else:
        added = await environments.install(*wanted)
    if not added:
        verb = "is" if len(wanted) == 1 else "are"
        return Result(f"{', '.join(wanted)} {verb} installed already.", Effect.OBSERVED)
    return Result(f"Installed {excerpt(', '.join(added), 1000)}.", Effect.CHANGED)


@tool("computer", Risk.CAUTION, OpenTo.STRANGERS, cues="npm, install node|javascript|typescript")
async def install_npm_package(context: Context, package: Package) -> Result:
    """Install packages with npm, as in "zod" or "zod@3 express", for your later commands."""
    from automaton.features.coding.mirror import npm_authorities

    # Another machine has its own network and its own authorities.
    local = not context.shell.remote
    authorities = npm_authorities() if local else b""
    # So that the guard also answers for a registry on loopback, and says why it refuses.
    steps = ["unset no_proxy NO_PROXY"] * local + [_TRUSTING_INPUT] * bool(authorities)
    done = await _install(
        context,
        _several(package),
        present="command -v npm",
        install="; ".join([*steps, _NPM_INSTALL]),
        missing="npm (on Debian, nodejs and npm)",
        given=authorities or None,
    )
    # A stranger chooses npm's hosts, and must not put them before the owner.
    if local and context.origin is not Origin.STRANGER:
        if done.succeeded:
            withdraw_request(context.core, "npm")
        elif hosts := refused_hosts(done.refusals):
            asked = ask_owner(context.core, "npm", hosts, done.text)
            raise AutomatonError(f"{package} was not installed. {asked}")
    return _outcome(package, done)


def _several(text: str) -> list[str]:
    """Split a list of packages at its spaces and commas, and keep `a[b,c] >= 2, < 3` whole."""
    packages = _BETWEEN_PACKAGES.split(text.strip().rstrip(","))
    if len(packages) > 1 and (words := _PROSE.intersection(packages)):
        raise AutomatonError(f"Give only the packages, without {min(words)!r}.")
    return packages


async def _install(
    context: Context,
    packages: Sequence[str],
    *,
    present: str,
    install: str,
    missing: str,
    given: bytes | None = None,
) -> Completed:
    if not packages[0] or packages[0].startswith("-"):
        raise AutomatonError("Give the packages' names, with no options.")
    check = f"{present} >/dev/null 2>&1 || exit {_NOT_FOUND}"
    done = await context.shell.run(
        f"{check}; {install} -- {shlex.join(packages)} 2>&1", _INSTALL_SECONDS, given
    )
    if done.exit_status == _NOT_FOUND and not done.output:
        raise AutomatonError(f"This machine lacks {missing}. Ask your owner to install it.")
    return done


def _outcome(package: str, done: Completed) -> Result:
    if not done.succeeded:
        raise AutomatonError(f"{package} was not installed. {done.report}")
    # The last line says what was installed; the rest is progress.
    return Result(done.text.strip().rpartition("\n")[2] or "Installed.", Effect.CHANGED)


TOOLS = (
    git_status,
    git_diff,
    git_log,
    git_commit,
    git_push,
    git_branch,
    git_clone,
    install_python_package,
    install_npm_package,
)
