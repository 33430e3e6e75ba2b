"""`labfit rig ...`: write a rig file, test the bench, turn it off."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from labfit.cli.terminal import Json, conclude, terminal

if TYPE_CHECKING:
    from labfit_calibration.check import Finding

app = typer.Typer(help="Write a rig file, test the bench, turn it off.", no_args_is_help=True)

RigArgument = Annotated[
    str, typer.Argument(metavar="RIG", help="A rig file, or sim:PRESET[:UNIT].")
]


@app.command()
def new(
    file: Annotated[Path, typer.Argument(help="The file to create.")],
    feedback: Annotated[
        Literal["modulated", "fixed", "host"],
        typer.Option(help="The loop has a multiplier for each delay, a fixed gain, or no fibre."),
    ] = "modulated",
    script: Annotated[
        bool, typer.Option("--script", help="Also write a script, for instruments with no driver.")
    ] = False,
) -> None:
    """Write a commented rig file to fill in."""
    from labfit.rig.setup.template import write_template

    files = " and ".join(map(str, write_template(file, feedback, script)))
    fill = "Fill them in" if script else "Fill it in"
    typer.echo(f"Wrote {files}. {fill}, then run `labfit rig check {file}`.")


@app.command()
def check(
    rig: RigArgument,
    transcript: Annotated[
        Path | None, typer.Option(help="Save every command and reply in this new file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Test each instrument, each channel's scale and one small shot. It plays signals."""
    from labfit_calibration.check import check

    with terminal() as control:
        findings = check(rig, control, transcript)
    _show(findings, as_json)


@app.command()
def off(rig: RigArgument) -> None:
    """Turn off the laser, the generators and the bias, even if the file has mistakes in it."""
    from labfit.rig.connect import switch_off

    typer.echo(f"Off: {', '.join(switch_off(rig))}.")


@app.command()
def clear_trip(rig: RigArgument) -> None:
    """Let the laser be lit again after its interlock or temperature protection has tripped."""
    from labfit.rig.connect import clear_trip

    labels = " and the ".join(clear_trip(rig))
    typer.echo(f"No trip is left on the {labels}." if labels else "This rig keeps no trips.")


@app.command()
def confirm_load(
    rig: Annotated[Path, typer.Argument(metavar="RIG", help="A rig file.")],
    channel: Annotated[str, typer.Argument(metavar="CHANNEL", help="J, b, M1, M2, ...")],
    scope_input: Annotated[int, typer.Option("--input", help="A spare oscilloscope input.")] = 3,
    yes: Annotated[bool, typer.Option("--yes", help="The cable is in place; do not ask.")] = False,
) -> None:
    """Measure a channel's volts, and release its full range if they are as the file says."""
    from labfit.rig.setup import loads

    typer.echo(loads.instructions(rig, channel, scope_input))
    if not yes:
        typer.confirm("Is it cabled so?", abort=True)
    with terminal() as control:
        load = loads.confirm_load(rig, channel, scope_input, control)
    typer.echo(f"{load} Its load is now confirmed in {rig}. Take the tee out again.")


@app.command()
def conform(rig: RigArgument, as_json: Json = False) -> None:
    """For a driver's author: test that the rig's drivers keep to their protocols."""
    from labfit.rig.conformance import conform

    with terminal() as control:
        findings = conform(rig, control)
    _show(findings, as_json)


def _show(findings: "list[Finding]", as_json: bool) -> None:
    problems = sum(not finding.ok for finding in findings)
    for finding in findings:
        line = f"{'ok ' if finding.ok else 'FIX'}  {finding.subject}: {finding.text}"
        typer.echo(line.rstrip(": "), err=as_json)
    figures = {"ok": not problems, "findings": [vars(finding) for finding in findings]}
    conclude(f"{problems} to fix." if problems else "All is well.", figures, as_json)
    if problems:
        raise typer.Exit(1)
