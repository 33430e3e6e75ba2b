"""`labfit sim serve`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="The simulated bench.", no_args_is_help=True)


@app.command()
def serve(
    bench: Annotated[str, typer.Argument(metavar="sim:PRESET[:UNIT]", help="The bench to serve.")],
    write_rig: Annotated[Path, typer.Option(help="The rig file to write once listening.")],
    recipe: Annotated[str | None, typer.Option(help="The recipe to build the loop for.")] = None,
    generator: Annotated[str, typer.Option(help="trueform or awg5200.")] = "trueform",
    scope: Annotated[str, typer.Option(help="infiniivision, mso, dho or ds1000z.")] = "mso",
    realistic: Annotated[
        bool, typer.Option("--realistic", help="Be as slow as the real instruments.")
    ] = False,
    fault_rate: Annotated[float, typer.Option(help="Chance of a fault after each shot.")] = 0,
    seed: Annotated[int, typer.Option(help="Seed of the faults.")] = 0,
) -> None:
    """Put emulated instruments on 127.0.0.1, so that the real drivers run against a simulation."""
    from functools import partial
    from importlib.metadata import entry_points

    from labfit.rig.settings import Nominal

    nominal = Nominal()
    if recipe is not None:
        from labfit.training.recipe import Recipe

        nominal = Recipe.find(recipe).nominal()
    run = entry_points(group="labfit.servers")["sim"].load()
    tell = partial(typer.echo, err=True)
    run(bench, nominal, write_rig, tell, generator, scope, realistic, fault_rate, seed)
