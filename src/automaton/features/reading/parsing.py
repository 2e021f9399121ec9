"""Runs the parsers in the sandbox, and checks their answer, since a file may have taken over."""

import asyncio
import hashlib
import json
import os
import re
import shlex
import struct
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL
from typing import Literal, NamedTuple

from automaton.agent.pictures import Picture
from automaton.agent.readers import FileView
from automaton.agent.tool import Context, Resources
from automaton.core.errors import AutomatonError
from automaton.core.home import Home, scratch_folder
from automaton.core.text import Origin, excerpt, json_object, printable
from automaton.features.reading import parsers, worker
from automaton.features.reading.recent import Recent
from automaton.sandbox.confinement import Completed, HaltedError, SandboxError, checked_folders
from automaton.sandbox.vault import Secret, Vault, masked

MOST_INPUT_BYTES = 32 * 2**20
_SECONDS = 30
# So that every line fits a page, with a table's head before it.
_LONGEST_LINE = 7000
_LIBRARIES = {
    "text": ("w3lib", "frostwork"),
    "html": ("w3lib", "frostwork", "html_to_markdown"),
    "picture": ("PIL",),
    "pdf": ("pypdfium2", "pypdfium2_raw", "PIL"),
    "office": ("mammoth", "cobble", "html_to_markdown", "openpyxl", "et_xmlfile"),
}


class _PictureBytes(NamedTuple):
    content: bytes
    form: Literal["jpeg", "png"]
    width: int
    height: int


class _Parsed(NamedTuple):
    text: str
    picture: _PictureBytes | None


async def parse(
    resources: Resources, name: str, content: bytes, form: str, **options: str | int | None
) -> FileView:
    """Turn bytes into text and at most one picture. `options` are those of `Assignment`."""
    if len(content) > MOST_INPUT_BYTES:
        raise AutomatonError(
            f"{name} has {len(content):,} bytes, and at most {MOST_INPUT_BYTES // 2**20} MB are "
            "read. Split or shrink it with exec."
        )
    home, recent = resources.core.home, resources.component(Recent)
    task, secrets = json.dumps({"form": form, **options}), Vault(home).read()
    key = (task, hashlib.sha256(content).digest(), *(secret.value for secret in secrets))
    if (parsed := recent.get(_Parsed, key)) is None:
        done = await _run_worker(resources, _LIBRARIES[form], f"{task}\n".encode() + content)
        parsed = await asyncio.to_thread(_checked, name, done, secrets)
        recent.keep(
            key, parsed, sys.getsizeof(parsed.text) + len(done.output) * bool(parsed.picture)
        )
    if parsed.picture is None:
        return FileView(parsed.text)
    stranger = isinstance(resources, Context) and resources.origin is Origin.STRANGER
    return FileView(parsed.text, (Picture.keep(home, *parsed.picture, for_stranger=stranger),))


async def _run_worker(resources: Resources, libraries: tuple[str, ...], given: bytes) -> Completed:
    packages = [_package(name) for name in (parsers.__name__, *libraries)]
    # Not a virtual environment's copy, which finds its libraries by a file that is not shown.
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    program = Path(worker.__file__).resolve()
    search_path = list(dict.fromkeys(str(package.parent) for package in packages))
    shown = [python, program, *_python_folders(resources.core.home, search_path)]
    await _compile(packages)
    # -S: what a .pth file adds to the path is not shown.
    command = shlex.join([str(python), "-I", "-S", "-B", str(program), *search_path])
    with scratch_folder() as folder:
        return await resources.shell.run_own(
            f"exec {command}", folder, read_only=shown, timeout_seconds=_SECONDS, given=given
        )


@cache
def _package(name: str) -> Path:
    """Find a library's folder without importing it."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise AutomatonError(f"The library {name} is missing. The owner can reinstall automaton.")
    return Path(spec.origin).resolve().parent


def _python_folders(home: Home, search_path: list[str]) -> list[Path]:
    """List the folders of libraries, and refuse any that would show a home.

    Never a whole prefix: that may be `~/.local`, or a project with its `.env`.
    """
    base = Path(sys.base_prefix)
    own = {base / "lib", base / sys.platlibdir}
    if sysconfig.get_config_var("PYTHONFRAMEWORK"):  # On macOS it holds Python and nothing else.
        own = {base}
    try:
        return checked_folders(home, [*(str(each) for each in own if each.is_dir()), *search_path])
    except SandboxError as error:
        raise SandboxError(
            f"Nothing was read, because the parsers need Python's libraries. {error} The owner "
            "can install automaton elsewhere, as `uv tool install` does."
        ) from None


async def _compile(packages: list[Path]) -> None:
    """Compile libraries that have no bytecode, which imports nothing of them.

    uv installs none, and the sandbox cannot save any, so every file would wait for the compiler.
    """
    bare = [p for p in packages if not (p / "__pycache__").exists() and os.access(p, os.W_OK)]
    if bare:
        arguments = (sys.executable, "-I", "-m", "compileall", "-qq", *map(str, bare))
        compiler = await asyncio.create_subprocess_exec(*arguments, stdin=DEVNULL, env={})
        await compiler.wait()


def _checked(name: str, done: Completed, secrets: list[Secret]) -> _Parsed:
    if done.halted:
        raise HaltedError(f"{name} was not read, because {done.cut_short}.")
    if done.cut_short:
        raise AutomatonError(f"Reading {name} was ended: {done.cut_short}. Try a part of it.")
    line, _, rest = done.output.partition(b"\n")
    answer = json_object(line[:100])
    size = answer.get("picture_bytes")
    if not done.succeeded or type(size) is not int or not 0 <= size <= parsers.MOST_PICTURE_BYTES:
        said = masked(done.errors, secrets).decode(errors="replace").strip().rpartition("\n")[2]
        why = printable(excerpt(said, 200)) or f"exit status {done.exit_status}"
        raise AutomatonError(f"The parser failed on {name} ({why}). The file may be damaged.")
    # Masked before it is cut anywhere, or half a secret would pass.
    whole = masked(_unescaped(rest[size:], secrets), secrets)
    text = printable(whole[: parsers.MOST_TEXT_BYTES].decode(errors="replace"))
    if answer.get("refused"):
        raise AutomatonError(f"{name} {excerpt(text, 400)}")
    if len(whole) > parsers.MOST_TEXT_BYTES:
        text += f"\n[the rest is left out: the text is over {parsers.MOST_TEXT_BYTES // 2**20} MB]"
    return _Parsed(_folded(text), _measured(name, rest[:size]) if size else None)


def _unescaped(text: bytes, secrets: list[Secret]) -> bytes:
    """Take Markdown's backslashes out of secrets, which would hide them from the mask."""
    for value in (secret.value.encode() for secret in secrets):
        escaped = rb"\\?".join(re.escape(bytes([byte])) for byte in value)
        text = value.join(re.split(escaped, text))
    return text


def _folded(text: str) -> str:
    def pieces(line: re.Match[str]) -> str:
        return "\n".join(re.findall(f".{{1,{_LONGEST_LINE}}}", line[0]))

    return re.sub(f"(?m)^.{{{_LONGEST_LINE},}}", pieces, text)


def _measured(name: str, content: bytes) -> _PictureBytes:
    """Take a picture's size from its own header, as a provider will, since the hold goes by it."""
    form: Literal["jpeg", "png"] = "png"
    width = height = 0
    with suppress(struct.error):
        if content.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
            width, height = struct.unpack_from(">II", content, 16)
        elif content.startswith(b"\xff\xd8"):
            form, at = "jpeg", 2
            while content[at : at + 2] in (b"\xff\xe0", b"\xff\xdb"):  # JFIF, and its tables.
                at += 2 + struct.unpack_from(">H", content, at + 2)[0]
            if content.startswith(b"\xff\xc0", at):
                height, width = struct.unpack_from(">HH", content, at + 5)
    if not all(0 < side <= parsers.LONGEST_SIDE for side in (width, height)):
        raise AutomatonError(f"The parser made no usable picture of {name}. It may be damaged.")
    return _PictureBytes(content, form, width, height)
