"""`labfit import-trace`."""

from pathlib import Path
from typing import Annotated

import typer

from labfit.cli.terminal import Json, conclude


def import_trace(
    file: Annotated[Path, typer.Argument(help="A CSV, ISF, WFM, TRC or BIN file.")],
    out: Annotated[Path, typer.Argument(metavar="OUT.npz", help="The new file to write.")],
    as_json: Json = False,
) -> None:
    """Convert an oscilloscope's file to `t` in seconds and `volts`, a row per channel."""
    from labfit.data.traces import read as traces
    from labfit.settings import si

    t, volts = traces.import_trace(file, out)
    start, step = float(t[0]), float(t[-1] - t[0]) / (len(t) - 1)
    conclude(
        f"Wrote {out}: {len(volts)} x {len(t):,} points, {si(step, 's')} apart, "
        f"from {si(start, 's')}.",
        {"out": str(out), "channels": len(volts), "points": len(t), "start": start, "step": step},
        as_json,
    )
