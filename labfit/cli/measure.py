"""`labfit measure`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import labfit
from labfit.cli.terminal import Json, conclude, perform

Kind = Literal["curve", "response", "spectrum", "bifurcation", "capacity", "drift"]


def measure(
    kind: Annotated[Kind, typer.Argument(help="What to measure.")],
    rig: Annotated[str, typer.Option(help="A rig file, or a simulated rig such as sim:lab.")],
    out: Annotated[Path, typer.Option(metavar="FILE.h5|FILE.csv", help="The new file to write.")],
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the measurement."),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(help="The calibration whose twin predicts it. Default: the rig file's last."),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="The recipe that a simulated rig is built for.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Characterise a rig. It needs no calibration.

    \b
    curve        the modulator's Vπ, extinction ratio and quadrature (against=bias)
    response     magnitude, phase and coherence against frequency (lowest=1kHz)
    spectrum     noise density and signal-to-noise ratio, lit and dark (dark=false)
    bifurcation  the histogram of x against the gain, laser or bias (against=laser)
    capacity     linear memory and nonlinear capacity (nodes=50, gain=0.9)
    drift        phase, power and noise over time (duration=8h, interval=10s)

    In brackets are examples for --set. docs/settings.md lists them all.
    """
    options = {"changes": changes, "calibration": calibration, "recipe": recipe}
    made = perform(labfit.measure, kind, rig, out, **options)
    conclude(f"{made}\nSaved in {out}.", {"out": str(out), **made.as_json()}, as_json)
