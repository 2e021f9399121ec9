"""`supervise`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from automaton.cli.common import HomeOption, show_error
from automaton.core.home import Home

app = typer.Typer()


@app.command()
def supervise(
    plan: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Create and configure it from the plan.json there."),
    ] = None,
    probe_port: Annotated[
        int | None, typer.Option(metavar="P", min=1, max=65_535, help="Answer /ready and /live.")
    ] = None,
    probe_host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to answer them.")
    ] = "127.0.0.1",
    start: Annotated[bool, typer.Option("--start", hidden=True)] = False,
    home: HomeOption = None,
) -> None:
    """Keep it running in a container. While it is stopped, this idles.

    \b
    Example:
      automaton supervise --probe-port 8401
    """
    from automaton.runtime.plan import Preparation
    from automaton.runtime.probes import answering
    from automaton.runtime.supervisor import Supervisor

    if start:
        return Preparation(Home.at(home), plan, show_error).start()
    supervisor = Supervisor(Home.at(home), plan, show_error)
    probes = {"/ready": supervisor.ready, "/live": supervisor.live}
    with answering(probe_host, probe_port, probes) if probe_port else nullcontext():
        supervisor.supervise()
