"""Declares `fleet` and `supervise`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import YesOption, confirm, show_error, table
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.text import count
from automaton.runtime.views import state_remark

if TYPE_CHECKING:
    from automaton.plugins.fleet.fleet import AgentSummary, Fleet, Total, Unreached


FLEET = Group("fleet", "Many agents at once, here or in Kubernetes.")
Folders = Annotated[list[Path] | None, typer.Argument(help="Homes, or folders that hold homes.")]
NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", metavar="NS", help="The agents of this namespace.")
]
ContextOption = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", help="A kubeconfig context other than the current."),
]


@command("supervise")
def supervise(
    home: Home,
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
) -> None:
    """Keep it running in a container. While it is stopped, this idles.

    \b
    Example:
      automaton supervise --probe-port 8401
    """
    from automaton.plugins.fleet.plan import Provisioner
    from automaton.plugins.fleet.supervisor import Supervisor, serving_probes

    if start:
        return Provisioner(home, plan, show_error).start()
    supervisor = Supervisor(home, plan, show_error)
    probes = {"/ready": supervisor.ready, "/live": supervisor.live}
    with serving_probes(probe_host, probe_port, probes) if probe_port else nullcontext():
        supervisor.supervise()


@command("fleet status")
def status(
    home: Home,
    folders: Folders = None,
    namespace: NamespaceOption = None,
    kube_context: ContextOption = None,
) -> Shown[object]:
    """Each agent's state, balance, burn, profit and pending approvals.

    \b
    Example:
      automaton fleet status ~/agents --namespace agents
    """
    from automaton.plugins.fleet.fleet import totals

    results = _find(folders, namespace, kube_context, home).status()
    sums = totals(results.reached)
    labels = {"real": "Total", "play": "Total, play"}
    rows = [
        *(
            ("· " * each.is_child + each.name, _state(each), *_figures(each), each.place)
            for each in results.reached
        ),
        *(
            (labels[kind], count(total.agents, "agent"), *_figures(total), "")
            for kind, total in sums.items()
            if total.agents
        ),
    ]
    headings = ("Name", "State", "Balance", "Burn a day", "Profit", "Approvals", "Place")
    data = {"agents": results.reached, "totals": sums, "unreached": results.unreached}
    return _shown(data, table(headings, rows, empty=""), results.unreached)


@command("fleet pause")
def pause(
    home: Home,
    folders: Folders = None,
    namespace: NamespaceOption = None,
    kube_context: ContextOption = None,
) -> Shown[object]:
    """Pause them all, and name any that was not reached.

    \b
    Example:
      automaton fleet pause ~/agents
    """
    return _switch(_find(folders, namespace, kube_context, home), Control.PAUSED)


@command("fleet stop")
def stop(
    home: Home,
    folders: Folders = None,
    namespace: NamespaceOption = None,
    kube_context: ContextOption = None,
) -> Shown[object]:
    """Stop them all, and name any that was not reached.

    \b
    Example:
      automaton fleet stop --namespace agents
    """
    return _switch(_find(folders, namespace, kube_context, home), Control.STOPPED)


@command("fleet resume")
def resume(
    home: Home,
    folders: Folders = None,
    namespace: NamespaceOption = None,
    kube_context: ContextOption = None,
    yes: YesOption = False,
) -> Shown[object]:
    """Lift every pause and stop. A retired agent stays retired.

    \b
    Example:
      automaton fleet resume ~/agents --yes
    """
    agents = _find(folders, namespace, kube_context, home)
    confirm("Resume them all, also any that you paused or stopped on its own?", yes=yes)
    return _switch(agents, Control.ACTIVE)


def _find(
    folders: list[Path] | None, namespace: str | None, context: str | None, home: Home
) -> "Fleet":
    from automaton.plugins.fleet.fleet import Fleet

    return Fleet.find(folders or [], namespace, context, usual=home)


def _switch(agents: "Fleet", position: Control) -> Shown[object]:
    from automaton.plugins.fleet.fleet import COMMANDS

    results = agents.switch(position)
    text = f"The {COMMANDS[position]} reached {count(len(results.reached), 'agent')}."
    return _shown(results, text, results.unreached)


def _shown(data: object, text: str, unreached: Sequence["Unreached"]) -> Shown[object]:
    """Give each agent that was not reached an error of its own. The last fails the command."""
    errors = [f"Not reached: {each.place}. {each.reason}" for each in unreached]
    for error in errors[:-1]:
        show_error(error)
    return Shown(data, text, problem=errors[-1] if errors else None)


def _state(agent: "AgentSummary") -> str:
    return agent.state + state_remark(agent.control, running=agent.process_running)


def _figures(of: "AgentSummary | Total") -> tuple[object, ...]:
    return of.balance, of.burn_per_day, of.profit, of.pending_approvals
