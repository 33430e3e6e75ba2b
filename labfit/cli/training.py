"""Commands that train a network or run a trained one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import labfit
from labfit.cli.terminal import Changes, Data, Json, RecipeName, RunFile, conclude, perform, present

if TYPE_CHECKING:
    from labfit.training.events import Result

Rig = Annotated[
    str | None,
    typer.Option(help="model, sim:PRESET[:UNIT] or a rig file. Default: the recipe's or run's."),
]
CalibrationFile = Annotated[
    Path | None, typer.Option(help="Use this calibration instead of making one.")
]


def train(
    recipe: RecipeName,
    rig: Rig = None,
    data: Data = None,
    out: Annotated[Path | None, typer.Option(help="The run file. Default: a new one here.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the recipe's.")] = None,
    changes: Changes = None,
    calibration: CalibrationFile = None,
    as_json: Json = False,
) -> None:
    """Train a recipe on a rig, and record the run."""
    files = {"data": data, "out": out, "calibration": calibration}
    result = perform(labfit.train, recipe, rig, seed=seed, changes=changes, **files)
    _present(result, as_json)


def resume(run: RunFile, rig: Rig = None, data: Data = None, as_json: Json = False) -> None:
    """Go on with a run that was stopped, killed or failed."""
    result = perform(labfit.resume, run, rig, data=data)
    _present(result, as_json)


def evaluate(
    run: RunFile,
    rig: Rig = None,
    data: Data = None,
    changes: Changes = None,
    calibration: CalibrationFile = None,
    as_json: Json = False,
) -> None:
    """Score a run's network on the test split, or on other data."""
    result = perform(labfit.evaluate, run, rig, data=data, changes=changes, calibration=calibration)
    _present(result, as_json)


def predict(
    run: RunFile,
    inputs: Annotated[Path, typer.Argument(metavar="INPUT", help="New examples.")],
    out: Annotated[Path, typer.Option(metavar="OUT.csv", help="Where the outputs go.")],
    rig: Rig = None,
    data: Annotated[
        Path | None, typer.Option(help="The training data, if moved. Another rig needs them.")
    ] = None,
    calibration: CalibrationFile = None,
    as_json: Json = False,
) -> None:
    """Write a run's outputs for new examples."""
    columns = perform(labfit.predict, run, inputs, rig, out=out, data=data, calibration=calibration)
    rows = len(next(iter(columns.values())))
    conclude(f"Wrote {rows} predictions to {out}.", {"out": str(out), "rows": rows}, as_json)


def discretise(
    run: RunFile,
    out: Annotated[Path, typer.Argument(metavar="OUT.npz", help="Where the matrices go.")],
    nodes: Annotated[int | None, typer.Option(help="Default: the recipe's.")] = None,
) -> None:
    """Write the weight matrices of the equivalent N-node network."""
    matrices = labfit.discretise(run, nodes, out=out)
    typer.echo(f"Wrote {', '.join(matrices)} to {out}.")


def _present(result: "Result", as_json: bool) -> None:
    """A script that checks the exit code must not take a failing rig for a success."""
    present(result, as_json)
    if result.short_of_twin:
        typer.echo(result.caveats()[-1] * as_json, err=True, nl=as_json)
        raise typer.Exit(3)
