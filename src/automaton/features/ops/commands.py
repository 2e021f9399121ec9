"""Declares `doctor`, `metrics`, `autostart` and `notify`."""

from typing import Annotated, Literal

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import show, show_error, show_json, table
from automaton.commands.prompts import passphrase_for, read_hidden
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.features.ops.channels import (
    MOST_URL_CHARACTERS,
    USUAL_KINDS,
    Channels,
    ChannelView,
    parse_kinds,
)

NOTIFY = Group("notify", "Send notices to your phone, chat or mail.")
_NO_CHANNELS = "There are no channels. Add one with `automaton notify add`."


@command("doctor", changes=True)
def doctor(
    home: Home,
    skip_models: Annotated[
        bool, typer.Option("--skip-models", help="Call no model, and so spend nothing.")
    ] = False,
    as_json: bool = False,
) -> None:
    """Try all that the agent relies on. The report is safe to publish.

    \b
    Example:
      automaton doctor
    """
    from automaton.features.ops.doctor import examine, platform_line
    from automaton.runtime.checks import Verdict

    findings = []
    if not as_json:
        show(platform_line())
    for finding in examine(home, passphrase_for, call_models=not skip_models):
        findings.append(finding)
        if not as_json:
            show(f"{finding.verdict:<8} {finding.step}: {finding.detail}")
            if finding.mend:
                show(f"{'':<8} → {finding.mend}")
    failures = [finding.step for finding in findings if finding.verdict is Verdict.FAILED]
    if as_json:
        show_json({"ok": not failures, "platform": platform_line(), "steps": findings})
    if failures:
        raise AutomatonError(f"Failed: {', '.join(failures)}. The report says what to do.")


@command("metrics")
def metrics(core: Core) -> Shown[list[dict[str, object]]]:
    """Its figures for Prometheus. Set `metrics.port` to have the agent serve them.

    \b
    Example:
      automaton metrics > automaton.prom
    """
    from automaton.features.ops.metrics import AgentMetrics

    figures = AgentMetrics(core)
    return Shown(figures.samples(), figures.exposition().rstrip("\n"))


@command("autostart")
def autostart(
    core: Core,
    manager: Annotated[
        Literal["systemd", "launchd"] | None,
        typer.Argument(case_sensitive=False, help="systemd or launchd; else this system's."),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Put the files in place.")] = False,
    as_json: bool = False,
) -> None:
    """Keep it running across crashes and reboots. Shows or writes the service files.

    \b
    Example:
      automaton autostart --write
    """
    from automaton.features.ops import autostart

    chosen = manager or autostart.usual_manager()
    plan = autostart.plan(core.home, autostart.Manager(chosen))
    for caution in autostart.cautions(core):
        show_error(caution)
    if write:
        autostart.write(core, plan)
    if as_json:
        return show_json(plan)
    if write:
        show("\n".join(f"Wrote {path}." for path in plan.files))
        show("\n  ".join(["Turn it on with:", *plan.start]))
        return show("\n  ".join(["To undo that later:", *plan.remove]))
    for path, text in plan.files.items():
        # On standard error, so that a single file can be redirected as it is.
        show_error(f"# {path}")
        show(text)
    show_error("Add --write to put that in place.")


@command("notify add")
def add_channel(
    core: Core,
    url: Annotated[
        str | None, typer.Argument(help="An Apprise URL; else a hidden prompt or standard input.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="N", help="Else the URL's scheme.")] = None,
    kinds: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Kinds of notice, or all; else all but `message`."),
    ] = None,
) -> str:
    """Add a channel, which gets the notices from now on.

    \b
    Example:
      automaton notify add ntfy://my-secret-topic --name phone
      automaton notify add --kinds approval,death < url.txt
    """
    wanted = None if kinds is None else parse_kinds(kinds)
    if url is None:
        url = read_hidden("URL (not shown)", 2 * MOST_URL_CHARACTERS)
    added = Channels(core).add(url, name, wanted)
    return f"Added {added.name} ({added.service}). Try it: `automaton notify test {added.name}`."


@command("notify list")
def list_channels(core: Core) -> Shown[list[ChannelView]]:
    """Show the channels and how they fare, never their URLs.

    \b
    Example:
      automaton notify list
    """

    def row(view: ChannelView) -> tuple[object, ...]:
        kinds = "usual" if view.kinds == USUAL_KINDS else ",".join(view.kinds)
        return view.name, view.url, kinds, view.waiting, view.problem or ""

    views, headings = Channels(core).views(), ("Name", "URL", "Kinds", "Waiting", "Problem")
    return Shown(views, table(headings, map(row, views), empty=_NO_CHANNELS))


@command("notify remove")
def remove_channel(
    core: Core, name: Annotated[str, typer.Argument(help="From `automaton notify list`.")]
) -> str:
    """Forget a channel, and what waits for it.

    \b
    Example:
      automaton notify remove phone
    """
    Channels(core).remove(name)
    return f"Removed {name}."


@command("notify test")
def try_channels(
    core: Core,
    name: Annotated[str | None, typer.Argument(help="One channel; else all.")] = None,
) -> Shown[list[dict[str, object]]]:
    """Send a test notification now.

    \b
    Example:
      automaton notify test phone
    """
    from automaton.features.ops.apprise_sender import deliver
    from automaton.features.ops.notifier import trial_notification

    channels = Channels(core)
    chosen = channels.all() if name is None else [channels.find(name)]
    if not chosen:
        raise AutomatonError(_NO_CHANNELS)
    problems = {channel.name: deliver(channel.url, trial_notification(core)) for channel in chosen}
    failed = ", ".join(each for each, problem in problems.items() if problem)
    return Shown(
        [{"name": n, "delivered": not p, "problem": p} for n, p in problems.items()],
        "\n".join(f"{each}: {problem or 'delivered'}" for each, problem in problems.items()),
        f"Nothing reached {failed}. Check the URL and the service." if failed else None,
    )
