"""`digits` through a script rig: J alone, ±0.9 Vπ, 65,536 samples, no trigger, its own rate."""

import shutil
import tempfile
from pathlib import Path

import labfit

RIG = """\
v_pi = "5.37 V"

[loop]
feedback = "host"
delays = []

[script]
file = "bench.py"
memory = 65536

[channels.J]
min = "-4.8 V"
max = "4.8 V"
"""


def main(units: int = 10, first: int = 1000) -> dict[str, object]:
    """Each unit's test accuracy and shots, and whether it was left off. All are simulated."""
    rows = []
    for unit in range(first, first + units):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shutil.copy(Path(__file__).with_name("_script_bench.py"), folder / "bench.py")
            (folder / "unit.txt").write_text(str(unit))
            (folder / "rig.toml").write_text(RIG)
            result = labfit.train("digits", folder / "rig.toml", out=folder / "run.h5")
            shots = result.calibration_shots + result.training_shots + result.evaluation_shots
            rows.append((result.score, shots, (folder / "state.txt").read_text() == "off"))
    scores, shots, off = zip(*rows, strict=True)
    return {"mean": sum(scores) / units, "accuracy": scores, "shots": shots, "left_off": all(off)}
