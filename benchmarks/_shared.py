"""What the benchmarks share. Public data sets and the speed baseline lie beside the checkout."""

from pathlib import Path

import numpy as np

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"
FIRST_UNIT = 1000  # lower ones were used for tuning


def summary(units):
    figures = {"units": len(units)}
    for key in units[0]:
        values = [unit[key] for unit in units]
        spread = {"mean": np.mean(values), "min": min(values), "max": max(values)}
        figures[key] = {name: float(f"{value:.4g}") for name, value in spread.items()}
    return figures
