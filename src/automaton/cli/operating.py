"""`doctor`, `metrics` and `autostart`."""

import sys
from typing import Annotated, Literal

import typer

from automaton.cli.common import HomeOption, JsonOption, open_core, show, show_error, show_json
from automaton.cli.prompts import passphrase_for
from automaton.core.errors import AutomatonError
from automaton.core.home import Home

app = typer.Typer()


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
    from automaton.owner.doctor.examination import examine, platform_line
    from automaton.owner.doctor.findings import Verdict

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
    from automaton.owner.metrics import exposition, samples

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
    from automaton.owner import autostart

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
