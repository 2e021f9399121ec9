"""Declares `doctor`, `metrics`, `autostart` and `notify`."""

import sys
from typing import Annotated, Literal

import typer

from automaton.commands.output import (
    HomeOption,
    JsonOption,
    open_core,
    show,
    show_error,
    show_json,
    show_table,
)
from automaton.commands.prompts import passphrase_for, read_hidden
from automaton.core.errors import AutomatonError
from automaton.core.home import Home

app = typer.Typer()
commands = typer.Typer(help="Send notices to your phone, chat or mail.", no_args_is_help=True)
_NONE = "There are no channels. Add one with `automaton notify add`."


@app.command()
def doctor(
    skip_models: Annotated[
        bool, typer.Option("--skip-models", help="Call no model, and so spend nothing.")
    ] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try all that the agent relies on. The report is safe to publish.

    \b
    Example:
      automaton doctor
    """
    from automaton.features.ops.doctor import examine, platform_line
    from automaton.runtime.findings import Verdict

    findings = []
    if not as_json:
        show(platform_line())
    for finding in examine(Home.at(home), passphrase_for, call_models=not skip_models):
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


@app.command()
def metrics(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Its figures for Prometheus. Set `metrics.port` to have the agent serve them.

    \b
    Example:
      automaton metrics > automaton.prom
    """
    from automaton.features.ops.metrics import exposition, samples

    core = open_core(home)
    show_json(samples(core)) if as_json else show(exposition(core).rstrip("\n"))


@app.command()
def autostart(
    manager: Annotated[
        Literal["systemd", "launchd"] | None,
        typer.Argument(case_sensitive=False, help="systemd or launchd; else this system's."),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Put the files in place.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep it running across crashes and reboots. Shows or writes the service files.

    \b
    Example:
      automaton autostart --write
    """
    from automaton.features.ops import autostart

    core = open_core(home)
    chosen = manager or ("launchd" if sys.platform == "darwin" else "systemd")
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


app.add_typer(commands, name="notify")


@commands.command()
def add(
    url: Annotated[
        str | None, typer.Argument(help="An Apprise URL; else a hidden prompt or standard input.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="N", help="Else the URL's scheme.")] = None,
    kinds: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Kinds of notice, or all; else all but `message`."),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Add a channel, which gets the notices from now on.

    \b
    Example:
      automaton notify add ntfy://my-secret-topic --name phone
      automaton notify add --kinds approval,death < url.txt
    """
    from automaton.features.ops import channels

    core, wanted = open_core(home), None if kinds is None else channels.parse_kinds(kinds)
    if url is None:
        url = read_hidden("URL (not shown)", 2 * channels.MOST_URL_CHARACTERS)
    added = channels.add_channel(core, url, name, wanted)
    show(f"Added {added.name} ({added.service}). Try it: `automaton notify test {added.name}`.")


@commands.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show the channels and how they fare, never their URLs.

    \b
    Example:
      automaton notify list
    """
    from automaton.features.ops.channels import USUAL_KINDS, view_channels

    listed = view_channels(open_core(home))
    if as_json:
        return show_json(listed)
    rows = [
        (
            c.name,
            c.url,
            "usual" if c.kinds == USUAL_KINDS else ",".join(c.kinds),
            c.waiting,
            c.problem or "",
        )
        for c in listed
    ]
    show_table(("Name", "URL", "Kinds", "Waiting", "Problem"), rows, empty=_NONE)


@commands.command()
def remove(
    name: Annotated[str, typer.Argument(help="From `automaton notify list`.")],
    home: HomeOption = None,
) -> None:
    """Forget a channel, and what waits for it.

    \b
    Example:
      automaton notify remove phone
    """
    from automaton.features.ops.channels import remove_channel

    remove_channel(open_core(home), name)
    show(f"Removed {name}.")


@commands.command()
def test(
    name: Annotated[str | None, typer.Argument(help="One channel; else all.")] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a test notification now.

    \b
    Example:
      automaton notify test phone
    """
    from automaton.features.ops.apprise_sender import deliver
    from automaton.features.ops.channels import ChannelFile, find_channel
    from automaton.features.ops.notification_format import trial_letter

    core = open_core(home)
    chosen = ChannelFile(core.home).read() if name is None else [find_channel(core, name)]
    if not chosen:
        raise AutomatonError(_NONE)
    problems = {channel.name: deliver(channel.url, trial_letter(core)) for channel in chosen}
    if as_json:
        show_json([{"name": n, "delivered": not p, "problem": p} for n, p in problems.items()])
    else:
        show("\n".join(f"{each}: {problem or 'delivered'}" for each, problem in problems.items()))
    if failed := [each for each, problem in problems.items() if problem]:
        raise AutomatonError(f"Nothing reached {', '.join(failed)}. Check the URL and the service.")
