"""Made-up events whose content follows from their number, to exercise the recorder alone."""

import numpy as np

from labfit.model.signals import Clock, Signals
from labfit.recording.header import Header
from labfit.rig.events import Layout, Reading, Shot
from labfit.rig.protocols import Trace
from labfit.training.events import Checkpoint, Step
from labfit.training.recorder import recording

HEADER = Header("[data]", "made-up", "sim:bench", "", True, 7, "labfit train", "{}", "mse", 12)


def checkpoint(step, size=1000):
    arrays = {
        "weights/0/w": np.full((size, 2), step, np.float32),
        "optimiser/count": np.array(step),
        "best/none": np.zeros((0, 3)),
    }
    return Checkpoint(arrays, {"step": step, "random": 2**100 + step, "pad": "x" * (step % 7)})


def shot(number, points=None):
    rng = np.random.default_rng(number)
    batch, steps = rng.integers(1, 9), 2 ** rng.integers(1, 4)
    shapes = (steps, 1, batch), (3, steps), (2, 2, steps)
    J, b, M = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    codes = rng.integers(-2048, 2048, points or rng.integers(10, 100_000), np.int16)
    return Shot(
        "training" if number % 5 else "evaluation",
        Signals(Clock(25e-9, 16, 3), (3.1e-7, 4e-7), J, b, M, bool(number % 2)),
        Layout(guard=40, tail=number, probes=2, code=number, start=0, stretch=8, hold=2),
        Trace(codes, 1e-3, 0.1, -1e-9, 1e-8),
        Reading(latency=1e-7, gain=1.1, offset=0.1, phase=number / 100, error=0.0, residual=0.01),
    )


def step(number):
    return Step("training", number, 1 / number, 0.5)


def start(path, **options):
    return recording(path, HEADER, checkpoint(0), np.dtype(np.int16), **options)
