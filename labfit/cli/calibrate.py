"""`labfit calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from labfit.cli.terminal import Json, conclude, terminal


def calibrate(
    rig: Annotated[str, typer.Option(help="A rig file, or a simulated rig such as sim:bench.")],
    out: Annotated[Path, typer.Option(help="The HDF5 file to write. It must be new.")],
    recipe: Annotated[
        str | None, typer.Option(help="The recipe that a simulated rig is built for.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a rig's parameters, print them, and save them with the shots behind them."""
    from labfit.rig.settings import Nominal
    from labfit.training.recipe import Recipe
    from labfit_calibration.store import calibrate_to_file

    nominal = Recipe.find(recipe).nominal() if recipe else Nominal()
    with terminal() as control:
        calibration = calibrate_to_file(rig, nominal, out, control)
    figures = {"calibration": str(out), **calibration.figures()}
    conclude(f"{calibration.summary()}\nSaved in {out}.", figures, as_json)
