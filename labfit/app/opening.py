"""Opening any file that LabFit knows, in the panel where it belongs. Nothing is turned on."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING

from labfit.errors import LabFitError
from labfit.files import HDF5
from labfit.recording.run import Run
from labfit.rig.settings import RigSettings
from labfit.settings import MAX_FILE_BYTES
from labfit.training.recipe import Recipe
from labfit_calibration.calibration import Calibration

if TYPE_CHECKING:
    from labfit.app.window import Window


def open_file(window: "Window", path: Path) -> None:
    def as_trace() -> None:
        window.bench.open_trace(path)
        window.show_panel(window.bench)

    session, suffix = window.session, path.suffix.lower()
    if not path.exists():
        raise LabFitError(f"There is no file {path}. Check the name.")
    if suffix in HDF5:
        _open_recording(window, path)
    elif suffix == ".toml" and _is_rig(path):
        session.switch_rig(path)
        window.show_panel(window.rig)
    elif suffix == ".toml":
        session.switch_recipe(path.resolve())
        window.show_panel(window.design)
    else:
        window.show_panel(window.design)
        ways = window.design.ways_to_use(path)
        if suffix in (".csv", ".txt"):
            ways["An oscilloscope's trace"] = as_trace
        window.ask(f"What does {path.name} hold?", ways)
    session.memory.remember(path)


def _open_recording(window: "Window", path: Path) -> None:
    try:
        window.runs.open(Run(path).path)
        window.show_panel(window.runs)
    except LabFitError as error:
        try:
            window.calibrate.add(Calibration.load(path))
        except LabFitError:
            raise error from None
        window.show_panel(window.calibrate)


def _is_rig(path: Path) -> bool:
    """By its keys. A file that cannot be read counts as a recipe, whose reader says why."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            keys = set(tomllib.loads(file.read(MAX_FILE_BYTES)))
    except (OSError, ValueError, RecursionError):
        return False
    return len(keys & set(RigSettings.model_fields)) > len(keys & set(Recipe.model_fields))
