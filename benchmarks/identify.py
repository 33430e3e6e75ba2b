"""`labfit identify` on a measured circuit, on measured filters, and on systems of known form."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import labfit
from benchmarks._shared import DATA
from benchmarks._systems import SYSTEMS, record

PARTS = ("circuit", "filters", "systems", "growth")


def timed(*recordings, **options):
    began = time.process_time()
    return labfit.identify(recordings, **options), round(time.process_time() - began, 1)


def circuit(data, scratch):
    folder = data / "wiener-hammerstein"
    result, seconds = timed(folder / "train.csv", test=folder / "test.csv")
    return result.as_json() | {"cpu_seconds": seconds}


def measured_step(path):
    """Times and the step response of a Touchstone file's S21, and its corner frequency."""
    table = np.loadtxt(path, comments=("!", "#"), encoding="latin-1")
    frequency, decibels, phase = 1e6 * table[:, 0], table[:, 3], np.unwrap(np.radians(table[:, 4]))
    corner, even = frequency[(decibels < -3).argmax()], np.linspace(0, frequency[-1], 4097)
    gain = 10 ** (np.interp(even, frequency, decibels) / 20)
    impulse = np.fft.irfft(gain * np.exp(1j * np.interp(even, [0, *frequency], [0, *phase])))
    step = 0.5 / even[-1]
    before, after = 20, round(20 / corner / step)
    return (
        step * np.arange(-before, after),
        np.roll(impulse, before).cumsum()[: before + after],
        corner,
    )


def filter_error(path, scratch):
    """Over the step's first five periods of the corner, as a share of the response's rms."""
    t, y, corner = measured_step(path)
    np.savez(scratch / "step.npz", t=t, volts=[t >= 0, y])
    twin, shown = labfit.identify(scratch / "step.npz").twin, (t >= 0) & (t < 5 / corner)
    missed = (twin.simulate(t >= 0, t[1] - t[0]) - y)[shown]
    return {
        "error": float(np.sqrt(np.mean(missed**2) / np.mean(y[shown] ** 2))),
        "found": twin.description,
    }


def filters(data, scratch):
    return {path.stem: filter_error(path, scratch) for path in sorted(data.glob("filters/*.s2p"))}


def systems(data, scratch):
    """The search was developed on seeds 0 and 1."""
    figures = {}
    for seed, (name, (form, blocks)) in enumerate(SYSTEMS.items(), 1000):
        record(scratch / "fit.npz", blocks, seed, 20_000)
        noise = record(scratch / "test.npz", blocks, seed + 1000, size=0.9)
        result, seconds = timed(scratch / "fit.npz", test=scratch / "test.npz")
        over_noise = round(result.settled_test_rmse / noise, 2)
        figures[name] = {
            "right_form": result.form == form,
            "over_noise": over_noise,
            "cpu_seconds": seconds,
        }
    return figures


def growth(data, scratch):
    seconds = {}
    for samples in 10_000, 100_000, 1_000_000:
        record(scratch / "fit.npz", SYSTEMS["link with echo"][1], 1000, samples)
        seconds[samples] = timed(scratch / "fit.npz")[1]
    return seconds


def main(
    part: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(PARTS)}.")] = None,
    data: Annotated[Path, typer.Option(help="Holds wiener-hammerstein and filters.")] = DATA,
):
    parts = dict(zip(PARTS, (circuit, filters, systems, growth), strict=True))
    with tempfile.TemporaryDirectory() as folder:
        return {name: parts[name](data, Path(folder)) for name in part or PARTS}
