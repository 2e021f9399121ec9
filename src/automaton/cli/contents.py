"""Where each command stands in the help, and which module of this package has it."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Start": {"demo": "create", "init": "create", "run": "life"},
    "Watch and talk": {
        "status": "watch",
        "web": "web",
        "say": "talk",
        "chat": "talk",
        "jobs": "talk",
        "logs": "watch",
        "notices": "watch",
        "audit": "watch",
    },
    "Decide and halt": {
        "approvals": "approvals",
        "approve": "approvals",
        "deny": "approvals",
        "cancel": "talk",
        "pause": "life",
        "resume": "life",
        "stop": "life",
    },
    "Money": {
        "fund": "money",
        "report": "money",
        "ledger": "money",
        "wallet": "wallet",
        "reconcile": "wallet",
        "withdraw": "wallet",
        "retire": "wallet",
        "practice": "practice",
    },
    "Selling": {"services": "shop", "orders": "shop", "ports": "shop"},
    "What it knows and is": {
        "memory": "memory",
        "skills": "skills",
        "soul": "soul",
        "constitution": "oversight",
        "changes": "oversight",
        "revert": "oversight",
        "proposals": "oversight",
    },
    "Other agents": {
        "children": "family",
        "messages": "messages",
        "identity": "identity",
        "screen": "screen",
    },
    "Set up": {
        "config": "settings",
        "key": "settings",
        "secrets": "secrets",
        "mcp": "mcp",
        "conway": "conway",
    },
    "Operate": {
        "doctor": "operating",
        "autostart": "operating",
        "notify": "notify",
        "metrics": "operating",
        "supervise": "supervise",
        "fleet": "fleet",
    },
    "Back up and move": {
        "backup": "backup",
        "restore": "backup",
        "close-order": "backup",
        "import": "importing",
    },
}
_HIDDEN = {"kin": "family"}
MODULES = {name: module for each in (*SECTIONS.values(), _HIDDEN) for name, module in each.items()}


class InSections(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for name in MODULES if name in self.commands]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, MODULES))
        room = formatter.width - width - len("    ")
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(room)) for n in names]
                )
