"""What recording costs a run on the simulated bench, and how that grows with the shots."""

import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

import labfit
from benchmarks import _events
from labfit.events import Control
from labfit.training.events import Step

RIG = "sim:bench:1000"


def main(shots: int = 200, repeats: int = 5, gigabytes: float = 5) -> dict:
    """Runs with and without a file take turns. The file of a long run needs about 4 GB."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.h5"
        _run(path, 5)
        pairs = [(_run(None, shots), _run(path, shots)) for _ in range(repeats)]
        short, long = (_alone(_run, path, count) for count in (shots, 10 * shots))
        large = _large(path, gigabytes)
    ratios = [recorded["seconds"] / bare["seconds"] - 1 for bare, recorded in pairs]
    return {
        "overhead": statistics.median(ratios),
        "overheads": [round(ratio, 3) for ratio in ratios],
        "cpu_overhead": statistics.median(new["cpu"] / bare["cpu"] - 1 for bare, new in pairs),
        "ms_a_shot": statistics.median(1e3 * bare["seconds"] / shots for bare, _ in pairs),
        "megabytes_a_shot": long["bytes"] / (10 * shots) / 1e6,
        "time_for_ten_times_the_shots": long["loop"] / short["loop"],
        "memory_for_ten_times_the_shots": long["memory"] / short["memory"],
        **large,
    }


def _run(path, shots):
    """Nearly all of it is in the loop, the worst case. The time includes the last sync."""
    print(f"{shots} shots, {'recorded' if path else 'not recorded'}", file=sys.stderr)
    process, times, memory = psutil.Process(), [], [0]

    def watch(event):
        if isinstance(event, Step):
            times.append(time.perf_counter())
            memory[0] = max(memory[0], process.memory_info().rss)

    began, changes = time.perf_counter(), {"in_loop.shots": shots, "in_loop.pretrain": False}
    cpu = time.process_time()
    labfit.train("digits", RIG, out=path or False, changes=changes, control=Control([watch]))
    seconds, size = time.perf_counter() - began, path.stat().st_size if path else 0
    cpu, loop = time.process_time() - cpu, times[-1] - times[0]
    if path:
        path.unlink()
    return {"seconds": seconds, "cpu": cpu, "loop": loop, "memory": memory[0], "bytes": size}


def _alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _large(path, gigabytes):
    shot = _events.shot(1, points=1_000_000)
    with _events.start(path) as listen:
        while path.stat().st_size < gigabytes * 1e9:
            listen(shot)
    process, began = psutil.Process(), time.perf_counter()
    memory, run = process.memory_info().rss, labfit.Run(path)
    run.shot(run.shot_counts().total() - 1), run.curve("training"), run.status
    return {
        "large_gigabytes": path.stat().st_size / 1e9,
        "large_open_ms": 1e3 * (time.perf_counter() - began),
        "large_open_megabytes": (process.memory_info().rss - memory) / 1e6,
    }
