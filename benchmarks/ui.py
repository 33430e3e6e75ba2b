"""The desktop app while it trains on `sim:bench` with million-point traces, all of them recorded.

Each measurement is a fresh process. The window is a real one if there is a display.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from labfit.training.recipe import Recipe

BATCH = 320  # frames in a shot, which makes its trace a little over a million points
SPARE = 1500  # shots for the window to draw in, and for the presses of STOP
RIG = "sim:bench"  # the one that the app starts on


def environment(home: Path) -> dict[str, str]:
    headless = sys.platform == "linux" and not os.environ.get("DISPLAY")
    own = {"LABFIT_HOME": str(home)} | ({"QT_QPA_PLATFORM": "offscreen"} if headless else {})
    return os.environ | own


def run(home: Path, *arguments: object) -> dict[str, Any]:
    command, root = [sys.executable, "-m", *map(str, arguments)], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, env=environment(home), capture_output=True, text=True)
    if not done.stdout.strip():
        sys.exit(done.stderr)
    return dict(json.loads(done.stdout.splitlines()[-1]))


def recipe_file(home: Path, shots: int) -> Path:
    changes = {"in_loop.shots": shots, "in_loop.batch": BATCH, "in_loop.frugal": False}
    path = home / f"digits-{shots}.toml"
    path.write_text(Recipe.find("digits").changed(changes).to_toml(), encoding="utf-8")
    return path


def main(
    shots: int = 2000, gigabytes: float = 5, pairs: int = 3, timed_shots: int = 200
) -> dict[str, Any]:
    """`shots` and `gigabytes` size the long run. The slowdown is the median of `pairs` ratios."""
    with tempfile.TemporaryDirectory() as folder:
        home, ratios, window = Path(folder), [], "benchmarks._window"
        run(home, "labfit", "train", recipe_file(home, 1), "--out", home / "warm.h5", "--json")
        short = recipe_file(home, timed_shots)
        for pair in range(pairs):
            out = home / "LabFit runs" / "terminal.h5"
            out.parent.mkdir()
            fronts = {
                "terminal": ("labfit", "train", short, "--rig", RIG, "--out", out, "--json"),
                "window": (window, "timed", short),
            }
            order = sorted(fronts, reverse=bool(pair % 2))
            seconds = {name: run(home, *fronts[name])["seconds"] for name in order}
            ratios.append(seconds["window"] / seconds["terminal"])
            shutil.rmtree(out.parent)
            print(seconds, file=sys.stderr)
        print("The long run...", file=sys.stderr)
        long = recipe_file(home, max(shots, round(800 * gigabytes)) + SPARE)  # of 1.25 MB
        figures = run(home, window, "night", long, shots, gigabytes * 1e9)
        figures |= run(home, window, "browse", short, figures.pop("run"))
        figures |= run(home, window, "aligning", short)
    return {"slowdown": statistics.median(ratios), "slowdowns": ratios, **figures}
