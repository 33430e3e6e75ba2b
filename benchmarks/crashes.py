"""Kill runs at random moments. Does every file open, keep its shots, and resume?"""

import multiprocessing
import random
import sys
import tempfile
import time
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import labfit
from labfit.events import Control
from labfit.recording.run import Run
from labfit.rig.events import Shot
from labfit.training import runs
from labfit.training.events import Checkpoint

# Tiny steps and many checkpoints, so that a good share of the kills lands inside a write.
CHANGES = {
    "network.nodes": 20,
    "network.delays": ["1.3 us", "2.3 us"],
    "training.steps": 100,
    "training.batch": 16,
    "training.validations": 10,
    "in_loop.shots": 20,
    "in_loop.batch": 128,
    "in_loop.validations": 4,
}


def main(kills: int = 200, seed: int = 0, rigs: str = "model,sim:bench:1000") -> dict:
    """Every third file is killed a second time, while it resumes."""
    method = "spawn" if sys.platform == "win32" else "forkserver"
    context = multiprocessing.get_context(method)
    context.set_forkserver_preload([__name__, "sklearn.datasets", "sklearn.model_selection"])
    rng, counts, names = random.Random(seed), Counter(), rigs.split(",")
    with tempfile.TemporaryDirectory() as folder:
        path, unbroken = Path(folder) / "run.h5", {}
        for rig in names:
            runs.train("digits", rig, out=False, changes=CHANGES)  # compiles, if need be
            unbroken[rig] = _child(context, path, rig, None)[2], Run(path).checkpoint()[0]
            path.unlink()
        while counts["files"] < kills:
            rig = names[counts["files"] % len(names)]
            _trial(context, path, rig, *unbroken[rig], rng, counts)
            path.unlink()
            print(f"\r{counts['files']} of {kills}", end="", file=sys.stderr)
    print(file=sys.stderr)
    keys = "files kills opened shots_checked shots_missing checkpoints_missing resumed on_model"
    return {key: int(counts[key]) for key in [*keys.split(), "identical"]}


def _trial(context, path, rig, seconds, weights, rng, counts):
    told, step, _ = _child(context, path, rig, rng.uniform(0, seconds))
    with suppress(labfit.LabFitError):
        if Run(path).status == "finished":  # the kill came too late to count
            return
    counts.update(files=1, kills=1, on_model=rig == "model")
    try:
        run = Run(path)
        kept = _check(run, 0, told, step, counts)
        if counts["files"] % 3 == 0:
            told, step, _ = _child(context, path, rig, rng.uniform(0, seconds / 2))
            counts["kills"] += run.status != "finished"
            kept += _check(run, len(kept), told, step, counts)
        counts["opened"] += 1
        labfit.resume(path)
        steps = run.curve("training")["step"]
        whole = _checksums(run)[: len(kept)] == kept and (np.diff(steps) > 0).all()
        counts["resumed"] += bool(whole and run.status == "finished")
    except labfit.LabFitError as error:
        print(error, file=sys.stderr)
        return
    if rig == "model":
        ended = run.checkpoint()[0]
        same = all(ended[name].tobytes() == weights[name].tobytes() for name in weights)
        counts["identical"] += same


def _check(run, first, told, step, counts):
    """Compare the file with what the dead process had reported. Returns its new shots."""
    found = _checksums(run)[first:]
    counts["shots_checked"] += len(told)
    counts["shots_missing"] += len(told) - sum(a == b for a, b in zip(told, found, strict=False))
    counts["checkpoints_missing"] += run.checkpoint()[1]["step"] < step
    return found


def _checksums(run):
    return [_checksum(run.shot(int(number))) for number in run.kept_shots()]


def _checksum(shot):
    return zlib.crc32(shot.trace.codes.tobytes() + shot.signals.J.tobytes())


def _child(context, path, rig, delay):
    """Kill it `delay` seconds after it takes the file. Returns its shots, step and lifetime."""
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(path, rig, sender))
    process.start()
    sender.close()
    receiver.recv()
    while process.is_alive() and not path.exists():
        time.sleep(0.0005)
    began = time.monotonic()
    process.join(delay)
    process.kill()
    process.join()
    seconds, told = time.monotonic() - began, {"shot": [], "step": [0]}
    with receiver, suppress(EOFError, OSError):
        while True:
            kind, value = receiver.recv()
            told[kind].append(value)
    return told["shot"], told["step"][-1], seconds


def _work(path, rig, sender):
    class Telling(Control):
        def emit(self, event):
            super().emit(event)
            # By now the recorder has committed the shot before this one, or this checkpoint.
            while fired and isinstance(event, Shot | Checkpoint):
                sender.send(("shot", fired.pop()))
            if isinstance(event, Shot):
                fired.append(_checksum(event))
            elif isinstance(event, Checkpoint):
                sender.send(("step", event.state["step"]))

    fired, control = [], Telling()
    # Otherwise most kills would land while compiled code loads, and nothing is written.
    brief = {"training.steps": 1, "in_loop.shots": 1, "in_loop.calibrate": False}
    runs.train("digits", rig, out=False, changes=CHANGES | brief)
    sender.send("ready")
    if path.exists():
        runs.resume(path, control=control)
    else:
        runs.train("digits", rig, out=path, changes=CHANGES, control=control)
