"""`digits` through `labfit sim serve` and the real drivers, against the same bench in-process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import labfit
from labfit_sim.serve import GENERATORS, SCOPES

COMMAND = [sys.executable, "-c", "from labfit.cli.main import main; main()"]


@contextmanager
def served(bench: str, generator: str, scope: str, file: Path) -> Iterator[Path]:
    options = ["--generator", generator, "--scope", scope, "--write-rig", str(file)]
    with subprocess.Popen([*COMMAND, "sim", "serve", bench, *options]) as server:
        try:
            while not file.exists():
                if server.poll() is not None:
                    raise RuntimeError("`labfit sim serve` ended before it listened.")
                time.sleep(0.1)
            yield file
        finally:
            server.terminate()


def main(unit: int = 1000) -> dict[str, object]:
    bench, pairs = f"sim:bench:{unit}", {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LABFIT_HOME"] = str(Path(folder, "in-process"))
        reference = labfit.train("digits", bench, out=False).score
        for generator, scope in product(GENERATORS, SCOPES):
            name = f"{generator}+{scope}"
            os.environ["LABFIT_HOME"] = str(Path(folder, name))  # so that each calibrates anew
            with served(bench, generator, scope, Path(folder, f"{name}.toml")) as rig:
                result = labfit.train("digits", rig, out=False)
            pairs[name] = {
                "test_accuracy": result.score,
                "points_from_in_process": 100 * (result.score - reference),
                "shots": result.calibration_shots + result.training_shots + result.evaluation_shots,
                "seconds": result.seconds,
            }
            print(name, pairs[name], file=sys.stderr)
    return {
        "simulated": True,
        "in_process_accuracy": reference,
        "largest_gap_points": max(abs(pair["points_from_in_process"]) for pair in pairs.values()),
        "pairs": pairs,
    }
