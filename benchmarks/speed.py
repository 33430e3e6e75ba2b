"""Examples a second of the step that `labfit train` runs, beside the JAX peer's."""

import json
import statistics
import subprocess
import sys
import time
from importlib.util import find_spec

import numpy as np

from benchmarks._shared import SHARED
from labfit.data.dataset import Schema
from labfit.model.kernels.threads import one_pool
from labfit.training.learner import Learner
from labfit.training.plants.plant import build
from labfit.training.recipe import Recipe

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


def rate(workload, seconds=1.0):
    """The mean over `seconds`, after one step that compiles."""
    w, rng = workload, np.random.default_rng(0)
    nodes, steps = w["nodes"], w["cycles"] if w["rnn"] else 1
    offsets = rng.choice(np.arange(1 - nodes, nodes), w["delays"], replace=False)
    network = {
        "nodes": nodes,
        "cycles": w["cycles"],
        "cells_per_node": w["samples"],
        "recurrent": w["rnn"],
        "delays": (nodes + offsets + w.get("fraction", 0)) * 100e-9,
        "weight_basis": w.get("basis", "step"),
        "bias_basis": w.get("basis", "step"),
    }
    recipe = Recipe.model_validate({"data": {}, "network": network})
    task = "forecast" if w["rnn"] else "classification"
    schema = Schema(task=task, inputs=w["inputs"], outputs=w["outputs"])
    learner = Learner(build(recipe, schema), recipe.training, schema, seed=0)
    inputs = rng.random((w["batch"], steps, w["inputs"]), np.float32)
    targets = rng.random((w["batch"], steps, w["outputs"]), np.float32)
    if not w["rnn"]:
        targets /= targets.sum(-1, keepdims=True)
    with one_pool():
        learner.step(inputs, targets, 1e-4)
        count, began = 0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            learner.step(inputs, targets, 1e-4)
            count += 1
    return round(count * w["batch"] / (time.perf_counter() - began))


def peer_rate(workload):
    """In a process of its own, so that the two thread pools never meet."""
    code = f"import jax_peer; print(round(jax_peer.fastest({workload!r})))"
    command = [sys.executable, "-B", "-c", code]
    return json.loads(subprocess.check_output(command, cwd=PEER.parent).splitlines()[-1])


def scaling():
    """How much longer a step takes with ten times as much of one thing."""
    figures = {}
    for name in "rig", "rnn":
        base = WORKLOADS[name]
        for key in "nodes", "cycles", "delays", "batch":
            slower = rate(base) / rate(base | {key: 10 * base[key]})
            figures[f"{name}, {key}"] = round(slower * (10 if key == "batch" else 1), 1)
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


def main(peer: bool = True, shapes: bool = False, growth: bool = False, rounds: int = 3):
    """--shapes adds other shapes; --growth adds tenfold sizes. Figures are medians of --rounds."""
    workloads = dict(WORKLOADS)
    for name, base in WORKLOADS.items() if shapes else ():
        for variant, change in VARIANTS.items():
            workloads[f"{name}, {variant}"] = base | (
                change or {"nodes": base["nodes"] * 7 // 5 + 3}
            )
    if peer and not (PEER.exists() and find_spec("jax")):
        print(f"Without jax and {PEER} there is no peer to compare with.", file=sys.stderr)
        peer = False
    ours, theirs = zip(*(one_round(workloads, peer) for _ in range(rounds)), strict=True)
    figures, peers = medians(ours), medians(theirs)
    if peer:
        ratios = {name: round(figures[name] / peers[name], 2) for name in peers}
        mean = statistics.geometric_mean(ratios[name] for name in WORKLOADS)
        figures |= {"peer": peers, "ratio": ratios, "geometric_mean": round(mean, 2)}
    return figures | ({"tenfold": medians([scaling() for _ in range(rounds)])} if growth else {})
