"""Examples a second of the step that `labfit train` runs, beside the JAX peer's."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks._shared import SHARED
from labfit.data.dataset import Schema
from labfit.events import Control
from labfit.model.kernels.threads import one_pool
from labfit.model.solver import Solution
from labfit.model.stored import as_stored
from labfit.rig.protocols import Trace
from labfit.training.learner import Learner
from labfit.training.plants.plant import build
from labfit.training.recipe import Recipe
from labfit_calibration.experiment import Take
from labfit_calibration.store import calibrate_to_file
from labfit_calibration.twin.takes import Estimate, Takes

NODE_TIME = 100e-9
PEER = SHARED / "peers" / "jax_peer.py"
IMAGES = {"inputs": 784, "outputs": 10, "samples": 4, "batch": 64, "rnn": False}
WORKLOADS = {
    "paper": IMAGES | {"nodes": 100, "cycles": 2, "delays": 100, "samples": 32, "batch": 128},
    "rig": IMAGES | {"nodes": 100, "cycles": 3, "delays": 3},
    "large": IMAGES | {"nodes": 1000, "cycles": 4, "delays": 7},
    "rnn": {"inputs": 1, "outputs": 1, "samples": 4, "batch": 32, "rnn": True}
    | {"nodes": 50, "cycles": 100, "delays": 3},
}
# The peer has neither fractional delays nor splines, so there it runs the plain workload.
VARIANTS = {
    "batch 37": {"batch": 37},
    "batch 101": {"batch": 101},
    "other nodes": {},
    "fractional delays": {"fraction": 0.37},
    "spline weights": {"basis": "spline"},
}


def stepper(workload, twin=None):
    """A learner for the workload, on a twin's blocks if one is given, and a batch for it."""
    w, rng = workload, np.random.default_rng(0)
    nodes, steps = w["nodes"], w["cycles"] if w["rnn"] else 1
    offsets = rng.choice(np.arange(1 - nodes, nodes), w["delays"], replace=False)
    network = {
        "nodes": nodes,
        "cycles": w["cycles"],
        "cells_per_node": w["samples"],
        "recurrent": w["rnn"],
        "delays": (nodes + offsets + w.get("fraction", 0.37 if twin else 0)) * NODE_TIME,
        "weight_basis": w.get("basis", "step"),
        "bias_basis": w.get("basis", "step"),
    }
    recipe = Recipe.model_validate({"data": {}, "network": network})
    task = "forecast" if w["rnn"] else "classification"
    schema = Schema(task=task, inputs=w["inputs"], outputs=w["outputs"])
    model = twin and replace(twin, delays=recipe.network.loop_model().delays)
    learner = Learner(build(recipe, schema, model), recipe.training, schema, seed=0)
    inputs = rng.random((w["batch"], steps, w["inputs"]), np.float32)
    targets = rng.random((w["batch"], steps, w["outputs"]), np.float32)
    if not w["rnn"]:
        targets /= targets.sum(-1, keepdims=True)
    return learner, partial(learner.step, inputs, targets, 1e-4)


def seconds_for(work, seconds=1.0):
    """The mean over `seconds`, after one call that compiles."""
    work()
    count, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        work()
        count += 1
    return (time.perf_counter() - began) / count


def rate(workload, twin=None):
    with one_pool():
        return round(workload["batch"] / seconds_for(stepper(workload, twin)[1]))


def blas_rate(w):
    """Of the step's matrix products alone, on BLAS's own threads or on one, if that is faster."""
    columns, nodes = w["batch"] * (w["cycles"] if w["rnn"] else 1), w["nodes"]
    shapes = [(nodes, w["inputs"], columns), (nodes, columns, w["inputs"])]
    shapes += [(w["outputs"], nodes, columns), (w["outputs"], columns, nodes)]
    shapes += [(nodes, w["outputs"], columns)]
    arrays = [[np.ones(s, "f4") for s in ((m, k), (k, n), (m, n))] for m, k, n in shapes]

    def multiply():
        for a, b, out in arrays:
            np.dot(a, b, out)

    with one_pool():
        alone = seconds_for(multiply, 0.3)
    return round(w["batch"] / min(alone, seconds_for(multiply, 0.3)))


def peer_rate(workload):
    """In a process of its own, so that the two thread pools never meet."""
    code = f"import jax_peer; print(round(jax_peer.fastest({workload!r})))"
    command = [sys.executable, "-B", "-c", code]
    return json.loads(subprocess.check_output(command, cwd=PEER.parent).splitlines()[-1])


def beside_jax(workload, twin):
    """Both rates on a twin. To show that both solve the same loop, their x is compared too."""
    learner, step = stepper(workload, twin)
    step()
    loop = learner.network.loop
    signals = replace(loop.solution.signals, b=loop.b.value, M=loop.M.value)
    given = [each.tolist() for each in (signals.J.swapaxes(0, 1), signals.b, signals.M)]
    job = json.dumps([as_stored(loop.model), workload | {"node_time": NODE_TIME}, *given])
    ours, x = rate(workload, twin), Solution(loop.model, signals).out[:, 0]
    command = [sys.executable, "-m", "benchmarks._jax_twin"]
    peer = json.loads(subprocess.check_output(command, input=job, text=True))
    print(f"{ours} (peer {peer['rates']})", file=sys.stderr)
    theirs, apart = max(peer["rates"].values()), float(np.std(peer["x"] - x) / x.std())
    return {"rate": ours, "peer": theirs, "ratio": round(ours / theirs, 2), "x_apart": apart}


def cost(make):
    """The seconds and the peak bytes of the work that `make` prepares."""
    with one_pool():
        seconds = seconds_for(make())
        tracemalloc.start()
        make()()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def fit_step(calibration, samples):
    """One step of calibration's fit, on 16 takes of so many samples."""
    rng, cell, transfer = np.random.default_rng(0), NODE_TIME / 4, calibration.transfer
    names = ["J", "b", *(f"M{d + 1}" for d in range(len(transfer.arms)))]

    def take():
        swings = {name: rng.uniform(-1, 1, samples // 4).repeat(4) for name in names}
        return Take("", swings, Trace(rng.normal(size=2 * samples + 99), 1, 0, 0, cell / 2))

    takes, rests = [take() for _ in range(16)], [0.0] * len(transfer.arms)
    start = Estimate(transfer, (cell,) * 16, (0.0,) * 16, (1.0,) * 16)
    return lambda: Takes(takes, cell, rests).fit(start, 1)


def tenfold(make, size):
    seconds, memory = cost(partial(make, 10 * size)) / cost(partial(make, size))
    return {"time": round(seconds, 1), "memory": round(memory, 1)}


def scaling(keys, twin=None):
    """How much more a step takes with ten times as much of one thing."""
    figures = {}
    for name, key in product(("rig", "rnn"), keys):

        def make(size, base=WORKLOADS[name], key=key):
            return stepper(base | {key: size}, twin)[1]

        figures[f"{name}, {key}"] = tenfold(make, WORKLOADS[name][key])
    return figures


def on_twin(unit, peer, growth, rounds):
    with tempfile.TemporaryDirectory() as folder:
        path, nominal = Path(folder, "twin.h5"), Recipe.find("digits").nominal()
        calibration = calibrate_to_file(f"sim:lab:{unit}", nominal, path, Control())
    twin, figures = calibration.twin, {"simulated": True, "twin": calibration.sentences()}
    for name in ("rig", "rnn") * peer:
        figures[name] = medians([beside_jax(WORKLOADS[name], twin) for _ in range(rounds)])
    if growth:
        fit = tenfold(partial(fit_step, calibration), 2000)
        figures["tenfold"] = scaling(("nodes", "cycles", "batch"), twin) | {"fit": fit}
    return figures


def one_round(workloads, peer):
    ours, theirs, known = {}, {}, {}
    for name, workload in workloads.items():
        ours[name] = rate(workload)
        if peer:
            plain = {key: workload[key] for key in WORKLOADS["rig"]}
            theirs[name] = known[str(plain)] = known.get(str(plain)) or peer_rate(plain)
        print(f"{name}: {ours[name]} (peer {theirs.get(name)})", file=sys.stderr)
    return ours, theirs


def medians(rounds):
    return {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}


def main(
    peer: bool = True,
    shapes: bool = False,
    growth: bool = False,
    twin: Annotated[int | None, typer.Option(help="Train on the twin of this `lab` unit.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="A workload.")] = None,
    rounds: int = 3,
):
    """--shapes adds other shapes; --growth adds tenfold sizes. Rates are medians of --rounds."""
    if peer and not (find_spec("jax") and (twin or PEER.exists())):
        print(f"Without jax and {PEER} there is no peer to compare with.", file=sys.stderr)
        peer = False
    if twin is not None:
        return on_twin(twin, peer, growth, rounds)
    plain = {name: WORKLOADS[name] for name in only or WORKLOADS}
    workloads = dict(plain)
    for (name, base), (variant, change) in (
        product(plain.items(), VARIANTS.items()) if shapes else ()
    ):
        workloads[f"{name}, {variant}"] = base | (change or {"nodes": base["nodes"] * 7 // 5 + 3})
    ours, theirs = zip(*(one_round(workloads, peer) for _ in range(rounds)), strict=True)
    figures, peers = medians(ours), medians(theirs)
    figures["share_of_blas"] = {k: round(figures[k] / blas_rate(w), 2) for k, w in plain.items()}
    if peer:
        ratios = {name: round(figures[name] / peers[name], 2) for name in peers}
        mean = statistics.geometric_mean(ratios[name] for name in plain)
        figures |= {"peer": peers, "ratio": ratios, "geometric_mean": round(mean, 2)}
    return figures | (
        {"tenfold": scaling(("nodes", "cycles", "delays", "batch"))} if growth else {}
    )
