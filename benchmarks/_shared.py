"""Where the public data sets and the speed baseline are kept: beside the checkout."""

from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"
