"""`doctor`, `metrics` and `autostart`."""

import typer

from automaton.cli.common import HomeOption, open_core, show

app = typer.Typer()


@app.command()
def metrics(home: HomeOption = None) -> None:
    """Its figures for Prometheus. Set `metrics.port` to have the agent serve them.

    \b
    Example:
      automaton metrics > automaton.prom
    """
    from automaton.owner.metrics import exposition

    show(exposition(open_core(home)).rstrip("\n"))
