"""Commands that turn a recorded run into something to take away."""

from pathlib import Path
from typing import Annotated

import typer

import labfit
from labfit.cli.terminal import Data, Json, RunFile, conclude, perform, present

Out = Annotated[Path, typer.Argument(metavar="OUT.npz|OUT.csv", help="The new file to write.")]
RigFile = Annotated[
    str | None,
    typer.Option(help="A rig file with the bench's Vπ, rate and limits. Default: the run's."),
]
Examples = Annotated[
    int | None, typer.Option(min=1, help="Test examples in the shot. Default: in_loop.batch.")
]


def export(
    run: RunFile,
    out: Out,
    shot: Annotated[int | None, typer.Option(help="Counts from 0. Default: the last.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Write one recorded shot: t, J, b, M and the measured x."""
    samples = len(perform(labfit.export, run, out, shot, data=data)["t"])
    conclude(f"Wrote {samples:,} samples to {out}.", {"out": str(out), "samples": samples}, as_json)


def signals(
    run: RunFile,
    out: Out,
    rig: RigFile = None,
    examples: Examples = None,
    phase: Annotated[float, typer.Option(help="Radians to make up for, as `score` says.")] = 0,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Write one shot of test examples in volts, to play by hand."""
    shot = perform(labfit.signals, run, out, rig, examples=examples, phase=phase, data=data)
    figures = {"samples": len(shot["t"]), "sample_rate": float(shot["sample_rate"])}
    conclude(f"Wrote {len(shot['t']):,} samples to {out}.", {"out": str(out), **figures}, as_json)


def score(
    run: RunFile,
    trace: Annotated[Path, typer.Argument(help="The oscilloscope's file, or an NPZ file.")],
    rig: RigFile = None,
    examples: Examples = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Score the trace that the shot from `labfit signals` gave."""
    result = perform(labfit.score, run, trace, rig, examples=examples, data=data)
    present(result, as_json)


def figure(
    source: Annotated[
        Path, typer.Argument(metavar="FILE.h5", help="A run, a calibration or a measurement.")
    ],
    out: Annotated[Path, typer.Option(metavar="OUT.pdf|svg|png|csv", help="The new file.")],
    plot: Annotated[str | None, typer.Option(help="Which of the file's plots.")] = None,
    width: Annotated[
        str, typer.Option(help="A single (85 mm) or double (175 mm) column, or as in 120mm.")
    ] = "single",
    dpi: Annotated[int, typer.Option(help="The resolution of a PNG file.")] = 600,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Write a figure for a paper, or its numbers."""
    name, *others = labfit.write_figure(source, out, plot, width=width, dpi=dpi, data=data)
    more = f" --plot may also be {', '.join(others)}." * bool(others)
    figures = {"out": str(out), "plot": name, "plots": [name, *others]}
    conclude(f"Wrote the plot “{name}” to {out}.{more}", figures, as_json)


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN.h5...", help="One run or several.")],
    out: Annotated[Path, typer.Option(metavar="OUT.pdf", help="The new file to write.")],
    data: Data = None,
    baselines: Annotated[
        bool | None,
        typer.Option(help="Also train the network without feedback. That takes time."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a PDF report."""
    pages = perform(labfit.write_report, runs, out, data=data, baselines=baselines)
    conclude(f"Wrote {pages} pages to {out}.", {"out": str(out), "pages": pages}, as_json)
