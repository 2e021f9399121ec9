"""Declares `fleet` and `supervise`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    YesOption,
    confirm,
    show,
    show_error,
    show_json,
    show_table,
)
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.text import count
from automaton.runtime.views import state_remark

if TYPE_CHECKING:
    from automaton.plugins.fleet.fleet import Fleet, MemberSummary, Total, Unreached


app = typer.Typer()
fleet = typer.Typer(help="Many agents at once, here or in Kubernetes.", no_args_is_help=True)
Folders = Annotated[list[Path] | None, typer.Argument(help="Homes, or folders that hold homes.")]
NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", metavar="NS", help="The agents of this namespace.")
]
ContextOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A kubeconfig context other than the current.")
]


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
    from automaton.plugins.fleet.plan import Preparation
    from automaton.plugins.fleet.supervisor import Supervisor, answering

    if start:
        return Preparation(Home.at(home), plan, show_error).start()
    supervisor = Supervisor(Home.at(home), plan, show_error)
    probes = {"/ready": supervisor.ready, "/live": supervisor.live}
    with answering(probe_host, probe_port, probes) if probe_port else nullcontext():
        supervisor.supervise()


app.add_typer(fleet, name="fleet")


@fleet.command()
def status(
    folders: Folders = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Each agent's state, balance, burn, profit and pending approvals.

    \b
    Example:
      automaton fleet status ~/agents --namespace agents
    """
    from automaton.plugins.fleet.fleet import totals

    seen = _find(folders, namespace, context, home).look()
    sums = totals(seen.reached)
    if as_json:
        show_json({"agents": seen.reached, "totals": sums, "unreached": seen.unreached})
    elif seen.reached:
        labels = {"real": "Total", "play": "Total, play"}
        rows = [
            *(
                ("· " * each.is_child + each.name, _state(each), *_figures(each), each.place)
                for each in seen.reached
            ),
            *(
                (labels[kind], count(total.agents, "agent"), *_figures(total), "")
                for kind, total in sums.items()
                if total.agents
            ),
        ]
        headings = ("Name", "State", "Balance", "Burn a day", "Profit", "Approvals", "Place")
        show_table(headings, rows, empty="")
    _fail_for(seen.unreached)


@fleet.command()
def pause(
    folders: Folders = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pause them all, and name any that was not reached.

    \b
    Example:
      automaton fleet pause ~/agents
    """
    _switch(_find(folders, namespace, context, home), Control.PAUSED, as_json)


@fleet.command()
def stop(
    folders: Folders = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop them all, and name any that was not reached.

    \b
    Example:
      automaton fleet stop --namespace agents
    """
    _switch(_find(folders, namespace, context, home), Control.STOPPED, as_json)


@fleet.command()
def resume(
    folders: Folders = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    yes: YesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Lift every pause and stop. A retired agent stays retired.

    \b
    Example:
      automaton fleet resume ~/agents --yes
    """
    agents = _find(folders, namespace, context, home)
    confirm("Resume them all, also any that you paused or stopped on its own?", yes=yes)
    _switch(agents, Control.ACTIVE, as_json)


def _find(
    folders: list[Path] | None, namespace: str | None, context: str | None, home: Path | None
) -> "Fleet":
    from automaton.plugins.fleet.fleet import Fleet

    return Fleet.find(folders or [], namespace, context, usual=Home.at(home))


def _switch(agents: "Fleet", position: Control, as_json: bool) -> None:
    from automaton.plugins.fleet.fleet import COMMANDS

    outcome = agents.switch(position)
    if as_json:
        show_json(outcome)
    else:
        show(f"The {COMMANDS[position]} reached {count(len(outcome.reached), 'agent')}.")
    _fail_for(outcome.unreached)


def _fail_for(unreached: Sequence["Unreached"]) -> None:
    for each in unreached:
        show_error(f"Not reached: {each.place}. {each.reason}")
    if unreached:
        raise typer.Exit(1)


def _state(agent: "MemberSummary") -> str:
    return agent.state + state_remark(agent.control, running=agent.process_running)


def _figures(of: "MemberSummary | Total") -> tuple[object, ...]:
    return of.balance, of.burn_per_day, of.profit, of.pending_approvals
