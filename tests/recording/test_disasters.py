"""A writer in another process is watched, killed, or runs out of disk."""

import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest

from benchmarks import crashes
from benchmarks._events import checkpoint, shot
from labfit.errors import LabFitError
from labfit.recording.run import Run
from labfit.training.recorder import resuming

WRITER = """
import itertools, pathlib, sys
from benchmarks._events import checkpoint, shot, start, step
from labfit.errors import LabFitError

try:
    with start(pathlib.Path(sys.argv[1])) as listen:
        if sys.argv[2:]:  # writes beyond this size fail, as on a disk that another program fills
            import resource
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
        for n in itertools.count():
            listen(shot(n))
            if n:
                print(n, flush=True)  # the shot before is committed by now
            listen(step(n + 1))
            if n % 3 == 0:
                listen(checkpoint(n + 1))
except LabFitError as error:
    sys.exit(str(error))
"""


def writer(*arguments):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def assert_whole(path, at_least):
    run = Run(path)
    count = len(run.kept_shots())
    assert count >= at_least
    for n in range(count):
        np.testing.assert_equal(asdict(run.shot(n)), asdict(shot(n)))
    arrays, state = run.checkpoint()
    np.testing.assert_equal(arrays, checkpoint(state["step"]).arrays)
    return count


def assert_goes_on(path, count):
    with resuming(path) as listen:
        for n in range(count, count + 5):
            listen(shot(n))
    assert_whole(path, count + 5)
    with h5py.File(path) as file:  # the writer's mark is gone
        assert file["entry/shots/committed"][()] == count + 5


@pytest.mark.parametrize("delay", [0.0, 0.013, 0.037])
def test_a_live_run_is_watched_and_then_killed(path, delay):
    with writer(path) as process:
        try:
            process.stdout.readline()
            run = Run(path)
            for _ in range(5):
                last = run.shot()
                np.testing.assert_equal(asdict(last), asdict(shot(last.layout.code)))
            assert run.status == "running"
            with h5py.File(path, "r", swmr=True) as file:
                assert file["entry/shots/committed"][()] > last.layout.code
            if not delay:
                with pytest.raises(LabFitError, match="being written"):
                    run.add_note("too early")
            time.sleep(delay)
        finally:
            process.kill()
        acknowledged = 1 + len(process.stdout.readlines())
    before = path.read_bytes()
    path.chmod(0o444)
    assert run.status == "killed"
    count = assert_whole(path, acknowledged)
    assert run.checkpoint()[1]["step"] >= acknowledged - 3
    assert path.read_bytes() == before
    path.chmod(0o644)
    assert_goes_on(path, count)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("room", [150_000, 250_000, 1_234_567])
def test_a_disk_that_fills_without_warning(path, room):
    with writer(path, room) as process:
        out, errors = process.communicate()
    assert (process.returncode, errors.count("\n")) == (1, 1), errors
    assert "What was recorded is safe" in errors
    assert Run(path).status == "failed"
    assert_goes_on(path, assert_whole(path, len(out.split())))


def test_killed_runs_open_and_resume():
    figures = crashes.main(kills=3)
    assert figures["opened"] == figures["resumed"] == 3
    assert figures["identical"] == figures["on_model"] == 2
    assert figures["shots_missing"] == figures["checkpoints_missing"] == 0
