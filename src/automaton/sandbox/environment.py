"""What a command finds in its environment. Nothing comes from the runtime's own."""

from pathlib import Path

from automaton.sandbox.confinement import SEARCH_PATH, Confinement
from automaton.sandbox.disk import largest_file_bytes

# As git's system settings, so that any identity that the agent sets comes first.
_GIT_DEFAULTS = """\
[user]
name = automaton
email = automaton@localhost
[http]
proxyAuthMethod = basic
"""


def prepare_environment(confinement: Confinement, scratch: Path) -> dict[str, str]:
    (scratch / ".gitconfig").write_text(_GIT_DEFAULTS)
    home = confinement.workspace
    return {
        **confinement.secrets,
        "PATH": ":".join(program_folders(home)),
        "HOME": str(home),
        "TMPDIR": str(scratch),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "GIT_TERMINAL_PROMPT": "0",
        # The system's Python is read-only here, so there is nothing to break.
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    }


def program_folders(workspace: Path) -> list[str]:
    """Installed programs come last, so that none replaces one of the system's."""
    return [*SEARCH_PATH.split(":"), f"{workspace}/.local/bin", f"{workspace}/node_modules/.bin"]


def prologue(confinement: Confinement) -> str:
    """Shell lines that run inside, where the scratch folder may have another name."""
    # Where the limit cannot be set, as on macOS, the supervisor still watches memory.
    limits = f"ulimit -c 0; ulimit -d {confinement.memory_mb * 1024} 2>/dev/null"
    # In blocks of 512 bytes. No one file can then take the disk's reserve.
    limits += f"; ulimit -f {largest_file_bytes(confinement.workspace) // 512} 2>/dev/null"
    return f'{limits}; export GIT_CONFIG_SYSTEM="$TMPDIR/.gitconfig"'
