"""`labfit sweep`."""

from pathlib import Path
from typing import Annotated

import typer

import labfit
from labfit.cli.terminal import Changes, Data, Json, RecipeName, perform, present
from labfit.errors import LabFitError


def sweep(
    recipe: RecipeName,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the runs, a table and a plot.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2", help="Values of a setting to try, such as seed=0,1,2."),
    ] = None,
    rig: Annotated[list[str] | None, typer.Option(help="A rig to run every point on.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Join this Dask cluster.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local workers. Default: one for each core.")
    ] = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Train a grid of settings, seeds and rigs. Started again, it skips finished points."""
    from labfit.settings import parse_choices

    grid = {"vary": parse_choices(vary or ()), "rigs": rig or (), "data": data, "changes": changes}
    swept = perform(labfit.sweep, recipe, out, scheduler=scheduler, workers=workers, **grid)
    present(swept, as_json)
    if swept.failures:
        failed = f"{len(swept.failures)} of {len(swept.points)} points failed"
        raise LabFitError(f"{failed}. {out / 'summary.csv'} has the reasons.")
