"""A sweep on two single-threaded workers, against one."""

import sys
import tempfile
import time
from pathlib import Path

import labfit


def main(points: int = 6, steps: int = 14_000):
    """The time is the whole command's, with starting and stopping the local cluster."""
    seconds = {}
    options = {"vary": {"seed": range(points)}, "changes": {"training.steps": steps}}
    with tempfile.TemporaryDirectory() as folder:
        for workers in 1, 2:
            began, out = time.perf_counter(), Path(folder) / str(workers)
            swept = labfit.sweep("digits", out, rigs=["model"], workers=workers, **options)
            print(workers, time.perf_counter() - began, file=sys.stderr)
            assert not swept.failures
            seconds[workers] = round(time.perf_counter() - began, 1)
    return {"seconds": seconds, "speed_up": round(seconds[1] / seconds[2], 2)}
