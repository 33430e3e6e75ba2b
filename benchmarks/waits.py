"""What users wait for: start-up, each job on each of the three fronts, and the loop's overhead."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

import labfit
from benchmarks import ui
from benchmarks._shared import DATA
from labfit.data.load import load
from labfit.data.traces.read import read_trace
from labfit.events import Control
from labfit.model.kernels.threads import one_pool
from labfit.training.learner import Learner
from labfit.training.plants.plant import build
from labfit_calibration.store import calibrate_to_file

DEPENDENCIES = "import numpy, scipy.linalg, scipy.optimize, numba, h5py, pydantic, typer, rich"
FIRST_SHOT = """
import os, labfit.rig.bench as bench
from labfit.cli.main import main
shoot = bench.Bench.shoot
bench.Bench.shoot = lambda *arguments: (shoot(*arguments), os._exit(0))
main(["train", "digits", "--rig", "sim:bench"])
"""
FIRST_WINDOW = """
import os
from PyQt6.QtWidgets import QApplication
from labfit.cli.main import main
QApplication.exec = lambda app: (app.processEvents(), os._exit(0))
main([])
"""


def timed(work, repeats=1):
    """The fastest of some repeats, in seconds."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return round(min(times), 3)


def python(*words, **environment):
    command = [sys.executable, *map(str, words)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def longest_silence(*words, **environment):
    """The seconds that a command takes, and the most between two of its lines."""
    command, moments = [sys.executable, *words], [time.perf_counter()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        moments += [time.perf_counter() for _ in process.stdout]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return round(moments[-1] - moments[0], 1), round(float(np.diff(moments).max()), 1)


def start_up():
    demo = ["-m", "labfit", "demo", "--json"]
    cold, silence = longest_silence(*demo, NUMBA_CACHE_DIR=str(Path("cache").resolve()))
    first = timed(lambda: python("-c", FIRST_SHOT, NUMBA_CACHE_DIR=str(Path("empty").resolve())))
    python(*demo)
    return {
        "import numpy, pydantic": timed(lambda: python("-c", "import numpy, pydantic"), 9),
        "labfit --help": timed(lambda: python("-m", "labfit", "--help"), 9),
        "import the dependencies": timed(lambda: python("-c", DEPENDENCIES), 5),
        "first shot": timed(lambda: python("-c", FIRST_SHOT), 5),
        "import the API": timed(lambda: python("-c", "from labfit import train"), 5),
        "first window": timed(lambda: python("-c", FIRST_WINDOW, **ui.environment(Path.cwd())), 5),
        "first shot, compiling": first,
        "demo, compiling": cold,
        "its longest silence": silence,
        "demo": timed(lambda: python(*demo)),
    }


def kept_rate(name, data, changes):
    """The recorded run's rate as a share of the bare step's on the same recipe."""
    recipe = labfit.Recipe.resolve(name, changes, data)
    dataset, settings = load(recipe.data), recipe.training
    learner = Learner(build(recipe, dataset.schema), settings, dataset.schema, 0)
    inputs = np.array(dataset.train.inputs[: settings.batch])
    targets = np.array(dataset.train.targets[: settings.batch])
    with one_pool():
        seconds = timed(lambda: [learner.step(inputs, targets, 1e-4) for _ in range(1000)], 2)
    rate = labfit.train(name, "model", data=data, changes=changes).examples_per_second
    return round(rate * seconds / (1000 * settings.batch), 2)


def commands(name, data, rows):
    """Seconds for each job: as a command, in a warm Python process, and in an open window."""
    np.savetxt("trace.csv", np.c_[np.arange(rows) * 1e-9, np.sin(np.arange(rows))], "%.9e", ",")
    Path("trace.csv").write_text("Time(s),CH1V\n" + Path("trace.csv").read_text())
    run, own, nominal = f"{name}.h5", f"{name}-api", labfit.Recipe.find(name).nominal()
    jobs = {
        "train": (
            ["train", name, "--out", run, *(["--data", data] if data else [])],
            lambda: labfit.train(name, data=data, out=f"{own}.h5"),
        ),
        "evaluate": (["evaluate", run], lambda: labfit.evaluate(run)),
        "calibrate": (
            ["calibrate", "--rig", "sim:bench", "--out", f"cal-{run}"],
            lambda: calibrate_to_file("sim:bench", nominal, Path(f"cal-{own}.h5"), Control()),
        ),
        "check-gradients": (["check-gradients", name], lambda: labfit.check_gradients(name)),
        "export": (["export", run, f"{name}.npz"], lambda: labfit.export(run, f"{own}.npz")),
        "export CSV": (["export", run, f"{name}.csv"], lambda: labfit.export(run, f"{own}.csv")),
        "import-trace": (
            ["import-trace", "trace.csv", f"trace-{name}.npz"],
            lambda: read_trace(Path("trace.csv")),
        ),
        "report": (
            ["report", run, "--out", f"{name}.pdf"],
            lambda: labfit.write_report([run], f"{own}.pdf"),
        ),
    }
    jobs["report again"] = (
        ["report", run, "--out", f"again-{name}.pdf"],
        lambda: labfit.write_report([run], f"again-{own}.pdf"),
    )
    # A home for each front, or one would find the baselines that another has trained.
    command = partial(python, "-m", "labfit", LABFIT_HOME=str(Path("command-home").resolve()))
    os.environ["LABFIT_HOME"] = str(Path("api-home").resolve())
    figures = {
        job: {"command": timed(partial(command, *words)), "python": timed(call)}
        for job, (words, call) in jobs.items()
    }
    settings = labfit.Recipe.resolve(name, data=data).data
    figures["load the data"] = {"python": timed(lambda: load(settings))}
    figures["open the run"] = {"python": timed(lambda: labfit.Run(run).shot())}
    here = Path.cwd()
    app = ui.run(here / f"{name}-home", "benchmarks._window", "waits", "", name, data or "", here)
    for job in figures.keys() & app.keys():  # the app has no `evaluate`: each run ends with a test
        figures[job]["app"] = app[job]
    return figures


def main(part: list[str] | None = None):
    """--part is start-up, kept, small or large. The last needs Fashion-MNIST."""
    fashion = DATA / "fashion-mnist"
    parts = {
        "start-up": start_up,
        "kept": lambda: {
            "digits": kept_rate("digits", None, {}),
            "fashion-rig": kept_rate("fashion-rig", fashion, {}),
            "narma10": kept_rate("narma10", None, {"training.steps": 4000}),
        },
        "small": lambda: commands("digits", None, 1000),
        "large": lambda: commands("fashion-rig", fashion, 1_000_000),
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return {name: parts[name]() for name in part or parts}
