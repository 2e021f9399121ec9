"""What comes of a command, and who may attend to one while it runs."""

import asyncio
from dataclasses import dataclass
from typing import Protocol

from automaton.sandbox.link import Link

MOST_OUTPUT_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Completed:
    exit_status: int
    output: bytes
    """Standard output and, unless the command was given input, standard error, as written."""
    errors: bytes
    cut_short: str | None
    """What ended the command early, if anything did: a limit, or the owner's switch."""
    refusals: tuple[str, ...] = ()
    """Why the proxy turned requests down, if it did."""
    halted: bool = False
    """Whether it was the owner's switch that cut it short."""

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def succeeded(self) -> bool:
        return self.exit_status == 0 and not self.cut_short

    @property
    def report(self) -> str:
        """The output, with all else that the model should know."""
        notes = "".join(f"\n[network: {reason}]" for reason in self.refusals)
        if self.cut_short:
            return f"{self.text}{notes}\n[ended: {self.cut_short}]".lstrip()
        status = f"[exit {self.exit_status}]\n" if self.exit_status else ""
        return status + self.text + notes


class Resident(Protocol):
    """Looks after a command that runs for long, and takes its output as it comes."""

    def linked(self, link: Link) -> None: ...

    async def printed(self, output: bytes) -> None: ...


class Peer(Protocol):
    """Talks with a command over its standard input and output, for as long as that runs."""

    def connected(self, stdin: asyncio.StreamWriter) -> None: ...

    def heard(self, output: bytes) -> None: ...
