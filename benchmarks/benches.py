"""Calibrating and training with default settings on benches that the paper's equation misses."""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import labfit
from benchmarks._shared import DATA, FIRST_UNIT, summary
from labfit.events import Control
from labfit.rig.connect import connect
from labfit.training.plants.plant import open_plant
from labfit.training.scores.scoring import assess, infer
from labfit_calibration.calibrating import calibrate

RESERVOIR = {"training.optimiser": "ridge"}
TWIN_ALONE = {"in_loop.shots": 0, "in_loop.refit": False}
ONE_STEP = {"in_loop.shots": 200, "in_loop.replays": 0, "in_loop.refit": False}
DRIFT_SHOTS, DRIFT_CHECKS = 2000, 4


def calibrated(rig, recipe="digits"):
    with connect(rig, labfit.Recipe.find(recipe).nominal(), Control()) as bench:
        began = time.process_time()
        found = calibrate(bench)
        seconds, hidden = time.process_time() - began, bench.instruments.scope.bench
        figures = {
            "shots": found.shots,
            "residual_over_floor": found.residual / found.floor,
            "cpu_seconds": seconds,  # of the fit and the simulated bench together
            "is_paper": found.twin.is_paper,
        }
        if found.twin.fibres:
            gain = hidden.truth.structure.gain * hidden.power
            figures["gain_error_percent"] = 100 * abs(found.twin.fibre_gain / gain - 1)
    return figures


def trained(recipe, rig, changes=None, out=False):
    data = DATA / "fashion-mnist" if recipe == "fashion-rig" else None
    began = time.process_time()
    result = labfit.train(recipe, rig, data=data, changes=changes, out=out)
    shots = {
        f"{kind}_shots": getattr(result, f"{kind}_shots")
        for kind in ("calibration", "training", "evaluation")
    }
    errors = result.symbol_error_rate
    return {
        "score": result.score if errors is None else errors,
        **shots,
        "all_shots": sum(shots.values()),
        "cpu_seconds": time.process_time() - began,
    }


def drifted(rig):
    """Drift goes by shots, so those between two tests carry one short example each."""
    with tempfile.TemporaryDirectory() as folder:
        trained("narma10", rig, {"in_loop.keep_every": 0}, path := Path(folder) / "run.h5")
        run, scores = labfit.Trained(path), []
        data = run.training_data()
        with open_plant(run.recipe, rig, Control(), run.nominal) as plant:
            plant, network, follow = run.on(plant, data.schema, None, None)
            for check in range(DRIFT_CHECKS + 1):
                while plant.shots["evaluation"] < check * DRIFT_SHOTS // DRIFT_CHECKS:
                    infer(plant, network := follow(network), data.test.inputs[:1, :2], 1)
                scores.append(assess(plant, network, data.schema, data.test, follow=follow).score)
    return {"start": scores[0], "end": scores[-1], "most_over_start": max(scores) / scores[0]}


def _row(recipe, preset, **changes):
    return preset, partial(trained, recipe, **changes)


ROWS = {f"calibrate-{kind}": (kind, calibrated) for kind in ("lab", "fixed", "bench", "harsh")}
ROWS["calibrate-lab-20MS"] = "lab", partial(calibrated, recipe="narma10")
ROWS |= {f"digits-{kind}": _row("digits", kind) for kind in ("lab", "host", "fixed", "bench")}
ROWS |= {f"fashion-{kind}": _row("fashion-rig", kind) for kind in ("lab", "bench", "harsh")}
ROWS |= {f"narma10-{k}": _row("narma10", k) for k in ("lab", "odd", "fixed", "host", "bench")}
ROWS["narma10-odd-twin-alone"] = _row("narma10", "odd", changes=TWIN_ALONE)
ROWS["narma10-odd-one-step"] = _row("narma10", "odd", changes=ONE_STEP)
ROWS |= {
    f"narma10-{k}-reservoir": _row("narma10", k, changes=RESERVOIR) for k in ("fixed", "bench")
}
ROWS |= {f"narma10-fibre-{us}": _row("narma10", f"fixed:fibre={us}us") for us in (8, 15, 35)}
ROWS["drift-fixed"] = "fixed", drifted
for name, mode in ("", {}), ("-reservoir", RESERVOIR):
    for kind in ("lab", "fixed", "host"):
        ROWS[f"mackey-glass-{kind}{name}"] = _row("mackey-glass", kind, changes=mode)
    for snr in range(12, 33, 4):
        changes = mode | {"data.snr": snr}
        ROWS[f"equalisation-{snr}{name}"] = _row("equalisation", "fixed", changes=changes)


def _measure(folder, name, unit):
    saved, (preset, measure) = folder / f"{name}-{unit}.json", ROWS[name]
    if not saved.exists():
        kind, *parts = preset.split(":")
        saved.write_text(json.dumps(measure(":".join(["sim", kind, str(unit), *parts]))))
    print(name, unit, text := saved.read_text(), file=sys.stderr, flush=True)
    return json.loads(text)


def main(
    row: Annotated[list[str] | None, typer.Option(help=f"Patterns for {', '.join(ROWS)}.")] = None,
    units: int = 10,
    first_unit: int = FIRST_UNIT,
    workers: int = 2,
    folder: Annotated[
        Path | None, typer.Option(help="Keeps the results, so that a later call goes on.")
    ] = None,
):
    names = [name for pattern in row or ["*"] for name in ROWS if fnmatch(name, pattern)]
    os.environ |= dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as scratch, pool:
        (folder := folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        numbers = range(first_unit, first_unit + units)
        jobs = {name: [pool.submit(_measure, folder, name, n) for n in numbers] for name in names}
        rows = {name: summary([job.result() for job in each]) for name, each in jobs.items()}
    return {"simulated": True} | rows
