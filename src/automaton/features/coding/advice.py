"""Points a command that lacks a package, or could not install one, to the tool that can."""

import json
import re
import shlex
import sys

from automaton.agent.command_advice import COMMAND_ADVICE
from automaton.agent.policy import DISPATCHER
from automaton.agent.tool import Context
from automaton.core.text import Origin
from automaton.features.coding.store import own_packages

# A dotted name is left out: its package is there, and lacks only that part.
_NO_MODULE = re.compile(
    r"(?:ModuleNotFoundError|python[\d.]*): No module named '?(\w+)(?:'|$)", re.MULTILINE
)
# The arguments end at the next command, or at a redirection.
_ARGUMENTS = r"""((?: +(?!\d>)(?:"[^"]*"|'[^']*'|[^\s;&|<>()"'])+)*)"""
_PIP = re.compile(rf"\bpip[\d.]* +(?:-\S+ +)*install\b{_ARGUMENTS}")
_NPM = re.compile(rf"\bnpm +(?:install|i|add)\b{_ARGUMENTS}")
# By its words, since a pipe into `tail` hides the exit status.
_PIP_FAILED = re.compile(
    r"^(?:ERROR: (?!pip's dependency)|error: )|\b(?:pip[\d.]*|uv): (?:command )?not found"
    r"|No module named '?pip\b",
    re.MULTILINE,
)
_UNTRUSTED = re.compile(r"^npm \S+ code \w*(?:CERT|UNABLE_TO_VERIFY)", re.MULTILINE)
_SWITCH = re.compile(r"-[qUvD]+|--(?:quiet|user|upgrade|system|break-\S+|no-(?!binary)\S+|save\S*)")
_PACKAGE = re.compile(r"(?!.*\.(?:whl|gz|zip|tgz)$)(?:@[\w.-]+/)?\w[\w .,*+!<>=~^@\[\]-]{0,99}")
# Where the module's own name would fetch nothing, or somebody else's package.
_PACKAGE_OF = {
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "jwt": "pyjwt",
    "pptx": "python-pptx",
    "psycopg2": "psycopg2-binary",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


@COMMAND_ADVICE
def point_to_installer(context: Context, command: str, said: str) -> str | None:
    if pip := _PIP.search(command):
        if _PIP_FAILED.search(said):
            return f"Instead of pip, try {_call('python', _packages(pip[1]))}"
        if hidden := " ".join(_hidden_by_own(context, said)):
            return f"python3 still imports your earlier version. Use {_call('python', hidden)}"
    if (npm := _NPM.search(command)) and _UNTRUSTED.search(said):
        return f"The owner's certificates come with {_call('npm', _packages(npm[1]))}"
    missing = [name for name in _NO_MODULE.findall(said) if name not in sys.stdlib_module_names]
    if not missing:
        return None
    call = _call("python", _PACKAGE_OF.get(missing[-1], missing[-1]))
    return f"If that is a published package, whose name may differ: {call}"


def _call(kind: str, package: str) -> str:
    call = {"name": f"install_{kind}_package", "arguments": {"package": package}}
    return f"{DISPATCHER} {json.dumps(call)}"


def _packages(arguments: str) -> str:
    """Give the packages that an installer was asked for, unless files or options blur them."""
    try:
        words = [word for word in shlex.split(arguments) if not _SWITCH.fullmatch(word)]
    except ValueError:
        words = []
    return " ".join(words) if words and all(map(_PACKAGE.fullmatch, words)) else "<names>"


def _hidden_by_own(context: Context, said: str) -> list[str]:
    """List what pip has just installed in vain, since the agent's environment comes first."""
    installed = re.search(r"^Successfully installed (.+)", said, re.MULTILINE)
    if not installed or context.origin is Origin.STRANGER or context.shell.remote:
        return []
    own = dict(pin.split("==") for pin in own_packages(context.core).pins)
    new = (word.rpartition("-") for word in re.sub("_", "-", installed[1].lower()).split())
    return [f"{name}=={version}" for name, _, version in new if own.get(name, version) != version]
