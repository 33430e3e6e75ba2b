"""Commands that examine a recipe before it is trained."""

from pathlib import Path
from typing import Annotated

import typer

import labfit
from labfit.cli.terminal import Changes, Data, Json, RecipeName, perform, present
from labfit.errors import LabFitError


def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this one, with every setting.")] = None,
) -> None:
    """List the built-in recipes, or print one to start your own from."""
    from labfit.training.recipe import Recipe, built_in

    if name:
        typer.echo(Recipe.find(name).to_toml())
        return
    for each in built_in():
        typer.echo(f"{each:16}{Recipe.find(each).description}")


def check_gradients(
    recipe: RecipeName,
    data: Data = None,
    changes: Changes = None,
    calibration: Annotated[
        Path | None, typer.Option(help="Check on this calibration's twin, not on the model.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare every functional derivative with central differences."""
    check = perform(
        labfit.check_gradients, recipe, data=data, changes=changes, calibration=calibration
    )
    present(check, as_json)
    if not check.passed:
        raise LabFitError(check.verdict)


def plan_delays(
    recipe: RecipeName,
    rig: Annotated[
        str | None, typer.Option(help="Keep this rig's fibres, and search the clock cycle.")
    ] = None,
    data: Data = None,
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="Short runs to try.")] = 24,
    steps: Annotated[int, typer.Option(min=1, help="The most steps in each run.")] = 2000,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Search on the model for the delays that suit a task, and print fibre lengths."""
    plan = perform(
        labfit.plan_delays, recipe, rig, data=data, trials=trials, steps=steps, changes=changes
    )
    present(plan, as_json)
