"""The `labfit` command."""

import io
import sys
from pathlib import Path

import typer

from labfit.cli import (
    calibrate,
    design,
    desktop,
    identify,
    measure,
    results,
    rig,
    sim,
    sweep,
    traces,
    training,
)
from labfit.errors import LabFitError, Stopped
from labfit.rig.safety import ignoring_repeats

COMMANDS = (
    desktop.app,
    desktop.demo,
    training.train,
    training.resume,
    training.evaluate,
    training.predict,
    measure.measure,
    calibrate.calibrate,
    identify.identify,
    design.recipes,
    design.check_gradients,
    design.plan_delays,
    training.discretise,
    results.export,
    traces.import_trace,
    results.signals,
    results.score,
    results.report,
    results.figure,
    sweep.sweep,
)

cli = typer.Typer(
    help="Train a physical neural network: one optoelectronic neuron with delayed feedback.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    cli.command()(command)
cli.add_typer(rig.app, name="rig")
cli.add_typer(sim.app, name="sim")


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it has no π or Ω
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or (len(arguments) == 1 and Path(arguments[0]).suffix):
        arguments = ["app", *arguments]
    with ignoring_repeats():
        try:
            cli(arguments, prog_name="labfit")
        except (LabFitError, OSError, MemoryError) as error:
            typer.echo(str(error) or "The computer ran out of memory.", err=True)
            sys.exit(130 if isinstance(error, Stopped) else 1)
