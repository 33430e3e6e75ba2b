"""Seconds from the command to a tested network, through emulators as slow as real instruments."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

HERE = Path(__file__).parents[1]
SERVE = "sim", "serve", "--realistic", "--generator", "trueform", "--scope", "mso"
# Counts the time for which the bench waits on its instruments.
TRAIN = """
import atexit, sys, time, labfit.rig.bench as bench
from labfit.cli.main import main
waited, shoot = [], bench.Bench.shoot
def timed(*arguments):
    began = time.perf_counter()
    trace = shoot(*arguments)
    waited.append(time.perf_counter() - began)
    return trace
bench.Bench.shoot = timed
atexit.register(lambda: print(sum(waited), len(waited)))
main(["train", "digits", "--rig", "rig.toml", "--json"])
"""


def environment(checkout, home):
    paths = [checkout, *(checkout / part for part in ("drivers", "calibration", "sim"))]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "LABFIT_HOME": home}


def timed(checkout, rig):
    """Each version drives its own emulators."""
    with tempfile.TemporaryDirectory() as home:
        serve = [sys.executable, "-m", "labfit", *SERVE, rig, "--write-rig", "rig.toml"]
        quiet = {"cwd": home, "stdout": subprocess.DEVNULL}
        with subprocess.Popen(serve, env=environment(checkout, home), **quiet) as server:
            try:
                while not Path(home, "rig.toml").exists() and server.poll() is None:
                    time.sleep(0.1)
                began = time.perf_counter()
                options = {"cwd": home, "env": environment(checkout, home), "text": True}
                result, shots = subprocess.check_output(
                    [sys.executable, "-c", TRAIN], **options
                ).splitlines()
                seconds = time.perf_counter() - began
            finally:
                server.terminate()
    waited, count = shots.split()
    return {
        "seconds": round(seconds, 1),
        "in_shots": round(float(waited), 1),
        "shots": int(count),
        "accuracy": json.loads(result)["test_accuracy"],
    }


def main(
    other: Annotated[
        Path | None, typer.Option(help="Another version, from pip install --target.")
    ] = None,
    rig: list[str] | None = None,
):
    """Run it twice, so that nothing has to be compiled."""
    figures = {name: timed(HERE, name) for name in rig or ("sim:bench:1000", "sim:lab:1000")}
    return figures | ({"other": timed(other.resolve(), "sim:bench:1000")} if other else {})
