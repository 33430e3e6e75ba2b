"""`labfit identify`."""

from pathlib import Path
from typing import Annotated

import typer

import labfit
from labfit.cli.terminal import Json, perform, present


def identify(
    recordings: Annotated[
        list[Path],
        typer.Argument(metavar="RECORDING...", help="Traces of two channels: input, then output."),
    ],
    out: Annotated[Path, typer.Option(metavar="TWIN.h5", help="The new file to write.")],
    test: Annotated[
        Path | None, typer.Option(metavar="OTHER", help="A recording that is only scored.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the filters and the curve that turn a recorded input into its output."""
    present(perform(labfit.identify, recordings, test=test, out=out), as_json)
