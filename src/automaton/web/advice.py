"""Turns the runtime's advice to run a command into the button or the page that does the same.

An agent's words can be quoted in such a text. So no button here pays or approves anything: advice
to do that only leads to the page that shows it in full.
"""

import re
from dataclasses import dataclass

from automaton.web.page import PAGES

# Such advice is for a relative's home, on which this page's buttons do not act.
_FOR_ANOTHER_AGENT = re.compile(r"^From the child |--home |on its host")


@dataclass(frozen=True)
class Advice:
    text: str
    is_code: bool = False
    href: str | None = None
    form: str | None = None
    """The id of a form in `layout.html`."""


_KERNEL = {
    r"approve \d+": Advice("Approve", href="/approvals"),
    r"deny \d+": Advice("Deny", href="/approvals"),
    r"approvals|proposals( \d+)?": Advice("Approvals", href="/approvals"),
    r"fund [\d.]+": Advice("Grant allowance", href="/money#funding"),
    "wallet show": Advice("its wallet's address", href="/money#funding"),
    "ledger": Advice("the ledger", href="/money#ledger"),
    "report": Advice("Money", href="/money"),
    "status": Advice("Overview", href="/"),
    "logs": Advice("Turns", href="/turns"),
    "notices": Advice("Notices", href="/notices"),
    "jobs": Advice("Jobs", href="/jobs"),
    "cancel": Advice("Cancel", href="/jobs"),
    "say --file": Advice("Attach", href="/chat"),
    "say --new|--new": Advice("Start afresh", href="/chat"),
    "--budget": Advice("its budget", href="/chat"),
    'say "go on"': Advice("Go on", form="do-go-on"),
    "resume": Advice("Resume", form="do-resume"),
    "stop": Advice("Stop", form="do-stop"),
}


def pieces(text: str) -> list[Advice]:
    """Split a text at the commands in its backticks."""
    if text.count("`") % 2:
        return [Advice(text)]
    ours = not _FOR_ANOTHER_AGENT.search(text)
    return [
        (ours and _control_for(piece)) or Advice(piece, is_code=True) if n % 2 else Advice(piece)
        for n, piece in enumerate(text.split("`"))
    ]


def in_words(text: str) -> str:
    """Name the buttons and pages in plain text. Other commands keep their backticks."""
    return "".join(f"`{each.text}`" if each.is_code else each.text for each in pieces(text))


def _control_for(command: str) -> Advice | None:
    of_features = {
        rf"{word}( \d+)?": Advice(page.name.capitalize(), href=f"/{page.name}")
        for pages in PAGES
        for page in pages
        for word in page.commands
    }
    words = command.removeprefix("automaton ")
    if words == command and not command.startswith(("say ", "--")):
        return None  # A setting or a tool may have a command's name.
    fitting = (each for form, each in (_KERNEL | of_features).items() if re.fullmatch(form, words))
    return next(fitting, None)
