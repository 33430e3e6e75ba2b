"""Opening any file that LabFit knows, in the panel where it belongs. Nothing is turned on."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from labfit.app.panels.bench import BenchPanel
from labfit.app.panels.book import BookPanel
from labfit.app.panels.calibrate import CalibratePanel
from labfit.app.panels.design import DesignPanel
from labfit.app.panels.measure import MeasurePanel
from labfit.app.panels.rig import RigPanel
from labfit.app.state.session import Session
from labfit.errors import LabFitError
from labfit.files import HDF5
from labfit.measurements.record import Measurement, is_measurement
from labfit.recording.run import Run
from labfit.rig.settings import RigSettings
from labfit.settings import MAX_FILE_BYTES
from labfit.training.recipe import Recipe
from labfit_calibration.calibration import Calibration


@dataclass(frozen=True)
class Opener:
    session: Session
    rig: RigPanel
    bench: BenchPanel
    measure: MeasurePanel
    calibrate: CalibratePanel
    design: DesignPanel
    book: BookPanel

    def open(self, path: Path) -> None:
        session, suffix = self.session, path.suffix.lower()
        if not path.exists():
            raise LabFitError(f"There is no file {path}. Check the name.")
        if suffix in HDF5 and is_measurement(path):
            self.measure.open(Measurement.load(path))
            self.measure.reveal()
        elif suffix in HDF5:
            self._open_recording(path)
        elif suffix == ".toml" and _is_rig(path):
            session.switch_rig(path)
            self.rig.reveal()
        elif suffix == ".toml":
            session.switch_recipe(path.resolve())
            self.design.reveal()
        else:
            self.design.reveal()
            ways = self.design.ways_to_use(path)
            ways["An oscilloscope's trace"] = lambda: self._open_trace(path)
            session.asked.emit(f"What does {path.name} hold?", ways)
        session.preferences.remember(path)

    def _open_trace(self, path: Path) -> None:
        self.bench.open_trace(path)
        self.bench.reveal()

    def _open_recording(self, path: Path) -> None:
        try:
            self.book.open(Run(path).path)
            self.book.reveal()
        except LabFitError as error:
            try:
                self.calibrate.add(Calibration.load(path))
            except LabFitError:
                raise error from None
            self.calibrate.reveal()


def _is_rig(path: Path) -> bool:
    """By its keys. A file that cannot be read counts as a recipe, whose reader says why."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            keys = set(tomllib.loads(file.read(MAX_FILE_BYTES)))
    except (OSError, ValueError, RecursionError):
        return False
    return len(keys & set(RigSettings.model_fields)) > len(keys & set(Recipe.model_fields))
