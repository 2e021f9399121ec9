"""Keeps one notice with the command that lets the installers reach their hosts.

The command replaces the whole setting. With a notice for each installer, the second would undo
the first.
"""

import re
import shlex
from collections.abc import Iterable

from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.notices import NoticeKind

_KEY = "refused_package_hosts"
# The owner's rule, and not an outage, which an installer may have overcome by trying again.
_BY_RULE = re.compile(r"(\S+) is (?:not among the hosts|a private or loopback address)")
# Anything else could add more to the setting than one host.
_HOST = re.compile(r"(?!(?:public|none)$)[\w.:-]+", re.ASCII)
_PACKAGE_FILE = re.compile(r"\.(?:whl|tgz)\b")
_SECOND_HOST = (
    "A second host may follow: an index can keep its files on another, and names that only once "
    "it may be asked."
)


def refused_hosts(refusals: Iterable[str]) -> list[str]:
    return sorted({found[1] for each in refusals if (found := _BY_RULE.match(each))})


def ask_owner(core: Core, installer: str, hosts: list[str], said: str) -> str:
    """Tell the owner which hosts `installer` lacks, and return the words for the model.

    Those leave out the command, since a stranger may read them and it lists the owner's hosts.
    """
    if not (hosts := list(filter(_HOST.fullmatch, hosts))):
        return "It asked for a host that sandbox.network cannot list."
    more = not _PACKAGE_FILE.search(said)
    _keep(core, _pending(core) | {installer: (hosts, more)})
    return (
        f"sandbox.network does not allow {', '.join(hosts)}. The owner has a notice with the "
        f"command that does, so try again once they have run it. {_SECOND_HOST * more}"
    ).strip()


def withdraw_request(core: Core, installer: str | None = None) -> None:
    """Drop what an installer that has succeeded asked for, and all once the setting has changed."""
    if core.database.recall(_KEY):
        _keep(core, {name: each for name, each in _pending(core).items() if name != installer})


def _pending(core: Core) -> dict[str, tuple[list[str], bool]]:
    """Give each installer's hosts, and whether more may follow, unless the owner has answered."""
    kept = core.database.recall(_KEY)
    return kept["pending"] if kept and kept["network"] == _network_with(core, []) else {}


def _keep(core: Core, pending: dict[str, tuple[list[str], bool]]) -> None:
    text = _notice(core, pending) if pending else None
    if text == (core.database.recall(_KEY) or {}).get("text"):
        return
    with core.database.transaction():
        core.notices.clear(_KEY)
        kept = {"network": _network_with(core, []), "pending": pending, "text": text}
        core.database.keep(_KEY, kept if text else None)
        if text:
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key=_KEY)


def _notice(core: Core, pending: dict[str, tuple[list[str], bool]]) -> str:
    lines = [
        f"The agent's {installer} packages need {', '.join(hosts)}."
        for installer, (hosts, _) in sorted(pending.items())
    ]
    setting = _network_with(core, [host for hosts, _ in pending.values() for host in hosts])
    lines.append(f"To allow that: `automaton config set sandbox.network {shlex.quote(setting)}`.")
    if any(more for _, more in pending.values()):
        lines.append(_SECOND_HOST)
    if "npm" in pending:
        lines.append("The agent can choose npm's hosts, so allow only those that you know.")
    return " ".join(lines)


def _network_with(core: Core, hosts: list[str]) -> str:
    guard = Guard.of(core.settings.sandbox.network).allowing(hosts)
    return ",".join(["public"] * guard.public + sorted(guard.listed))
