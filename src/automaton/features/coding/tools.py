"""Runs git and the installers in the sandbox, since a repository or a package can run code."""

import shlex
from typing import Annotated, Literal

from pydantic import Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.errors import AutomatonError
from automaton.core.text import Origin, excerpt

_GIT_SECONDS = 300
_INSTALL_SECONDS = 600
_NOT_FOUND = 127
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
    """Install one Python package, as in "requests" or "numpy==2.1", for your later commands."""
    # Here, so that an agent that installs nothing does not hold them in memory.
    from automaton.features.coding.building import checked_requirements
    from automaton.features.coding.environments import Environments

    [wanted] = checked_requirements([package])
    environments = Environments(context.core, context.shell)
    if context.origin is Origin.STRANGER:
        added = await environments.install_apart(wanted, context.workspace)
    elif context.shell.remote:
        # No environment reaches the other machine, and the owner's mirror is not for it to know.
        return await _install(
            context,
            wanted,
            present="python3 -c 'import pip'",
            install="PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 "
            "python3 -m pip install --user --no-input --no-cache-dir --progress-bar off",
            missing="python3 with pip (on Debian, python3-pip)",
        )
    else:
        added = await environments.install(wanted)
    if not added:
        return Result(f"{wanted} is installed already.", Effect.OBSERVED)
    return Result(f"Installed {excerpt(', '.join(added), 1000)}.", Effect.CHANGED)


@tool("computer", Risk.CAUTION, OpenTo.STRANGERS, cues="npm, install node|javascript|typescript")
async def install_npm_package(context: Context, package: Package) -> Result:
    """Install one package with npm, as in "zod" or "zod@3", for your later commands."""
    return await _install(
        context,
        package,
        present="command -v npm",
        install='npm install --prefix "$HOME" --cache "$TMPDIR/npm" --no-audit --no-fund',
        missing="npm (on Debian, nodejs and npm)",
    )


async def _install(
    context: Context, package: str, *, present: str, install: str, missing: str
) -> Result:
    if package.lstrip().startswith("-"):
        raise AutomatonError("Give one package's name, with no options.")
    check = f"{present} >/dev/null 2>&1 || exit {_NOT_FOUND}"
    done = await context.shell.run(
        f"{check}; {install} -- {shlex.quote(package)}", _INSTALL_SECONDS
    )
    if done.exit_status == _NOT_FOUND and not done.output:
        raise AutomatonError(f"This machine lacks {missing}. Ask your owner to install it.")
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
