"""Asks for what must not be seen: passphrases, keys and URLs."""

import os
import re
import sys
import termios

import typer

from automaton.commands.output import interactive, show
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.money.keys import PASSPHRASE_VARIABLE, Keyring

_HOW = f"Set {PASSPHRASE_VARIABLE}, or use a terminal."
# A JSON file or a PEM whose end has not come.
_UNFINISHED_KEY = re.compile(r"\s*\{[^}]*$|(?!.*END [A-Z ]*PRIVATE KEY).*-----BEGIN", re.DOTALL)


class NoPassphraseError(AutomatonError):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs its passphrase. {_HOW}")


def read_hidden(label: str, most: int) -> str:
    """Read from a prompt, or else at most so many characters of standard input."""
    if sys.stdin.isatty():
        return str(typer.prompt(label, hide_input=True, err=True))
    return sys.stdin.read(most)


def read_key() -> str:
    return read_hidden("Key", 0) if sys.stdin.isatty() else sys.stdin.readline(8192)


def read_signing_key() -> str:
    """Read a private key that may have several lines, of which a usual prompt takes one."""
    if not sys.stdin.isatty():
        return sys.stdin.read(8192)
    usual, hidden = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    hidden[3] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, hidden)
    try:
        typer.echo("Key: ", nl=False, err=True)
        typed = line = sys.stdin.readline()
        while line and _UNFINISHED_KEY.match(typed):
            typed += (line := sys.stdin.readline())
        return typed
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, usual)
        typer.echo(err=True)


def passphrase_for(core: Core) -> str | None:
    """Take the key's passphrase from the environment, or ask if the key is encrypted."""
    if passphrase := os.environ.get(PASSPHRASE_VARIABLE):
        return passphrase
    return _ask("The key's passphrase") if interactive() and Keyring(core).encrypted else None


def backups_passphrase() -> str:
    if passphrase := os.environ.get(PASSPHRASE_VARIABLE) or _ask("The backup's passphrase"):
        return passphrase
    raise NoPassphraseError("The backup")


def new_passphrase(what: str = "the key") -> str | None:
    return os.environ.get(PASSPHRASE_VARIABLE) or _ask(f"A passphrase for {what}", twice=True)


def passphrase_to_encrypt() -> str:
    if passphrase := new_passphrase():
        return passphrase
    raise InputError(f"--encrypt needs a passphrase. {_HOW}")


def show_made_passphrase(passphrase: str) -> None:
    show(f"{PASSPHRASE_VARIABLE} was not set, so this passphrase was made for it: {passphrase}")


def _ask(question: str, *, twice: bool = False) -> str | None:
    if not interactive():
        return None
    return str(typer.prompt(question, hide_input=True, confirmation_prompt=twice))
