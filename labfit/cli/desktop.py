"""Starting the desktop app, or saying why it cannot start."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from labfit.cli.terminal import Json
from labfit.cli.training import train
from labfit.errors import LabFitError

LIBRARIES = (
    "On Debian or Ubuntu, install libegl1 libgl1 libdbus-1-3 libfontconfig1 libxkbcommon-x11-0 "
    "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0."
)
TRIAL = "from PyQt6.QtWidgets import QApplication; QApplication([])"


def obstacle() -> str | None:
    """What keeps a window from opening, if anything."""
    if sys.platform in ("win32", "darwin"):
        return None
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        return "There is no display: neither DISPLAY nor WAYLAND_DISPLAY is set."
    # Qt aborts the process if it cannot reach the display, so another process tries first.
    trial = subprocess.run([sys.executable, "-c", TRIAL], capture_output=True, text=True)
    if trial.returncode == 0:
        return None
    lines = trial.stderr.strip().splitlines() or ["no reason given"]
    reason = lines[-1] if "Error" in lines[-1] else lines[0]
    return f"Qt cannot reach the display, or lacks a system library ({reason}). {LIBRARIES}"


def app(
    file: Annotated[Path | None, typer.Argument(help="A recipe, rig, run or data file.")] = None,
) -> None:
    """Open the desktop app. `labfit` or `labfit FILE` does the same."""
    if reason := obstacle():
        raise LabFitError(f"{reason} The commands in `labfit --help` need no window.")
    from labfit.app.main import launch

    raise typer.Exit(launch(file))


def demo(as_json: Json = False) -> None:
    """Train `digits` on a simulated bench: in the window, or else in the terminal."""
    if not as_json:
        if not (reason := obstacle()):
            from labfit.app.main import launch

            raise typer.Exit(launch(demo=True))
        typer.echo(f"{reason} The demo runs in the terminal.", err=True)
    train("digits", "sim:bench", as_json=as_json)
