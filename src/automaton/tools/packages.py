"""Installing libraries. The workspace is a command's home, so later commands find them there."""

import shlex
from typing import Annotated

from pydantic import Field

from automaton.core.errors import AutomatonError
from automaton.policy.engine import Risk
from automaton.tools.tool import Context, Effect, Result, tool

_SECONDS = 600
_NOT_FOUND = 127
Package = Annotated[str, Field(min_length=1, max_length=500)]


@tool("computer", Risk.CAUTION)
async def install_python_package(context: Context, package: Package) -> Result:
    """Install one package with pip, as in "requests" or "numpy==2.1", for your later commands."""
    return await _install(
        context,
        package,
        present="python3 -c 'import pip'",
        install="python3 -m pip install --user --no-input --no-cache-dir --progress-bar off",
        missing="python3 with pip (on Debian, python3-pip)",
    )


@tool("self_mod", Risk.CAUTION)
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
    done = await context.shell.run(f"{check}; {install} -- {shlex.quote(package)}", _SECONDS)
    if done.exit_status == _NOT_FOUND and not done.output:
        raise AutomatonError(f"This machine lacks {missing}. Ask your owner to install it.")
    if not done.succeeded:
        raise AutomatonError(f"{package} was not installed. {done.report}")
    # The last line says what was installed; the rest is progress.
    return Result(done.text.strip().rpartition("\n")[2] or "Installed.", Effect.CHANGED)


TOOLS = (install_python_package, install_npm_package)
